"""Two releases share one Redis, and neither keeps the other from working."""

import pytest

from nodeherd.model.actions import Action, Grow
from nodeherd.model.errors import Unavailable
from nodeherd.model.pause_changes import ResumeWork
from nodeherd.model.plans import Scope
from nodeherd.model.records import Change
from nodeherd.operations.status import status
from nodeherd.store import epoch, events_reader, events_writer, transactions
from nodeherd.store.epoch import REST_SECONDS, epoch_key
from nodeherd.store.events import EventReader, EventWriter
from nodeherd.store.formats import EPOCH_FORMAT, pack
from nodeherd_planner.planner import Planner
from tests.formats.newer import newer_format, rewrite_hash, with_members
from tests.support.operating import OperatedWorld
from tests.support.resque import dump

ACTION = pack(Action("theirs", Grow("cheap", 1, 2), "d", 0))
NEWER_ACTION = with_members(ACTION, intent={"is": "Fly"})
UNREADABLE = {
    "an action of a newer format": ("actions", "theirs", newer_format(ACTION)),
    "an unknown kind of action": ("actions", "theirs", NEWER_ACTION),
    "an unknown outcome": ("actions", "theirs", with_members(ACTION, outcome="adjourned")),
    "a damaged target": ("targets", "cheap", b"\1?"),
    "a damaged memory": ("state", "grow memory", b"?"),
    "a newer event": ("events", "", newer_format(pack(Change()))),
    "an unknown kind of record": ("events", "", pack({"puts": [{"is": "Gadget", "key": "g"}]})),
}
MISMATCH = (
    f"the watcher writes format {EPOCH_FORMAT + 1} and this release reads format {EPOCH_FORMAT}"
)


@pytest.fixture
def world(store):
    world = OperatedWorld(store)
    world.run(10)
    return world


def epoch_of(store):
    return store.redis.hget(epoch_key(store), "id")


def plant(world, monkeypatch, table, field, stored):
    if table == "events":
        with monkeypatch.context() as patch:
            patch.setattr(events_writer, "pack", lambda _change: stored)
            world.watcher.writer.append(Change(), world.now)
    else:
        world.store.redis.hset(world.store.key("ledger", table), field, stored)


def all_but_wakeups(store):
    wakeups = (store.key("timers"), store.key("woken"))
    return {key: value for key, value in dump(store.redis).items() if not key.startswith(wakeups)}


def as_next_release(patch):
    for module in (epoch, events_reader, events_writer, transactions):
        patch.setattr(module, "EPOCH_FORMAT", EPOCH_FORMAT + 1)


@pytest.mark.parametrize("what", UNREADABLE)
def test_what_cannot_be_read_starts_a_new_epoch_and_work_goes_on(world, monkeypatch, caplog, what):
    first = epoch_of(world.store)
    plant(world, monkeypatch, *UNREADABLE[what])
    world.scale("web", 8)
    assert epoch_of(world.store) not in (None, first)
    assert f"ended epoch {first.decode()}: a stored" in caplog.text
    assert len(world.aws.datacenter.machines()) == 2


@pytest.mark.parametrize("what", ["an unknown kind of action", "an unknown kind of record"])
def test_what_comes_back_in_every_epoch_ends_one_a_minute(world, monkeypatch, caplog, what):
    store, epochs = world.store, {epoch_of(world.store)}
    for _ in range(40):
        if current := epoch_of(store):
            epochs.add(current)
            plant(world, monkeypatch, *UNREADABLE[what])
        world.run(1)
    assert len(epochs) == 2
    assert "this one stays a minute" in caplog.text

    # Redis times the rest by the real clock.
    assert 0 < store.redis.ttl(store.key("epoch-ended")) <= REST_SECONDS
    store.redis.delete(store.key("epoch-ended"))
    world.scale("web", 8)
    assert epoch_of(store) not in epochs


def test_an_older_release_leaves_a_newer_epoch_alone_and_says_why(world, monkeypatch, caplog):
    store = world.store
    with monkeypatch.context() as patch:
        as_next_release(patch)
        EventWriter(store).start_epoch([], world.now)
        world.ledger.read(world.now)
    store.redis.hset(world.ledger.actions, "theirs", NEWER_ACTION)
    before = all_but_wakeups(store)

    for scope in (Scope.GROW, Scope.DISRUPT):
        assert MISMATCH in Planner(store, scope, world.policy, pytest.fail, world.clock).run()
    world.actuators[0].run("theirs")
    assert EventReader(store).read(None) is None
    assert any(MISMATCH in warning for warning in status(world.nodeherd).warnings)
    with pytest.raises(Unavailable, match=MISMATCH):
        world.nodeherd.have_done(ResumeWork(), by="ann")

    assert all_but_wakeups(store) == before
    assert caplog.text.count(MISMATCH) == 1


def test_an_upgrade_and_its_roll_back_start_one_epoch_each(world, monkeypatch):
    """The other release's planners take a turn after each second."""
    store, epochs = world.store, [epoch_of(world.store)]

    def lead_and_scale(replicas, *, newer):
        world.cluster.apps["web"].replicas = replicas
        with monkeypatch.context() as patch:
            if newer:
                as_next_release(patch)
            assert world.watcher.writer.take_over() is None
        world.watcher.has_epoch = False
        for _ in range(40):
            with monkeypatch.context() as patch:
                if newer:
                    as_next_release(patch)
                world.run(1)
            epochs.append(epoch_of(store))
            with monkeypatch.context() as patch:
                if not newer:
                    as_next_release(patch)
                for scope in (Scope.GROW, Scope.DISRUPT):
                    said = Planner(store, scope, world.policy, pytest.fail, world.clock).run()
                    assert "finish the upgrade" in said
        assert [pod.ready for pod in world.cluster.pods.values()] == [True] * replicas

    lead_and_scale(8, newer=True)
    store.redis.hset(world.ledger.actions, "theirs", NEWER_ACTION)
    lead_and_scale(12, newer=False)
    assert len(set(epochs)) == 3
    assert len(world.aws.datacenter.machines()) == 3


def test_an_actuator_leaves_an_action_that_it_does_not_know_for_another(world, caplog):
    redis, ledger = world.store.redis, world.ledger
    redis.hset(ledger.actions, "theirs", NEWER_ACTION)
    redis.zadd(ledger.timers.key, {"nodeherd.step theirs": world.now})
    before = dump(redis)
    world.actuators[0].run("theirs")
    assert dump(redis) == before
    assert "left action theirs alone" in caplog.text
    assert status(world.nodeherd).actions == ()


def test_added_fields_all_over_the_ledger_do_no_harm(world):
    def add_fields(_world):
        for key in (world.ledger.actions, world.ledger.approvals, world.ledger.targets):
            rewrite_hash(world.store, key, lambda stored: with_members(stored, mood="calm"))

    first = epoch_of(world.store)
    world.checks.append(add_fields)
    world.scale("web", 8)
    world.scale("web", 12)
    world.scale("web", 1)
    world.until(lambda: len(world.cluster.nodes) == 1)
    assert epoch_of(world.store) == first
