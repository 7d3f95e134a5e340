import pytest
import yaml
from msgspec.structs import replace

from nodeherd.model.actions import Action, Grow, Outcome, RemoveUnregistered, Report
from nodeherd.model.grow_memory import Backoff, GrowMemory, Launches
from nodeherd.model.plans import Memory
from nodeherd.model.retirement import Cause, Retire
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.status import WriteStatus
from nodeherd_actuator.steps.status import render
from nodeherd_cli.snapshots.autoscaler import Bounds, read_bounds
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, intents

CLUSTER = [
    group("web", min_size=1, max_size=9, target_size=4),
    group("gpu"),
    node("busy", "web"),
    pod("app-1", cpu=3, on="busy"),
    node("idle", "web"),
    node("sick", "web", ready=False),
    pod("app-2", cpu=3, on="sick"),
    node("control-plane", "none"),
]
BACKED_OFF = Memory(
    GrowMemory(launches={"gpu": Launches(backoff=Backoff(NOW, NOW + 300, 300, "no"))})
)


def planned(*more, after=0, previous=None, **flags):
    flags = {"scale_down_unneeded_time": "1h"} | flags
    flags |= {"memory": previous.memory} if previous else {}
    return disrupt(ScalingLease(), *CLUSTER, *more, now=NOW + after, **flags)


def document(made):
    (status,) = intents(made, WriteStatus)
    return yaml.safe_load(render(status, NOW))


def told(made):
    return [notice.reason for report in intents(made, Report) for notice in report.notices]


def test_it_is_in_cluster_autoscalers_format():
    status = document(planned(memory=BACKED_OFF))
    times = dict.fromkeys(("lastProbeTime", "lastTransitionTime"), "2026-05-28T20:26:40Z")
    registered = {"total": 3, "ready": 2, "notStarted": 0, "beingDeleted": 0}
    gpu, web = status["nodeGroups"]
    assert web == {
        "name": "web",
        "health": {
            "status": "Healthy",
            "nodeCounts": {
                "registered": registered | {"unready": {"total": 1}},
                "longUnregistered": 0,
                "unregistered": 0,
            },
            "cloudProviderTarget": 4,
            "minSize": 1,
            "maxSize": 9,
            **times,
        },
        "scaleUp": {"status": "InProgress", **times},
        "scaleDown": {"status": "CandidatesPresent", "candidates": 1, **times},
    }
    assert gpu["scaleUp"]["status"] == "Backoff"
    assert gpu["scaleUp"]["backoffInfo"]["errorMessage"] == "no"
    assert status["clusterWide"]["health"]["nodeCounts"]["registered"]["total"] == 4
    assert status["time"] == "2026-05-28 20:26:40.000000 +0000 UTC"


def test_plan_reads_it_back():
    (status,) = intents(planned(), WriteStatus)
    assert read_bounds(render(status, NOW)) == {"gpu": Bounds(0, 100), "web": Bounds(1, 9)}


def test_a_change_waits_ten_seconds_and_no_change_a_minute():
    first = planned()
    assert not planned(after=59, previous=first).intents
    beat = planned(after=60, previous=first)
    assert intents(beat, WriteStatus) == intents(first, WriteStatus)

    filled = pod("app-3", cpu=3, on="idle")
    early = planned(filled, after=3, previous=first)
    assert (early.intents, early.wake_at) == ((), NOW + 10)
    (changed,) = intents(planned(filled, after=10, previous=early), WriteStatus)
    assert (changed.cluster.health.since, changed.cluster.scale_down.since) == (NOW, NOW + 10)


def test_writes_do_not_pile_up_while_the_actuator_is_down():
    first = planned()
    ledger = {"actions": (Action("a", *first.intents, "", NOW),)}
    assert not planned(after=600, previous=first, ledger=ledger).intents


def test_only_the_holder_of_the_lease_writes_and_only_if_asked():
    assert not planned(ScalingLease("a rival")).intents
    assert not planned(write_status_configmap=False).intents
    assert not intents(disrupt(*CLUSTER), WriteStatus)
    (status,) = planned(status_config_map_name="ours").intents
    assert status.config_name == "ours"


@pytest.mark.parametrize(
    ("intent", "outcome", "reasons"),
    [
        (Grow("web", 1, 4), Outcome.DONE, ["ScaledUpGroup"]),
        (Grow("web", 1, 4), Outcome.FAILED, ["FailedToScaleUpGroup"]),
        (Retire("n", "", "", "web", Cause.EMPTY, ""), Outcome.DONE, ["ScaleDownEmpty"]),
        (Retire("n", "", "", "web", Cause.UNDERUSED, ""), Outcome.DONE, ["ScaleDown"]),
        (Retire("n", "", "", "web", Cause.UNDERUSED, ""), Outcome.UNDONE, []),
        (Retire("n", "", "", "web", Cause.CYCLED, ""), Outcome.DONE, []),
        (RemoveUnregistered("web", "i-1"), Outcome.DONE, ["DeleteUnregistered"]),
    ],
)
def test_an_ending_gets_one_event(intent, outcome, reasons):
    ledger = {"ended": (Action("a", intent, "", NOW, outcome=outcome, ended_at=NOW),)}
    made = planned(previous=planned(), ledger=ledger)
    assert told(made) == reasons
    assert told(planned(after=1, previous=made, ledger=ledger)) == []


def test_a_state_gets_an_event_each_time_that_it_begins():
    sick = {"max_nodes_total": 5, "ok_total_unready_count": 0, "max_total_unready_percentage": 1}
    memory = replace(planned().memory, grow=BACKED_OFF.grow)
    made = planned(memory=memory, **sick)
    assert told(made) == ["ScaleUpFailed", "ClusterUnhealthy", "MaxNodesTotalReached"]
    assert told(planned(previous=made, **sick)) == []
    assert "ClusterUnhealthy" in told(planned(previous=planned(previous=made), **sick))
