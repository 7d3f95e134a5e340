"""Which pods --make-room-for-daemonsets moves, and when."""

import pytest

from nodeherd.model.actions import EvictPods, Grow
from nodeherd.model.groups import CloudPoll
from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.ledger import LedgerView
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.plans import Scope
from nodeherd.model.pods import HostPort, Owner
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.planner.disruption.test_surge import deployment, replica
from tests.support.records import LONG_AGO, NOW, group, node, pod, records_of
from tests.support.shrinking import disrupt, intents, pdb, policy_of, preview, verdict

ON = {"make_room_for_daemonsets": True}
PINNED = {AUTOSCALER + "safe-to-evict": "false"}


def agent(cpu, on="n", **fields):
    owner = Owner("DaemonSet", "agent")
    return pod(f"agent-{on}", cpu, daemon=True, pinned_node=on, owner=owner, **fields)


def full(*cpus, on="n", **fields):
    return [node(on), [pod(f"{on}{i}-1", cpu, on=on, **fields) for i, cpu in enumerate(cpus)]]


@pytest.mark.parametrize(
    ("needs", "moved"),
    [(0.3, [0]), (0.6, [1]), (1.1, [3]), (2, [0, 3]), (3, [0, 1, 3]), (5, [])],
)
def test_the_fewest_and_then_the_smallest_pods_move(needs, moved):
    made = preview(group(), full(0.5, 0.8, 1, 1.7), agent(needs), **ON)
    assert sorted(verdict(made, "n").moves) == [f"default/n{index}-1" for index in moved]
    assert intents(made, Grow) == [Grow("general", 1, 2)] * bool(moved)


def test_nothing_moves_unless_asked_for():
    assert preview(group(), full(2, 2), agent(1)).intents == ()


def test_a_pod_that_holds_its_port_moves():
    port = (HostPort(9100),)
    cluster = full(2, 1), pod("holder-1", 0.1, on="n", host_ports=port)
    made = preview(group(), *cluster, agent(0.1, host_ports=port), **ON)
    assert list(verdict(made, "n").moves) == ["default/holder-1"]


@pytest.mark.parametrize(
    ("parts", "flags", "reason"),
    [
        ([group(), full(2, 2, annotations=PINNED)], {}, NodeReason.NOT_SAFE_TO_EVICT),
        ([group(), full(2, 2, labels={"app": "a"}), pdb("a", 0)], {}, NodeReason.NOT_ENOUGH_PDB),
        ([group(max_size=1), full(2, 2)], {}, NodeReason.NO_PLACE_TO_MOVE_PODS),
        ([group(), full(2, 2)], {"max_nodes_total": 1}, NodeReason.NO_PLACE_TO_MOVE_PODS),
        (
            [group(), node("n"), replica(on="n", cpu=4), deployment(paused=True)],
            {"surge_lone_replicas": True},
            NodeReason.SPARED,
        ),
        ([group(), full(2, 2)], {"disruption_budget": ["0"]}, NodeReason.DISRUPTION_BUDGET),
    ],
)
def test_the_usual_blockers_and_budgets_apply(parts, flags, reason):
    made = preview(parts, agent(1), **ON, **flags)
    assert (made.intents, verdict(made, "n").reason) == ((), reason)


def test_pods_that_go_together_do_not_overdraw_their_budget():
    made = preview(group(), full(1, 1, 1, 1, labels={"app": "a"}), pdb("a", 1), agent(2), **ON)
    assert (made.intents, verdict(made, "n").reason) == ((), NodeReason.NOT_ENOUGH_PDB)


def test_a_pod_is_bought_for_and_evicted_only_once_its_node_is_ready():
    cluster = [full(2, 2), agent(1)]
    first = disrupt(group(), cluster, **ON)
    snapshot = Snapshot(records_of(CloudPoll(NOW), group(), cluster), LedgerView(LONG_AGO, NOW))
    grown = plan(snapshot, first.memory, policy_of(**ON), NOW, Scope.GROW)
    assert intents(grown, Grow) == [Grow("general", 1, 2)]
    booting = disrupt(group(target_size=2), cluster, memory=first.memory, **ON)
    assert intents(first, EvictPods) == intents(booting, EvictPods) == []

    ready = disrupt(group(), cluster, node("new"), memory=booting.memory, **ON)
    assert [one.pods for one in intents(ready, EvictPods)] == [{"default/n0-1": "uid-n0-1"}]
    assert verdict(ready, "new").reason is NodeReason.RECEIVES_PODS


def test_no_second_pod_moves_while_the_first_is_ending():
    ending = pod("gone-1", 2, on="n", deleted_at=NOW + 20)
    assert disrupt(group(), full(2), ending, agent(1), **ON).memory.disrupt.making_room == {}


def test_nodes_take_turns():
    cluster = [group(), node("new"), [[full(2, 2, on=name), agent(1, name)] for name in "ab"]]
    flags = ON | {"scale_down_enabled": False}
    made = disrupt(cluster, memory=disrupt(cluster, **flags).memory, **flags)
    assert [one.node for one in intents(made, EvictPods)] == ["a"]
