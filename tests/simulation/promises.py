"""What must hold after every task, judged from the cloud's and the cluster's side."""

import math

from nodeherd.model.cycling import TERMINATE_LABEL, Phase
from nodeherd.model.keys import RETIRING_TAINT
from tests.simulation.cluster import PINNED
from tests.simulation.world import PODS_PER_NODE

_MOST_STEPS_AT_ONCE = 300


class Broken(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


def no_pod_is_killed(world):
    for ending in world.aws.terminations:
        if ending.pods and ending.machine.name not in world.interrupted:
            detail = f"{ending.machine.name} ran {ending.pods}, chosen by the {ending.chosen_by}"
            raise Broken("no machine is terminated under a pod", detail)


def no_pinned_pod_is_evicted(world):
    """A request may move one: its nodes carry its name."""
    for pod, node in world.cluster.evicted:
        if pod.annotations == PINNED and TERMINATE_LABEL not in node.labels:
            raise Broken("no pinned pod is evicted", pod.key)


def limit_holds(world):
    # Launches that the cloud failed, and that land after all, are beyond our control.
    if world.setting.most_nodes and not world.happened["no capacity"]:
        asked = asked_for(world)
        if asked - len(_leaving(world)) - len(world.interrupted) > world.setting.most_nodes:
            raise Broken("the limit on nodes holds", asked)


def budget_holds(world):
    setting, out = world.setting, [node.key for node in _leaving(world)]
    if setting.budget and len(out) > setting.budget:
        raise Broken("the disruption budget holds", out)
    cycled = [node.key for node in _leaving(world) if TERMINATE_LABEL in node.labels]
    if len(cycled) > setting.concurrency:
        raise Broken("no more nodes are cycled at once than the concurrency", cycled)


def capacity_holds(world):
    """Scale-down stops at the minimum, and a cycle takes a node only when another serves."""
    setting = world.setting
    if world.happened.keys() & {"no capacity", "bad launch", "lost node"}:
        return
    serving = [
        node.key
        for node in world.cluster.nodes.values()
        if node.ready and node.key.startswith("cheap") and not node.has_taint(RETIRING_TAINT)
    ]
    if len(serving) < (setting.min_size if setting.scale_down else setting.size):
        raise Broken("Ready capacity is kept", serving)


def nothing_is_bought_twice(world):
    setting, cluster, happened = world.setting, world.cluster, world.happened
    if happened["no capacity"]:
        return
    machines = world.aws.datacenter.machines(terminated=True)
    enough = max(
        math.ceil(cluster.most_pods / PODS_PER_NODE), setting.size + (setting.dear_size or 0)
    )
    world.ever_sick.update(one.name for one in machines if not (one.registers and one.healthy))
    # A node that takes no pods is rightly bought for, even if it later takes them again.
    closed = len(_leaving(world)) + cluster.untainted + len(world.cordoned_by_hand)
    closed += happened["lost node"] + len(world.ever_sick)
    replacements = setting.concurrency * cluster.created.total()
    # A wipe loses what cheaper nodes were bought for. They leave as empty, and others may follow.
    dear = sum(machine.group == "dear" for machine in machines)
    replacements += setting.replacing * dear * (1 + bool(world.wipes))
    if (asked := asked_for(world)) > enough + closed + replacements:
        raise Broken("nothing is bought twice", f"{asked} nodes for {cluster.most_pods} pods")


def requests_succeed(world):
    failed = [one.message for one in world.cluster.endings.values() if one.phase is Phase.FAILED]
    if failed and not had_setback(world):
        raise Broken("a request that meets only passing faults succeeds", failed)


def nothing_spins(world):
    if world.steps_this_instant > _MOST_STEPS_AT_ONCE:
        raise Broken("nothing is tried again without a wait", world.exercised.most_common(1))


ALWAYS = (
    no_pod_is_killed,
    no_pinned_pod_is_evicted,
    limit_holds,
    budget_holds,
    capacity_holds,
    nothing_is_bought_twice,
    requests_succeed,
    nothing_spins,
)


def had_setback(world):
    """Whether a request may fail, and leave old nodes."""
    setbacks = {"no capacity", "bad launch", "lost node", "stopped request"}
    if world.setting.impatient or not setbacks.isdisjoint(world.happened):
        return True
    told = " ".join(one.message for one in world.cluster.endings.values())
    # An evicted pod that a full cluster has no room for keeps its budget spent for good.
    no_room = "PodDisruptionBudget" in told and is_full(world)
    return no_room or ("to be uncordoned" in told and bool(world.cordoned_by_hand))


def is_full(world):
    return 0 < world.setting.most_nodes <= asked_for(world)


def asked_for(world):
    """The groups' sizes, and the machines that run outside them."""
    return sum(group.desired for group in world.aws.account.groups.values()) + len(detached(world))


def detached(world):
    members = {name for group in world.aws.account.groups.values() for name in group.members}
    return [machine for machine in world.aws.datacenter.machines() if machine.id not in members]


def _leaving(world):
    tainted = [node for node in world.cluster.nodes.values() if node.has_taint(RETIRING_TAINT)]
    running = tainted and {machine.name for machine in world.aws.datacenter.machines()}
    return [node for node in tainted if node.key in running]
