"""What must come right with no one's help once faults stop, from the same two sides."""

from nodeherd.model.cycling import HOME_GROUP, TERMINATE_LABEL, Phase
from nodeherd.model.cycling_actions import SHIELD_MARKER
from nodeherd.model.keys import RETIREMENT_MARK, SHIELDS_CONFIG
from tests.simulation.promises import Broken, asked_for, detached, had_setback, is_full


def open_requests(world):
    for request in world.cluster.requests.values():
        phase = request.standing.phase
        if not (phase.is_final or _waits_for_room(world, request)):
            yield f"{request.key} is {phase}: {request.standing.message}"


def finalizers(world):
    requests = world.cluster.requests.values()
    return [one.key for one in requests if one.held and one.standing.phase.is_final]


def marks(world):
    cycling = any(_waits_for_room(world, one) for one in world.cluster.requests.values())
    outside = {machine.name for machine in detached(world)}
    for node in world.cluster.nodes.values():
        left = {RETIREMENT_MARK, SHIELD_MARKER} & node.annotations.keys()
        left |= {TERMINATE_LABEL} & node.labels.keys()
        left |= {taint.key for taint in node.taints if taint.repels or not cycling}
        if node.key not in outside:
            left |= {HOME_GROUP} & node.annotations.keys()
        if left:
            yield f"{node.key} has {sorted(left)}"


def cordons(world):
    nodes = world.cluster.nodes.values()
    return [node.key for node in nodes if node.cordoned != (node.key in world.cordoned_by_hand)]


def shields(world):
    for group in world.aws.account.groups.values():
        yield from (name for name, member in group.members.items() if member.protected)
    yield from world.cluster.config(SHIELDS_CONFIG)


def stray_machines(world):
    setting, cluster = world.setting, world.cluster
    outside = detached(world)
    # A request that cannot put a machine back must say so.
    told = " ".join(standing.message for standing in cluster.endings.values())
    for machine in outside:
        if f"{machine.name} goes on serving outside" not in told:
            yield f"{machine.name} is in no group"
    for name, group in world.aws.account.groups.items():
        machines = [one for one in world.aws.datacenter.machines(name) if one not in outside]
        if len(machines) != group.desired:
            yield f"{name} is not at its desired capacity"
        spare = len(machines) > group.min_size and setting.scaling
        for machine in machines:
            if machine.name not in cluster.nodes:
                # One that will never have a Node stays at the group's minimum.
                if machine.registers or spare:
                    yield f"{machine.name} has no node"
            elif spare and setting.scale_down and not machine.pods:
                yield f"{machine.name} is empty"
    running = {machine.name for machine in world.aws.datacenter.machines()}
    yield from (f"{name} has no machine" for name in cluster.nodes.keys() - running)


def pending_pods(world):
    groups = world.aws.account.groups.values()
    can_grow = any(group.desired < group.max_size for group in groups) and not is_full(world)
    return [pod.key for pod in world.cluster.pods_on("") if world.setting.scaling and can_grow]


def old_nodes(world):
    if not world.cluster.others or had_setback(world) or is_full(world):
        return []
    newest = world.aws.account.group("cheap").template.version("$Latest").data["ImageId"]
    return [one.name for one in world.aws.datacenter.machines("cheap") if one.image != newest]


def open_actions(world):
    return [action.decode() for action in world.store.redis.hkeys(world.ledger.actions)]


EVENTUALLY = {
    "every request ends": open_requests,
    "no finalizer is leaked": finalizers,
    "no taint or mark is leaked": marks,
    "no cordon is leaked, and a person's stays": cordons,
    "no shield is leaked": shields,
    "no instance is leaked": stray_machines,
    "every placeable pod runs": pending_pods,
    "no old node is left": old_nodes,
    "every action ends": open_actions,
}


def unsettled(world):
    """The first promise that is yet to be kept, if any."""
    for promise, find in EVENTUALLY.items():
        if left := list(find(world)):
            return Broken(promise, left)
    return None


def check_cycles(world):
    """Where nothing else buys or removes, a cycle's machines can be counted exactly."""
    setting, cluster, happened = world.setting, world.cluster, world.happened
    others = happened.keys() - {"new image", "request", "stopped request"}
    if setting.scale_down or others or world.cordoned_by_hand or list(_waiting(world)):
        return
    # Planners may stall for longer than an impatient request heals. It must then say so.
    if setting.impatient and any("gave up" in one.message for one in cluster.endings.values()):
        return
    if (asked := asked_for(world)) != (first := setting.size + (setting.dear_size or 0)):
        raise Broken("a cycle leaves its group at its first size", f"{asked} nodes of {first}")
    launched = len(world.aws.datacenter.machines(terminated=True)) - first
    rounds = happened["new image"] + happened["request"]
    too_many = launched > setting.size * rounds or cluster.created.total() > rounds
    if too_many and not had_setback(world):
        raise Broken("a cycle buys one machine for each node", (launched, cluster.created))


def _waiting(world):
    return (one for one in world.cluster.requests.values() if not one.standing.phase.is_final)


def _waits_for_room(world, request):
    """At `--max-nodes-total` no replacement may be bought, and later requests queue behind."""
    return request.standing.phase in (Phase.PENDING, Phase.INITIALISED) and is_full(world)
