"""What must hold after every task, judged from the cloud's and the cluster's side.

An allowance comes from the story, never from what nodeherd did. It covers one machine, one request
or one stretch of time.
"""

from nodeherd.model.cycling import TERMINATE_LABEL, Phase
from nodeherd.model.keys import PAUSES_CONFIG, RETIRING_TAINT, ZONE
from nodeherd.model.pauses import read_pauses
from nodeherd.model.retirement import Cause, retirement_mark
from tests.simulation.cluster import PINNED
from tests.simulation.machines import asked_for, leaving, unmet
from tests.simulation.moves import Option
from tests.simulation.setbacks import AFTERMATH, Kind
from tests.simulation.world import FLAGS

_MOST_STEPS_AT_ONCE = 300
# The longest from a plan's view of the cluster to its write: a blind watcher, and then a stall.
_LONGEST_LAG = 150
_SABOTAGE = (Kind.BROKEN_IMAGE, Kind.FAILING_CHECKS)
_REFUSALS = (Kind.REFUSED_CLOUD_WRITE, Kind.REFUSED_NODE_PATCH)


class Broken(AssertionError):
    def __init__(self, guarantee, detail):
        super().__init__(f"{guarantee}: {detail}")
        self.guarantee = guarantee


def no_pod_is_killed(world):
    """A repair may end a machine that the story has broken, for as long as it is down."""
    repairs = world.setting.option is Option.REPAIR
    dead = world.spoiled & world.cluster.down_at_the_end if repairs else set()
    for ending in world.aws.terminations:
        if ending.pods and ending.machine.name not in world.interrupted | dead:
            detail = f"{ending.machine.name} ran {ending.pods}, chosen by the {ending.chosen_by}"
            raise Broken("no machine is terminated under a pod", detail)


def no_pinned_pod_is_evicted(world):
    """A request may move one: its nodes carry its name."""
    for pod, node in world.cluster.evicted:
        if pod.annotations == PINNED and TERMINATE_LABEL not in node.labels:
            raise Broken("no pinned pod is evicted", pod.key)


def lone_replica_serves(world):
    """It may be down only because the story took its machine."""
    if lone := world.cluster.lone:
        ready = [pod for pod in lone.workload.pods.values() if pod.ready]
        before, world.lone_pods = world.lone_pods, ready
        if not ready and any(pod.node not in world.lost for pod in before):
            raise Broken("a lone replica keeps a Ready pod", [pod.key for pod in before])


def limit_holds(world):
    if world.setting.most_nodes and (paid := _paid_for(world)) > world.setting.most_nodes:
        raise Broken("the limit on nodes holds", paid)


def budget_holds(world):
    """A budget that names no reason leaves out the repair of what the story has broken."""
    setting, out = world.setting, leaving(world)
    repaired = [node for node in out if retirement_mark(node).intent.cause is Cause.UNHEALTHY]
    if sound := [node.key for node in repaired if node.key not in world.spoiled]:
        raise Broken("only unhealthy nodes are repaired", sound)
    out = [node for node in out if node not in repaired]
    if setting.budget and len(out) > setting.budget:
        raise Broken("the disruption budget holds", [node.key for node in out])
    cycled = [node.key for node in out if TERMINATE_LABEL in node.labels]
    if len(cycled) > setting.concurrency:
        raise Broken("no more nodes are cycled at once than the concurrency", cycled)
    removed = [node.key for node in out if retirement_mark(node).intent.cause is not Cause.CYCLED]
    if len(removed) > setting.parallelism:
        raise Broken("no more nodes are scaled down at once than the parallelism", removed)


def capacity_holds(world):
    """Scale-down stops at the minimum, and a cycle takes a node only when another serves."""
    setting = world.setting
    serving = [
        node
        for node in world.cluster.nodes.values()
        if node.ready and node.key.startswith("cheap") and not node.has_taint(RETIRING_TAINT)
    ]
    least = setting.min_size if setting.scale_down else setting.size
    if len(serving) < least - len(world.lost):
        raise Broken("Ready capacity is kept", [node.key for node in serving])
    if len(setting.zones) > 1 and not setting.scale_down:
        lost = {world.aws.datacenter.machine(name).zone for name in world.lost}
        served = {node.labels[ZONE] for node in serving}
        # The cloud chooses among empty zones, so after a fault it may trade one for another.
        empty = set(setting.zones[: setting.size]) - served
        traded = served.difference(setting.zones[: setting.size]) if world.diverted else ()
        if len(empty) > len(lost) + len(traded):
            raise Broken("Ready capacity is kept", f"no node serves in {sorted(empty)}")


