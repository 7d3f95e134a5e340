"""What the planner says of a node once it is tainted."""

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import TERMINATED, TERMINATION_REFUSED, Action, Grow, Outcome
from nodeherd.model.groups import CloudPoll
from nodeherd.model.keys import AUTOSCALER, DO_NOT_DISRUPT, PAUSES_CONFIG, RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pods import Owner
from nodeherd.model.records import Config
from nodeherd.model.retirement import Approval, Cause, Retire
from nodeherd.model.selectors import Taint
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, intents, pdb, removed, retiring, verdict

WEB = {"labels": {"app": "web"}}
OURS = {"labels": {"app.kubernetes.io/name": "nodeherd"}}
SPARE = node("spare", pool="other")


def drain(*parts, cause=Cause.UNDERUSED, before=None, jobs=None, **options):
    """A plan while n1 is being retired."""
    target, action = retiring("n1", cause)
    ledger = {"actions": (action,), "jobs_started_at": jobs or {}}
    ledger["approvals"] = {} if before is None else {"n1": before}
    return disrupt(group(), SPARE, target, *parts, ledger=ledger, **options)


def rule(*parts, **options):
    return drain(*parts, **options).approvals["n1"]


def test_pods_that_fit_elsewhere_are_approved_and_the_ruling_is_renewed_at_half():
    pods = [pod("web-1", on="n1"), pod("agent", on="n1", daemon=True)]
    approval = rule(pods)
    assert approval == Approval(NOW + 60, ("uid-web-1",))
    quiet = drain(pods, before=approval, now=NOW + 29)
    assert (quiet.approvals, quiet.wake_at) == ({}, NOW + 30)
    assert rule(pods, before=approval, now=NOW + 30).expires_at == NOW + 90


def test_there_is_no_ruling_until_the_mirror_shows_the_mark_but_the_room_is_held():
    _, action = retiring("n1")
    cluster = [group(), node("n1"), node("n2"), pod("web-1", on="n1")]
    made = disrupt(cluster, ledger={"actions": (action,)})
    assert (made.approvals, made.intents) == ({}, ())
    assert verdict(made, "n2").reason is NodeReason.RECEIVES_PODS


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (pod("db", on="n1", owner=None), "default/db"),
        (pod("job", on="n1", annotations={AUTOSCALER + "safe-to-evict": "false"}), "default/job"),
        (pod("big", "3500m", on="spare"), "default/web-1 fits on no other node"),
        (pod("pending", "3500m"), "default/web-1 fits on no other node"),
        (replace(SPARE, ready=False), "default/web-1"),
        (pdb("web", 0), "PodDisruptionBudget default/web"),
        (Config(PAUSES_CONFIG, {"all": '{"version": 1, "by": "kim"}'}), "paused by kim"),
    ],
)
def test_a_change_since_the_decision_is_an_objection(change, names):
    approval = rule(pod("web-1", on="n1", **WEB), change)
    assert names in approval.abort_reason
    assert approval.approved == ()


def test_an_empty_node_stays_when_any_pod_lands():
    assert rule(cause=Cause.EMPTY) == Approval(NOW + 60)
    assert "default/web-1" in rule(pod("web-1", on="n1"), cause=Cause.EMPTY).abort_reason


def test_an_objection_stands_and_switching_scaling_off_is_one():
    assert rule(before=Approval(NOW, abort_reason="no room")).abort_reason == "no room"
    assert "--scaling=false" in rule(scaling=False).abort_reason


def test_an_evicted_pod_and_its_successor_are_counted_once():
    approval = rule(
        pod("web-1", 2, on="n1", deleted_at=NOW + 20), pod("web-2", 2, on="n1"), pod("web-3", 2)
    )
    assert (approval.approved, approval.abort_reason) == (("uid-web-1", "uid-web-2"), "")


def test_a_terminating_stateful_pod_keeps_room_for_its_successor():
    stateful = pod("db-0", 3, on="n1", deleted_at=NOW + 20, owner=Owner("StatefulSet", "db"))
    made = drain(stateful, node("n2"), pod("big", 4, on="spare"))
    assert verdict(made, "n2").reason is NodeReason.RECEIVES_PODS


