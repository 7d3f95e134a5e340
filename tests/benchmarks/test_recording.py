"""What recording adds to a plan on 5,000 nodes with 150,000 pods."""

import time

import pytest

from nodeherd.model.groups import CloudPoll
from nodeherd.model.history import Kind
from nodeherd.model.plans import Scope
from nodeherd.model.policy import Policy
from nodeherd.model.records import Change
from nodeherd.store.events import EventWriter
from nodeherd.store.history import History
from nodeherd_planner.planner import Planner
from nodeherd_planner.replay.plans import replay_plan
from tests.benchmarks.test_grow_speed import full_cluster
from tests.support.records import NOW, pod


@pytest.mark.bench
def test_recording_a_purchase(store, figure):
    writer = EventWriter(store)
    writer.start_epoch([*full_cluster(5000), CloudPoll(NOW)], NOW - 60, NOW)
    planner = Planner(store, Scope.GROW, Policy(), lambda _wakeup: None, lambda: NOW)
    record, costs = planner.recorder.record, []

    def spent():
        info = store.redis.info()
        return time.process_time() + info["used_cpu_user"] + info["used_cpu_sys"], info[
            "used_memory"
        ]

    def measured(decision):
        before = spent()
        record(decision)
        costs.append([after - then for then, after in zip(before, spent(), strict=True)])

    planner.recorder.record = measured
    for number in range(10):
        writer.append(Change(tuple(pod(f"lone-{number}", cpu="3"))), NOW)
        assert ": grow " in planner.run()

    newest = next(entry for entry in History(store).newest_first() if entry.kind is Kind.PLAN)
    began = time.process_time()
    assert replay_plan(store, newest.id).same
    figure("Replay a purchase on 5,000 nodes", f"{time.process_time() - began:.1f} s of CPU")
    for work, (seconds, size) in (("first", costs[0]), ("tenth", costs[-1])):
        result = f"{seconds * 1000:.0f} ms of CPU with Redis's, {size / 2**10:,.0f} KiB"
        figure(f"Record the {work} purchase after a checkpoint, on 5,000 nodes", result)
