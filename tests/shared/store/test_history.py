import os

import pytest

from nodeherd.model.history import Entry, Kind, PlanInput, RecordedPlan
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.records import Change, Config
from nodeherd.store.epoch import end_epoch
from nodeherd.store.events import EventWriter
from nodeherd.store.events_checkpoints import checkpoint_key
from nodeherd.store.formats import pack
from nodeherd.store.history import KEPT_FOR, History
from nodeherd.store.history_inputs import InputExpired, PlanInputs
from nodeherd.store.store import Store

PLAN = pack(
    RecordedPlan(PlanInput("1", Scope.GROW, 0.0, Policy(), Memory(), LedgerView()), Plan(Memory()))
)
PLENTY = 2**30


def config(name, size=10):
    return Config(name, {"data": os.urandom(size // 2).hex()})


def bytes_of_history(store):
    keys = store.redis.scan_iter(store.key("history", "*"))
    return sum(store.redis.memory_usage(key, samples=0) for key in keys)


def test_the_oldest_entries_go_for_size_and_for_age(store):
    history = History(store, most_bytes=2000)
    for number in range(500):
        history.add(Entry(f"e{number}", Kind.TASK, number, "x" * 100))
    kept = [entry.id for entry in history.newest_first()]
    assert kept == [f"e{number}" for number in range(499, 499 - len(kept), -1)]
    assert 10 < len(kept) < 20
    assert history.find("e0") is None
    assert store.redis.hlen(store.key("history", "index")) == len(kept) + 1

    history.add(Entry("late", Kind.TASK, 498.5 + KEPT_FOR, ""))
    assert [entry.id for entry in history.newest_first()] == ["late", "e499"]


def test_a_long_history_is_read_whole(store):
    history = History(store)
    for number in range(450):
        history.add(Entry(str(number), Kind.TASK, 0, ""))
    assert [int(entry.id) for entry in history.newest_first()] == list(range(449, -1, -1))


def test_an_input_outlives_its_checkpoint_and_its_epoch(store):
    writer, inputs = EventWriter(store), PlanInputs(store)
    start = writer.start_epoch([config("a")], 0)
    assert inputs.keep("first", PLAN, 0, start, 0, PLENTY)
    second = writer.append(Change((config("b"),)), 0)
    third = writer.append(Change(deletes=(("Config", "a"),)), 0)
    assert inputs.keep("third", PLAN, 0, third, 0, PLENTY)
    # The other scope's plan is recorded later, though it saw less.
    assert inputs.keep("second", PLAN, 0, second, 0, PLENTY)
    end_epoch(store)
    writer.start_epoch([], 0)
    store.redis.delete(checkpoint_key(store, start))

    seen = [sorted(inputs.read(plan)[1][Config]) for plan in ("first", "second", "third")]
    assert seen == [["a"], ["a", "b"], ["b"]]
    assert not inputs.keep("void", PLAN, 0, third, 0, PLENTY)


def test_inputs_stay_under_their_cap_and_the_oldest_go_first(store):
    writer, inputs, cap = EventWriter(store), PlanInputs(store), 500_000
    records = [config("big", 100_000)]
    checkpoint = writer.start_epoch(records, 0).number
    for number in range(60):
        position = writer.append(Change((config("small", 1000),)), 0)
        if number % 5 == 4:
            writer.checkpoint(records)
            checkpoint = position.number
        assert inputs.keep(f"p{number}", PLAN, checkpoint, position, 0, cap)
        assert bytes_of_history(store) < cap * 1.05

    plans = [f"p{number}" for number in range(60)]
    expired = inputs.expired(plans)
    assert expired == set(plans[: len(expired)])
    assert 30 < len(expired) < 55
    with pytest.raises(InputExpired, match="p0 has expired"):
        inputs.read("p0")


def test_an_input_that_can_never_fit_pushes_nothing_out(start_redis):
    store = Store.connect(start_redis("--maxmemory", "16mb").url, "lab")
    writer, inputs = EventWriter(store), PlanInputs(store)
    assert inputs.keep("small", PLAN, 0, writer.start_epoch([], 0), 0, PLENTY)
    huge = [config(str(number), 100_000) for number in range(45)]
    assert not inputs.keep("huge", PLAN, 0, writer.start_epoch(huge, 0), 0, PLENTY)
    assert inputs.expired(["small", "huge"]) == {"huge"}