def test_pods_go_in_turn_as_their_budget_recovers():
    first, second = (pod(f"web-{n}", on="n1", **WEB) for n in (1, 2))
    approval = rule(first, second, pdb("web", 1))
    assert approval.approved == ("uid-web-1",)
    # The budget's status and the pod's deletion come by different watches.
    assert drain(first, second, pdb("web", 0), before=approval).approvals == {}
    waiting = drain(second, pdb("web", 0), before=approval)
    awaited = "PodDisruptionBudget default/web to let pod default/web-2 go"
    assert waiting.approvals["n1"] == Approval(NOW + 60, waits_for=awaited)
    assert "PodDisruptionBudget default/web" in verdict(waiting, "n1").message
    assert rule(second, pdb("web", 1), before=waiting.approvals["n1"]).approved == ("uid-web-2",)


def test_a_budget_that_never_recovers_ends_the_drain():
    stuck = [pod("web-2", on="n1", **WEB), pdb("web", 0)]
    memory = drain(stuck, before=Approval(NOW)).memory
    assert not rule(stuck, before=Approval(NOW), memory=memory, now=NOW + 119).abort_reason
    assert (
        "default/web"
        in rule(stuck, before=Approval(NOW), memory=memory, now=NOW + 120).abort_reason
    )


def test_parallel_drains_share_room_and_budget():
    nodes, actions = zip(retiring("n1"), retiring("n2"), strict=True)

    def approvals(cpu, allowed):
        pods = [pod(f"web-{n}", cpu, on=f"n{n}", **WEB) for n in (1, 2)]
        parts = [group(), SPARE, *nodes, pods, pdb("web", allowed)]
        made = disrupt(parts, ledger={"actions": actions})
        return [(len(r.approved), bool(r.abort_reason)) for r in made.approvals.values()]

    assert approvals(cpu=2, allowed=2) == [(1, False), (1, False)]
    assert approvals(cpu=2, allowed=1) == [(1, False), (0, False)]
    assert approvals(cpu=3, allowed=2) == [(1, False), (0, True)]


def test_only_budgets_hold_up_a_cycled_node():
    pods = [pod("db", 9, on="n1", owner=None), pod("web-1", on="n1", **WEB), pdb("web", 0)]
    awaited = "PodDisruptionBudget default/web to let pod default/web-1 go"
    approval = Approval(NOW + 60, ("uid-db",), waits_for=awaited)
    assert rule(pods, cause=Cause.CYCLED, scaling=False) == approval


def test_a_job_that_began_before_the_taint_is_waited_for_up_to_the_limit():
    pods = [pod("early", on="n1"), pod("late", on="n1")]
    jobs = {"default/early": NOW - 11, "default/late": NOW - 9}
    made = drain(pods, jobs=jobs)
    assert made.approvals["n1"].approved == ("uid-late",)
    assert (verdict(made, "n1").until, made.wake_at) == (NOW + 590, NOW + 2)
    assert rule(pods, jobs=jobs, now=NOW + 590).approved == ("uid-early", "uid-late")


def test_our_own_pods_go_last_and_only_to_a_ready_node():
    ours = pod("planner", on="n1", **OURS)
    assert rule(ours, pod("web-1", on="n1")).approved == ("uid-web-1",)
    assert rule(ours).approved == ("uid-planner",)
    waiting = Approval(NOW + 60, waits_for="room for nodeherd's own pod default/planner")
    assert rule(ours, pod("big", 4, on="spare"), cause=Cause.CYCLED) == waiting


@pytest.mark.parametrize(
    ("parts", "fresh_at", "reason"),
    [
        ([], NOW - 31, NodeReason.STALE_VIEW),
        ([CloudPoll(NOW - 301)], NOW, NodeReason.STALE_VIEW),
        ([node(f"u{n}", ready=False) for n in range(4)], NOW, NodeReason.TOO_MANY_UNREADY),
    ],
)
def test_in_doubt_nothing_starts_and_no_ruling_is_renewed(parts, fresh_at, reason):
    target, action = retiring("n1")
    ledger = {"actions": (action,), "fresh_at": fresh_at, "approvals": {"n1": Approval(NOW + 1)}}
    made = disrupt(group(), target, node("n2"), parts, ledger=ledger)
    assert (made.intents, made.approvals) == ((), {})
    assert verdict(made, "n2").reason is reason


@pytest.mark.parametrize("terminating", [False, True])
def test_an_orphaned_mark_is_adopted_before_anything_else_starts(terminating):
    target, lost = retiring("n1", terminating=terminating)
    made = disrupt(group(), target, node("n2"))
    assert made.intents == (replace(lost.intent, adopts="n1"),)
    assert verdict(made, "n2").reason is NodeReason.WAITING_ITS_TURN


