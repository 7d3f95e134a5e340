"""Which nodes --repair-after replaces, and when."""

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import Grow, Report
from nodeherd.model.disrupt_memory import DisruptMemory, Repairs
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import CloudPoll
from nodeherd.model.keys import AUTOSCALER, DO_NOT_DISRUPT, HOSTNAME
from nodeherd.model.ledger import LedgerView
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.pods import Owner
from nodeherd.model.retirement import Cause, Retire
from nodeherd.model.selectors import NodeTerm, Requirement
from nodeherd.model.storage import Claim, Volume
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.records import LONG_AGO, NOW, group, node, pod, records_of
from tests.support.shrinking import disrupt, intents, policy_of, preview, removed, retiring, verdict

DOWN = {"ready": False, "ready_changed_at": NOW - 400}
DEADLOCKED = {"conditions": {"KernelDeadlock=True": NOW - 400}}
FLAGS = {"repair_after": "5m", "repair_condition": ["KernelDeadlock"]}
ON_SICK = pod("db-0", cpu=3, on="sick", owner=Owner("StatefulSet", "db"))


def full_nodes(count, pool="general"):
    names = [f"{pool}{n}" for n in range(count)]
    return [[node(name, pool), pod(f"fill-{name}", cpu=4, on=name)] for name in names]


def cluster(*parts, **sick):
    return [group(), full_nodes(5), node("sick", **sick), *parts]


@pytest.mark.parametrize("fault", [DOWN, DEADLOCKED])
def test_a_node_is_repaired_once_it_has_been_unhealthy_for_long_enough(fault):
    early = disrupt(cluster(ON_SICK, **fault), now=NOW - 101, **FLAGS)
    assert verdict(early, "sick").reason is NodeReason.NOT_READY
    assert (removed(early), early.wake_at) == ([], NOW - 100)
    (retire,) = intents(disrupt(cluster(ON_SICK, **fault), **FLAGS), Retire)
    assert (retire.node, retire.cause) == ("sick", Cause.UNHEALTHY)


def test_nothing_is_repaired_unless_asked_for():
    made = preview(cluster(ON_SICK, **DOWN))
    assert (removed(made), verdict(made, "sick").reason) == ([], NodeReason.NOT_READY)
    assert removed(preview(cluster(ON_SICK, **DEADLOCKED), repair_after="5m")) == []


def test_a_node_that_is_still_starting_is_left():
    young = {"created_at": NOW - 400, **DOWN}
    assert verdict(disrupt(cluster(**young), **FLAGS), "sick").reason is NodeReason.STARTING


@pytest.mark.parametrize("deleted_at", [None, NOW - 90])
def test_the_grow_scope_buys_for_its_pods_once_it_is_being_repaired(deleted_at):
    sick, action = retiring("sick", Cause.UNHEALTHY, **DOWN)
    shape, held = ON_SICK
    records = records_of(CloudPoll(NOW), group(), sick, shape, replace(held, deleted_at=deleted_at))
    view = LedgerView(LONG_AGO, NOW, (action,))
    made = plan(Snapshot(records, view), Memory(), policy_of(**FLAGS), NOW, Scope.GROW)
    assert intents(made, Grow) == [Grow("general", 1, 2)]


def test_a_preview_shows_the_machine_that_a_group_at_its_minimum_launches():
    made = preview(group(min_size=1), node("sick", **DOWN), **FLAGS)
    assert (removed(made), intents(made, Grow)) == (["sick"], [Grow("general", 1, 2)])
    assert made.cost.net_saving == 0


LOCAL = [
    Volume("disk", None, (NodeTerm((Requirement(HOSTNAME, "In", ("sick",)),)),), claim="default/c"),
    Claim("default/c", "disk"),
]


@pytest.mark.parametrize(
    ("parts", "fields", "reason"),
    [
        (LOCAL, {}, NodeReason.LOCAL_STORAGE),
        (
            pod("p", on="sick", annotations={DO_NOT_DISRUPT: "true"}, deleted_at=NOW - 90),
            {},
            NodeReason.NOT_SAFE_TO_EVICT,
        ),
        ([], {"annotations": {DO_NOT_DISRUPT: "true"}}, NodeReason.PROTECTED),
        (
            pod("p", on="sick", annotations={DO_NOT_DISRUPT: "true"}),
            {},
            NodeReason.NOT_SAFE_TO_EVICT,
        ),
        (
            pod("p", on="sick", annotations={AUTOSCALER + "safe-to-evict": "false"}),
            {},
            NodeReason.NOT_SAFE_TO_EVICT,
        ),
    ],
)
def test_a_node_that_is_spared_is_reported_once(parts, fields, reason):
    flags = FLAGS | {"skip_nodes_with_local_storage": False}
    made = disrupt(cluster(parts, **DOWN, **fields), **flags)
    assert (removed(made), verdict(made, "sick").reason) == ([], reason)
    ((event,),) = (one.notices for one in intents(made, Report))
    assert (event.key, event.reason) == ("sick", "NotRepaired")
    again = disrupt(cluster(parts, **DOWN, **fields), memory=made.memory, **flags)
    assert intents(again, Report) == []


