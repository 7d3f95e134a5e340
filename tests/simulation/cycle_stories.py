"""Stories in which a group of busy nodes is cycled, and what must hold in them."""

from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from nodeherd.model.cycling import WAITING_TAINT, NodeGroup, Phase
from nodeherd.model.cycling_actions import SHIELD_MARKER
from nodeherd.model.keys import RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.policy import Policy
from nodeherd.runtime.flags import load_settings
from tests.simulation import moves
from tests.simulation.cycle_cluster import CyclingCluster
from tests.simulation.promises import Broken
from tests.simulation.world import FLAGS, World
from tests.support.clouds import release_image
from tests.support.cycling import node_group_spec
from tests.support.records import group

SIZE = 4
CONCURRENCY = 2
LONGEST_CYCLE = 500
FAULTS = (
    "lose_double_and_delay_tasks",
    "crash",
    "lose_reply",
    "stall",
    "wipe_redis",
    "blind_watcher",
    "stale_reads",
    "lose_cloud_reply",
    "throttle",
    "pause",
)


@dataclass(frozen=True)
class Setting:
    """By default nothing scales down, so a machine that is bought twice or leaked stays to show."""

    min_size: int = SIZE
    max_size: int = 12
    scaling: bool = True
    scale_down: bool = False


GROWING = Setting()
AT_MAXIMUM = Setting(min_size=1, max_size=SIZE)
SCALING_OFF = Setting(scaling=False)
SCALING_BOTH_WAYS = Setting(scale_down=True)


def cycling_world(store, setting=GROWING, **flags):
    """Its nodes are nearly full, and a NodeGroup is watching them."""
    flags = FLAGS | {
        "max_nodes_total": 0,
        "check_interval": "5s",
        "wait_interval": "2s",
        "scaling": setting.scaling,
        "scale_down_enabled": setting.scale_down,
        **flags,
    }
    policy = load_settings(Policy, {name: [str(to).lower()] for name, to in flags.items()}, {})
    sizes = {"min_size": setting.min_size, "max_size": setting.max_size, "target_size": SIZE}
    world = World(store, [group("cheap", **sizes)], policy, CyclingCluster)
    world.cluster.apps["web"].replicas, world.cluster.apps["db"].replicas = 3 * SIZE - 3, 3
    world.cluster.others["group"] = NodeGroup("cheap", "uid", node_group_spec("cheap", CONCURRENCY))
    world.checks += [no_pod_is_killed, concurrency_holds]
    world.run(6)
    return world


def new_image(world, image="ami-new"):
    release_image(world.aws, "cheap", image)


def cancel(world):
    for request in list(world.cluster.requests.values()):
        if not request.standing.phase.is_final:
            world.cluster.put_request(replace(request, cancelled_by="a test"))


def delete(world):
    world.cluster.others.clear()
    for request in list(world.cluster.requests.values()):
        world.cluster.delete_request(request.key, request.uid)


def no_pod_is_killed(world):
    for ending in world.aws.terminations:
        if ending.pods:
            raise Broken("no machine is terminated under a pod", ending.machine.name)


def concurrency_holds(world):
    running = {machine.name for machine in world.aws.datacenter.machines()}
    cycled = [
        name
        for name, node in world.cluster.nodes.items()
        if name in running and '"cycled"' in node.annotations.get(RETIREMENT_MARK, "")
    ]
    if len(cycled) > CONCURRENCY:
        raise Broken("no more nodes are out than the concurrency", cycled)


def capacity_holds(world):
    nodes = world.cluster.nodes.values()
    serving = [node.key for node in nodes if node.ready and not node.has_taint(RETIRING_TAINT)]
    if len(serving) < SIZE:
        raise Broken("Ready capacity never falls below where it began", serving)