@pytest.mark.parametrize(
    ("outcome", "ago", "adopted"),
    [(Outcome.UNDONE, 1, False), (Outcome.FAILED, 31, True), (Outcome.DONE, 600, False)],
)
def test_the_mark_of_an_ended_action_is_adopted_only_if_it_was_left_behind(outcome, ago, adopted):
    target, action = retiring("n1")
    ended = replace(action, outcome=outcome, ended_at=NOW - ago)
    assert bool(intents(disrupt(group(), target, ledger={"ended": (ended,)}), Retire)) == adopted


def test_a_mark_copied_from_another_node_is_not_adopted():
    made = disrupt(group(), replace(retiring("n1")[0], uid="another"))
    assert made.intents == ()
    assert verdict(made, "n1").reason is NodeReason.TAINTED_BY_ANOTHER


def test_a_node_that_another_tool_tainted_is_left_alone_and_its_pods_keep_room():
    tainted = node("n1", taints=(Taint(RETIRING_TAINT, "NoSchedule"),))
    made = disrupt(group(), tainted, node("n2"), node("n3"), pod("web-1", on="n1"))
    assert removed(made) == ["n3"]
    assert f"kubectl taint node n1 {RETIRING_TAINT}-" in verdict(made, "n1").message


def test_a_terminated_node_needs_no_ruling_and_takes_no_turn():
    target, action = retiring("n1", terminating=True)
    ledger = {"actions": (replace(action, stages={TERMINATED: NOW}),)}
    made = disrupt(group(), target, node("n2"), ledger=ledger, max_scale_down_parallelism=1)
    assert made.approvals == {}
    assert [retire.node for retire in intents(made, Retire)] == ["n2"]


def test_a_node_takes_a_turn_until_the_cloud_has_accepted_its_termination():
    target, action = retiring("n1", terminating=True)
    ledger = {"actions": (action,)}
    made = disrupt(group(), target, node("n2"), ledger=ledger, max_scale_down_parallelism=1)
    assert intents(made, Retire) == []


@pytest.mark.parametrize(("refusals", "backoff"), [(1, 300), (2, 600), (9, 1800)])
def test_a_group_backs_off_when_the_cloud_refuses_a_termination(refusals, backoff):
    ending = {"outcome": Outcome.FAILED, "ended_at": NOW, "stages": {TERMINATION_REFUSED: NOW}}
    refused = replace(retiring("n1")[1], message="AccessDenied", **ending)
    cluster = [group(), node("n2"), group("other"), node("n3", "other")]
    given = {"ledger": {"ended": (refused,) * refusals}, "scale_down_delay_after_failure": "0s"}
    made = disrupt(cluster, now=NOW + backoff - 1, **given)
    assert removed(made) == ["n3"]
    assert "AccessDenied" in verdict(made, "n2").message
    assert removed(disrupt(cluster, now=NOW + backoff, **given)) == ["n2", "n3"]


def test_a_cycle_waits_for_a_pod_that_may_not_be_disrupted():
    target, action = retiring("n1", Cause.CYCLED)
    pods = [pod("a", on="n1", annotations={DO_NOT_DISRUPT: "true"}), pod("b", on="n1")]
    made = disrupt(group(), target, pods, ledger={"actions": (action,)})
    assert (made.approvals["n1"].approved, made.approvals["n1"].abort_reason) == (("uid-b",), "")
    assert f"pod default/a, which has {DO_NOT_DISRUPT}" in verdict(made, "n1").message


def test_a_cycle_waits_for_a_node_that_may_not_be_disrupted():
    target, action = retiring("n1", Cause.CYCLED, annotations={DO_NOT_DISRUPT: "true"})
    made = disrupt(group(), target, ledger={"actions": (action,)})
    assert made.approvals["n1"].expires_at < NOW
    assert not made.approvals["n1"].abort_reason
    assert DO_NOT_DISRUPT in verdict(made, "n1").message


@pytest.mark.parametrize(("cycle", "gone"), [("", []), ("uid/1", ["n1"])])
def test_only_a_purchase_for_pods_delays_scale_down(cycle, gone):
    grow = Action("g", Grow("other", 1, 1, cycle), "", NOW - 5, outcome=Outcome.DONE)
    assert removed(disrupt(group(), group("other"), node("n1"), ledger={"ended": (grow,)})) == gone
