import pytest

from nodeherd.kube.convert import BadObject
from nodeherd.model.devices import Allocation, ClaimSpec, Device, DeviceRequest
from tests.support.devices import (
    DRIVER,
    capacity,
    converted,
    device,
    request,
    resource_claim,
    resource_slice,
)
from tests.support.manifests import manifest


def test_a_devices_names_get_its_drivers_domain():
    more = {"pci.io/slot": {"int": 0}, "ecc": {"bool": False}, "fw": {"version": "1.2.3"}}
    (found,) = converted(resource_slice("n1", [device("d0", attributes=more)]))
    attributes = {f"{DRIVER}/model": "a100", f"{DRIVER}/uuid": "GPU-d0"}
    attributes |= {"pci.io/slot": 0, f"{DRIVER}/ecc": False}
    sizes = {f"{DRIVER}/memory": "40Gi"}
    assert found.devices == (Device(DRIVER, "d0", attributes, {f"{DRIVER}/fw": "1.2.3"}, sizes),)


def test_v1beta1_gives_the_same_records():
    nested = {"name": "d0", "basic": {k: v for k, v in device("d0").items() if k != "name"}}
    assert converted(resource_slice("n1", [nested])) == converted(resource_slice("n1"))
    flat = request("true", count=2)["exactly"] | {"name": "gpu"}
    assert converted(resource_claim("c", flat)) == converted(
        resource_claim("c", request("true", count=2))
    )


def test_a_constraint_covers_the_requests_and_alternatives_that_it_names():
    either = {"name": "b", "firstAvailable": [{"name": n, "deviceClassName": n} for n in "xy"]}
    constraints = [{"matchAttribute": "d/all"}, {"matchAttribute": "d/y", "requests": ["b/y"]}]
    (claim,) = converted(resource_claim("c", either, constraints=constraints))
    options = DeviceRequest("x", constraints=(0,)), DeviceRequest("y", constraints=(0, 1))
    assert claim.spec == ClaimSpec((options,), ("d/all", "d/y"))


def test_admin_access_holds_no_device():
    result = {"driver": DRIVER, "pool": "n1", "device": "d0", "adminAccess": True}
    status = {"allocation": {"devices": {"results": [result]}}}
    assert converted(resource_claim("c") | {"status": status})[0].allocation == Allocation()


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (manifest("ResourceSlice", "s"), "ResourceSlice s: spec: it is missing"),
        (resource_slice("n1", [device("d0", memory="lots")]), r"spec.devices\[d0\].capacity"),
        (
            resource_claim("c", request(count=-1)),
            r"default/c: spec.devices.requests\[0\].exactly.count",
        ),
        (capacity("n1", "40 GB"), "default/lvm-n1: capacity: '40 GB' is not a quantity"),
    ],
)
def test_a_bad_field_is_named(made, words):
    with pytest.raises(BadObject, match=words):
        converted(made)


@pytest.mark.parametrize(("observed", "allowed"), [(2, 1), (1, 0), (None, 0)])
def test_a_budget_allows_nothing_until_its_controller_has_seen_its_spec(observed, allowed):
    status = {"disruptionsAllowed": 1, "observedGeneration": observed}
    (budget,) = converted(
        manifest("PodDisruptionBudget", "b", metadata={"generation": 2}, status=status)
    )
    assert budget.disruptions_allowed == allowed
