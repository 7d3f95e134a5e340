"""What must come right with no one's help once faults stop, from the same two sides."""

from collections import Counter

from nodeherd.model.cycling import HOME_GROUP, TERMINATE_LABEL, WAITING_TAINT, Phase
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED_MARKER
from nodeherd.model.keys import (
    CANDIDATE_TAINT,
    DISRUPTION_MARK,
    PROTECTED_INSTANCES_CONFIG,
    RETIREMENT_MARK,
)
from nodeherd.model.pauses import Activity
from nodeherd.model.quantities import CPU
from tests.simulation.cluster import PINNED
from tests.simulation.demand import zones_for
from tests.simulation.guarantees import Broken, brakes
from tests.simulation.machines import asked_for, detached, is_full
from tests.simulation.setbacks import Kind

FIRST_SIZE = "a cycle leaves its group at its first size"
REQUESTS_SUCCEED = "a request that meets only passing faults succeeds"
ONE_EACH = "a cycle buys one machine for each node"


class Excused(str):
    """Something that is left, for a cause that the story gave."""


def open_requests(world):
    for request in world.cluster.requests.values():
        phase = request.standing.phase
        if not phase.is_final:
            yield _unless(
                _is_held(world, request), f"{request.key} is {phase}: {request.standing.message}"
            )


def finalizers(world):
    requests = world.cluster.requests.values()
    return [one.key for one in requests if one.held and one.standing.phase.is_final]


def marks(world):
    held = any(_is_held(world, one) for one in _waiting(world))
    outside = {machine.name for machine in detached(world)}
    for node in world.cluster.nodes.values():
        left = {
            DISRUPTION_MARK,
            RETIREMENT_MARK,
            SCALE_DOWN_DISABLED_MARKER,
        } & node.annotations.keys()
        left |= {TERMINATE_LABEL} & node.labels.keys()
        left |= {taint.key for taint in node.taints}
        if node.key not in outside:
            left |= {HOME_GROUP} & node.annotations.keys()
        if left:
            of_a_request = left <= {WAITING_TAINT, CANDIDATE_TAINT, SCALE_DOWN_DISABLED_MARKER}
            braked = left == {CANDIDATE_TAINT} and _is_braked(world, Activity.SCALE_DOWN)
            yield _unless((held and of_a_request) or braked, f"{node.key} has {sorted(left)}")


def cordons(world):
    nodes = world.cluster.nodes.values()
    return [node.key for node in nodes if node.cordoned != (node.key in world.cordoned_by_hand)]


def protections(world):
    for group in world.aws.account.groups.values():
        yield from (name for name, member in group.members.items() if member.protected)
    yield from world.cluster.config(PROTECTED_INSTANCES_CONFIG)


def stray_machines(world):
    setting, cluster = world.setting, world.cluster
    outside = detached(world)
    # A request that the story keeps from putting a machine back must say so.
    told = " ".join(standing.message for standing in cluster.endings.values())
    for machine in outside:
        said = f"{machine.name} goes on serving outside" in told and _may_hinder_healing(world)
        yield _unless(said or _is_braked(world, Activity.CYCLE), f"{machine.name} is in no group")
    braked = _is_braked(world, Activity.SCALE_DOWN)
    # A request that the brake holds keeps its replacements.
    reserved = _is_braked(world, Activity.CYCLE) and any(_waiting(world))
    for name, group in world.aws.account.groups.items():
        machines = [one for one in world.aws.datacenter.machines(name) if one not in outside]
        if len(machines) != group.desired:
            yield f"{name} is not at its desired capacity"
        spare = len(machines) > group.min_size and setting.scaling
        for machine in machines:
            if machine.name not in cluster.nodes:
                # One that will never have a Node stays at the group's minimum.
                if machine.registers or spare:
                    yield _unless(braked and not machine.registers, f"{machine.name} has no node")
            elif (
                spare
                and setting.scale_down
                and not (machine.pods or _is_kept_spare(world, machine))
            ):
                yield _unless(braked or reserved, f"{machine.name} is empty")
    running = {machine.name for machine in world.aws.datacenter.machines()}
    yield from (f"{name} has no machine" for name in cluster.nodes.keys() - running)


def pending_pods(world):
    pods = world.cluster.pods_on("") if world.setting.scaling else ()
    return [pod.key for pod in pods if _has_a_place(world, pod) and _can_get_room(world, pod)]


def spare_room(world):
    """Any of the story's pods that may run anywhere stands for the buffer's."""
    lacking = world.demand.other_pods.get("spare", 0) - sum(_free_cpus(world).values())
    like = world.cluster.apps["web"].workload.template
    return [f"{lacking} CPUs"] if lacking > 0 and _has_a_place(world, like) else []


def _free_cpus(world):
    snapshot, free = world.cluster.snapshot, {}
    for node in (one for one in world.cluster.nodes.values() if one.ready and not one.cordoned):
        used = sum(snapshot.shape_of(pod).requests[CPU] for pod in snapshot.pods_on(node.key))
        free[node.key] = (node.allocatable[CPU] - used) // 1000
    return free


def _is_kept_spare(world, machine):
    free = _free_cpus(world)
    elsewhere = sum(free.values()) - free.get(machine.name, 0)
    return elsewhere < world.demand.other_pods.get("spare", 0)