def leftovers(world):
    cluster = world.cluster
    for request in cluster.requests.values():
        if request.held or not request.standing.phase.is_final:
            yield f"{request.key} is {request.standing.phase}: {request.standing.message}"
    for node in cluster.nodes.values():
        marks = {RETIREMENT_MARK, SHIELD_MARKER} & node.annotations.keys()
        if marks or node.cordoned or node.has_taint(WAITING_TAINT):
            yield f"{node.key} is marked"
    yield from (f"{pod.key} is pending" for pod in cluster.pods_on(""))
    if len(world.aws.datacenter.machines()) != len(cluster.nodes):
        yield "machines are coming or going"


def settle(world, until=lambda: True):
    give_up_at = world.now + LONGEST_CYCLE
    while (left := list(leftovers(world))) or not until():
        if world.now > give_up_at:
            raise Broken("a cycle ends once faults stop", left or outcomes(world))
        moves.end_faults(world)
        world.run(2)


def outcomes(world):
    return [(r.standing.phase, r.standing.message) for r in world.cluster.requests.values()]


def images(world):
    return [machine.image for machine in world.aws.datacenter.machines()]


def is_at_first_size(world):
    members = world.aws.account.group("cheap").members
    return world.aws.desired("cheap") == len(members) == len(images(world)) == SIZE


def finish(world, *, exactly):
    """Every node is new. `exactly`, and one machine was launched for each."""
    settle(world, lambda: outcomes(world) or not exactly)
    if any(phase is not Phase.SUCCESSFUL for phase, _ in outcomes(world)):
        raise Broken("the request succeeds", outcomes(world))
    if set(images(world)) != {"ami-new"}:
        raise Broken("no old node is left", images(world))
    launched = len(world.aws.datacenter.machines(terminated=True)) - SIZE
    if exactly and (launched, world.cluster.created.total()) != (SIZE, 1):
        raise Broken("nothing is bought or asked for twice", (launched, world.cluster.created))
    if exactly and not is_at_first_size(world):
        raise Broken("the group ends at its first size", world.aws.desired("cheap"))


def play_faults(world, dice, count, *others):
    """`others` are more moves, which take the world and nothing else."""
    for _ in range(count):
        if others and dice.random() < 0.15:
            dice.choice(others)(world)
        function, _, choices = moves.MOVES[dice.choice((*FAULTS, "wipe_redis", "crash"))]
        function(world, *map(dice.choice, choices))
        world.run(dice.choice((0, 1, 1, 2, 3, 5, 8, 13)))


def faulty_cycle(store, seed):
    dice = Random(seed)
    world = cycling_world(store, (GROWING, AT_MAXIMUM, SCALING_OFF)[seed % 3])
    world.checks.append(capacity_holds)
    new_image(world)
    play_faults(world, dice, 25)
    finish(world, exactly=True)


def faulty_cycle_while_scaling(store, seed):
    dice = Random(seed)
    world = cycling_world(store, SCALING_BOTH_WAYS)
    world.checks.append(capacity_holds)
    new_image(world)
    play_faults(world, dice, 25, lambda w: moves.scale(w, "web", dice.choice((2, 9, 18, 25))))
    moves.scale(world, "web", 1)
    settle(world, lambda: is_at_first_size(world) and set(images(world)) == {"ami-new"})
    finish(world, exactly=False)


def faulty_healing(store, seed):
    """Whatever has been replaced by then stays so, and nothing else is left of the cycle."""
    dice = Random(seed)
    world = cycling_world(store, (GROWING, AT_MAXIMUM, SCALING_OFF)[seed % 3])
    new_image(world)
    settle_for = world.now + 60
    while not world.cluster.requests and world.now < settle_for:
        world.run(1)
    world.cluster.others.clear()
    play_faults(world, dice, dice.randrange(10))
    dice.choice((cancel, delete))(world)
    play_faults(world, dice, 10)
    settle(world)
    if not is_at_first_size(world):
        raise Broken("a healed group is at its first size", outcomes(world))


STORIES = (faulty_cycle, faulty_cycle_while_scaling, faulty_healing)