@pytest.mark.parametrize(
    ("well", "sick", "elsewhere", "repaired"),
    [(0, 1, 0, 1), (8, 2, 0, 2), (7, 2, 0, 0), (7, 2, 20, 0), (2, 2, 0, 0)],
)
def test_repair_stops_when_over_a_fifth_is_unhealthy(well, sick, elsewhere, repaired):
    down = [[node(f"s{n}", **DOWN), pod(f"p-{n}", cpu=3, on=f"s{n}")] for n in range(sick)]
    others = group("other"), full_nodes(elsewhere, "other")
    made = disrupt(group(), full_nodes(well), down, *others, **FLAGS)
    assert len(removed(made)) == repaired
    assert repaired or verdict(made, "s0").reason is NodeReason.TOO_MANY_UNREADY


def test_one_in_each_of_several_groups_counts_against_the_cluster():
    down = [[group(pool), node(pool, pool, **DOWN)] for pool in "ab"]
    made = disrupt(down, group(), full_nodes(3), **FLAGS)
    assert (removed(made), verdict(made, "a").reason) == ([], NodeReason.TOO_MANY_UNREADY)


@pytest.mark.parametrize(("relapses", "extra"), [(0, 300), (1, 600), (9, 1800)])
def test_a_replacement_that_turns_unhealthy_too_waits_longer(relapses, extra):
    memory = Memory(disrupt=DisruptMemory(repairs=Repairs(NOW - 2000, NOW - 2000, relapses)))
    made = disrupt(cluster(ON_SICK, **DOWN, created_at=NOW - 1900), memory=memory, **FLAGS)
    assert verdict(made, "sick").until == NOW - 100 + extra
    assert removed(disrupt(cluster(ON_SICK, **DOWN), memory=memory, **FLAGS)) == ["sick"]


def test_the_repair_of_a_replacement_lengthens_the_next_wait():
    sick, action = retiring("sick", Cause.UNHEALTHY, **DOWN, created_at=NOW - 1900)
    memory = Memory(disrupt=DisruptMemory(repairs=Repairs(NOW - 2000, NOW - 2000)))
    for _ in range(2):
        given = {"memory": memory, "ledger": {"actions": (action,)}}
        memory = disrupt(group(), sick, **given, **FLAGS).memory
        assert memory.disrupt.repairs.relapses == 1


def approval(*parts, now=NOW, **sick):
    target, action = retiring("sick", Cause.UNHEALTHY, **sick)
    made = disrupt(target, ON_SICK, *parts, now=now, ledger={"actions": (action,)}, **FLAGS)
    return made.approvals["sick"]


def test_a_node_that_recovers_is_kept():
    assert approval(group()).abort_reason == "it has recovered"


def test_pods_that_serve_wait_for_the_node_that_is_bought_for_them():
    later = {"now": NOW + 60, **DEADLOCKED}
    assert approval(group(target_size=2), **later).approved == ()
    assert approval(group(), node("new"), **later).approved == ("uid-db-0",)
    # At its group's maximum, only the node's own end makes room.
    assert approval(group(max_size=1), **later).approved == ("uid-db-0",)


def test_pods_that_serve_stay_while_nothing_is_bought_for_them():
    assert approval(group(), now=NOW + 600, **DEADLOCKED).approved == ()


def test_a_pod_with_no_controller_keeps_only_a_node_that_works():
    bare = pod("bare", on="sick", owner=None)
    kept = verdict(disrupt(cluster(bare, **DEADLOCKED), **FLAGS), "sick")
    assert kept.reason is NodeReason.NOT_REPLICATED
    assert removed(disrupt(cluster(bare, **DOWN), **FLAGS)) == ["sick"]


def test_with_over_a_fifth_unhealthy_scale_down_takes_only_nodes_that_work():
    def removals(fault, **flags):
        sick = [node(f"s{n}", **fault) for n in range(2)]
        return removed(preview(group(), full_nodes(2), sick, **FLAGS | flags))

    assert removals(DOWN) == removals(DOWN, repair_after="1h") == []
    assert removals(DEADLOCKED) == ["s0", "s1"]


def test_a_condition_is_read_as_kubernetes_writes_it():
    policy = policy_of(repair_after="1m", repair_condition=["A, KernelReady=false"])
    assert policy.disruption.repair_condition == ("A=True", "KernelReady=False")
    for flags in ({"repair_condition": ["A"]}, FLAGS | {"repair_condition": ["A=maybe"]}):
        with pytest.raises(BadInput, match="--repair-condition"):
            policy_of(**flags)