def _can_get_room(world, pod):
    """A DaemonSet's pod waits for good on a node that is full of pinned pods."""
    others = world.cluster.pods_on(pod.pinned_node) if pod.daemon else None
    return others is None or any(one.annotations != PINNED for one in others)


def old_nodes(world):
    """A request that failed holds its NodeGroup back until a person deletes it."""
    if not world.setting.observed or world.stopped:
        return []
    excused = _has_excused_failure(world) or is_full(world) or _is_braked(world, Activity.CYCLE)
    newest = world.aws.account.group("cheap").template.version("$Latest").data["ImageId"]
    machines = world.aws.datacenter.machines("cheap")
    # One that will never have a Node is judged as a stray machine.
    return [_unless(excused, one.name) for one in machines if one.image != newest and one.registers]


def open_actions(world):
    return [action.decode() for action in world.store.redis.hkeys(world.ledger.actions)]


EVENTUALLY = {
    "every request ends": open_requests,
    "no finalizer is leaked": finalizers,
    "no taint or mark is leaked": marks,
    "no cordon is leaked, and a person's stays": cordons,
    "no scale-in protection is leaked": protections,
    "no instance is leaked": stray_machines,
    "every placeable pod runs": pending_pods,
    "spare room is kept": spare_room,
    "no old node is left": old_nodes,
    "every action ends": open_actions,
}


def unsettled(world):
    """The first guarantee that is yet to be kept, if any, and those that an excuse waives."""
    waived = {REQUESTS_SUCCEED} if _has_excused_failure(world) else set()
    for guarantee, find in EVENTUALLY.items():
        found = list(find(world))
        if left := [one for one in found if not isinstance(one, Excused)]:
            return Broken(guarantee, left), waived
        if found:
            waived.add(guarantee)
    return None, waived


def only_cycles(world):
    """Whether nothing else buys or removes, so that a cycle's machines can be counted exactly."""
    others = (+world.happened).keys() - {"new image", "request", "refusal"}
    quiet = not (world.setting.scale_down or others or world.cordoned_by_hand)
    return quiet and bool(world.cluster.opened_at)


def check_cycles(world):
    setting, cluster, happened = world.setting, world.cluster, world.happened
    if not only_cycles(world):
        return
    if (asked := asked_for(world)) != setting.first_size:
        cut_short = world.stopped | world.excused
        if not (list(_waiting(world)) or (cut_short and _may_hinder_healing(world))):
            detail = f"{asked} nodes of {setting.first_size}"
            raise Broken("a cycle leaves its group at its first size", detail)
        world.waived.add(FIRST_SIZE)
    spread = Counter(machine.zone for machine in world.aws.datacenter.machines("cheap"))
    counts = [spread[zone] for zone in setting.zones]
    if max(counts) - min(counts) > 1 and not world.stopped | world.excused:
        raise Broken("a cycle leaves its group at its first size", f"uneven zones: {spread}")
    launched = len(world.aws.datacenter.machines(terminated=True)) - setting.first_size
    rounds = happened["new image"] + happened["request"]
    # AWS picks the zone, so a launch that misses may take a second.
    each = min(len(setting.zones), 2)
    if launched > each * setting.size * rounds or cluster.created.total() > rounds:
        raise Broken("a cycle buys one machine for each node", (launched, cluster.created))


def _unless(excused, what):
    return Excused(what) if excused else what


def _has_excused_failure(world):
    return any(one.uid in world.excused for one in world.cluster.requests.values())


def _waiting(world):
    return (one for one in world.cluster.requests.values() if not one.standing.phase.is_final)


def _is_held(world, request):
    """At `--max-nodes-total` no replacement may be bought, and later requests queue behind."""
    no_room = request.standing.phase in (Phase.PENDING, Phase.INITIALISED) and is_full(world)
    return no_room or _is_braked(world, Activity.CYCLE)


def _is_braked(world, activity):
    """The brake waits for a person. Another guarantee judges whether it had a cause."""
    return any(pause.activity in (None, activity) for pause in brakes(world).values())


def _may_hinder_healing(world):
    """Whether pods may have taken a replacement, or a fault struck while a request was open."""
    faults = [Kind.REFUSED_CLOUD_WRITE, Kind.REFUSED_NODE_PATCH, Kind.STOCK_OUT, Kind.BAD_MACHINE]
    faults += [Kind.DELAY] if world.setting.impatient else []
    lives = [world.lives[uid] for uid in world.stopped | world.excused if uid in world.lives]
    struck = any(world.setbacks.during(*life, *faults) for life in lives)
    return struck or world.happened["new demand"] or world.lost


def _has_a_place(world, pod):
    """Whether the limits leave room for the launches that reach one of the pod's zones."""
    limit, zones = world.setting.most_nodes, set(zones_for(world, pod))
    for group in world.aws.account.groups.values():
        room = group.max_size - group.desired
        room = min(room, limit - asked_for(world)) if limit else room
        spread = Counter(member.machine.zone for member in group.counted(world.now))
        if reachable := zones.intersection(group.zones):
            least = min(spread[zone] for zone in reachable)
            # AWS fills the emptiest zone first, and may break every tie the other way.
            detours = sum(max(least + 1 - spread[zone], 0) for zone in set(group.zones) - zones)
            if room > detours:
                return True
    return False
