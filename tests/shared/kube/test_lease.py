import secrets
from contextlib import suppress
from types import SimpleNamespace

import pytest

from nodeherd.kube.lease import Lease
from nodeherd.model.errors import NotFound


@pytest.fixture
def race(control_plane):
    api, name = control_plane.api, f"test-{secrets.token_hex(4)}"
    race = SimpleNamespace(now=0.0, api=api)
    race.path = f"/apis/coordination.k8s.io/v1/namespaces/default/leases/{name}"
    race.first, race.second = (Lease(api, "default", name, lambda: race.now) for _ in range(2))
    assert race.first.try_hold()
    yield race
    with suppress(NotFound):
        api.request("DELETE", race.path)


def test_a_lease_that_is_renewed_stays_with_its_holder(race):
    for race.now in range(0, 60, 8):
        assert race.first.try_hold()
        assert not race.second.try_hold()
    assert race.second.holder == race.first.identity


def test_a_silent_holder_gives_up_before_another_may_take_over(race):
    assert not race.second.try_hold()
    race.now = 10
    assert not race.first.held
    race.now = 14.9
    assert not race.second.try_hold()
    race.now = 15
    assert race.second.try_hold()
    assert not race.first.try_hold()
    assert race.api.get(race.path)["spec"]["leaseTransitions"] == 1


def test_the_holders_clock_is_not_believed(race):
    race.api.patch(race.path, {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}})
    assert not race.second.try_hold()


def test_release_lets_a_successor_in_and_never_evicts_one(race):
    race.first.release()
    assert not race.first.held
    assert race.second.try_hold()

    race.api.patch(race.path, {"spec": {"holderIdentity": "third"}})
    race.second.release()
    assert race.api.get(race.path)["spec"]["holderIdentity"] == "third"


def test_the_holder_survives_an_edit_and_a_deletion(race):
    race.api.patch(race.path, {"metadata": {"labels": {"team": "platform"}}})
    assert race.first.try_hold()
    assert race.api.get(race.path)["metadata"]["labels"] == {"team": "platform"}
    race.api.request("DELETE", race.path)
    assert race.first.try_hold()


def test_a_missing_namespace_is_named(control_plane):
    with pytest.raises(NotFound, match="nowhere"):
        Lease(control_plane.api, "nowhere", "any").try_hold()