def nothing_is_bought_twice(world):
    """Judges each purchase: the machines that can then take pods are all of use to the story."""
    before, world.last_asked_for = world.last_asked_for, asked_for(world)
    if world.last_asked_for <= before:
        return
    closed = {node.key for node in leaving(world)} | world.spoiled | world.cordoned_by_hand
    closed |= {name for name, at in world.needed_again_at.items() if _may_be_buying(world, at)}
    usable = _paid_for(world) - sum(one.name in closed for one in world.aws.datacenter.machines())
    if usable > sum((allowed := _allowance(world)).values()):
        raise Broken("nothing is bought twice", f"{usable} nodes, and the story needs {allowed}")


def requests_succeed(world):
    """Judges each request once, as it ends, by what the story did while it was open."""
    for uid, standing in world.cluster.endings.items():
        if uid not in world.lives:
            world.lives[uid] = world.cluster.opened_at[uid], world.now
            if standing.phase is Phase.FAILED and uid not in world.stopped:
                _excuse(world, uid, standing)


def brake_has_a_cause(world):
    """Its cause is that several workloads were evicted, and then had pods that were not Ready."""
    cluster = world.cluster
    for pod in cluster.snapshot.unsorted_pods_on(""):
        world.last_pending[pod.owner] = world.now
    before, world.brakes = world.brakes, brakes(world)
    if world.brakes.keys() - before.keys():
        evicted = {pod.owner for pod, _ in cluster.evicted}
        since = world.now - _LONGEST_LAG
        failing = [one for one in evicted if world.last_pending.get(one, 0) > since]
        if len(failing) < 2:
            reasons = [pause.reason for pause in world.brakes.values()]
            raise Broken("nodeherd pauses itself only when evicted pods do not return", reasons)


def nothing_spins(world):
    if world.steps_this_instant > _MOST_STEPS_AT_ONCE:
        raise Broken("nothing is tried again without a wait", world.exercised.most_common(1))


ALWAYS = (
    no_pod_is_killed,
    no_pinned_pod_is_evicted,
    lone_replica_serves,
    limit_holds,
    budget_holds,
    capacity_holds,
    requests_succeed,
    nothing_is_bought_twice,
    brake_has_a_cause,
    nothing_spins,
)


def brakes(world):
    """The pauses that nodeherd set by itself."""
    pauses = read_pauses(world.cluster.config(PAUSES_CONFIG), world.now)
    return {entry: pause for entry, pause in pauses.items() if pause.by == "nodeherd"}


def _paid_for(world):
    """Leaves out the launches that the story failed, and the cloud's own substitutes."""
    failed = unmet(world) if world.out_of_stock else 0
    return asked_for(world) - failed - world.late_launches - len(world.interrupted)


def _may_be_buying(world, since):
    """For pods that came at that time. They may undo a drain between the plan and its write."""
    delays = world.setbacks.during(since, since + AFTERMATH, Kind.DELAY)
    return world.now <= max([since, *(one.end for one in delays)]) + AFTERMATH


def _allowance(world):
    setting, happened, setbacks = world.setting, world.happened, world.setbacks
    allowed = {"pods": max(world.demand.most_nodes, setting.first_size)}
    if happened["new image"] or happened["request"]:
        # A request that is cut short may leave one batch of replacements in use.
        allowed["cycles"] = setting.concurrency * (1 + len(world.stopped | world.excused))
        # Its pods were bought for, and then it was cycled like any other.
        running = {machine.name for machine in world.aws.datacenter.machines()}
        allowed["cordoned nodes"] = len(world.cordoned_by_hand - running)
    if setbacks.lately(Kind.PAUSE, *_REFUSALS):
        # What was bought for the pods of a draining node may arrive after the node is back.
        allowed["aborted drains"] = setting.scale_down * FLAGS["max_drain_parallelism"]
    if setting.replacing:
        # Each node of `dear` may get a cheaper one. It grows when `cheap` is full or backs off.
        backed_off = happened["no capacity"] or happened["bad launch"] or happened["refusal"]
        overflow = sum(allowed.values()) - (setting.min_size if backed_off else setting.max_size)
        allowed["cheaper nodes"] = setting.dear_size + max(overflow, 0)
    return allowed


def _excuse(world, uid, standing):
    causes = [*_SABOTAGE, *_REFUSALS, Kind.FULL, Kind.BAD_MACHINE]
    # These end before a patient request's time-outs do.
    causes += [Kind.DELAY, Kind.STOCK_OUT] if world.setting.impatient else []
    met = [one for one in world.setbacks.during(*world.lives[uid], *causes) if not one.used]
    if not met:
        raise Broken("a request that meets only passing faults succeeds", standing.message)
    if any(one.kind in _SABOTAGE for one in met):
        world.stopped.add(uid)
    else:
        min(met, key=lambda one: one.once).use()
        world.excused.add(uid)
