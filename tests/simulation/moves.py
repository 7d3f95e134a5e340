"""What can happen in a story. A move is a function's name and its arguments."""

from msgspec.structs import replace

from nodeherd.model.keys import PAUSES_CONFIG
from tests.simulation.workers import Trap
from tests.simulation.world import READ_LAG

CLOUD_WRITES = ("SetDesiredCapacity", "TerminateInstance*", "SetInstanceProtection")
MOVES = {}


def move(weight, *choices):
    """Registers a move, with how often it is drawn and the values that each argument may take."""

    def register(function):
        MOVES[function.__name__] = (function, weight, choices)
        return function

    return register


@move(14, (1, 2, 3, 5, 8, 13, 25, 25))
def wait(world, seconds):
    world.run(seconds)


@move(8, ("web", "web", "db"), (0, 1, 2, 3, 4, 5, 9, 14, 17))
def scale(world, app, replicas):
    world.cluster.apps[app].replicas = replicas


@move(2, range(5))
def run_pinned_pods(world, replicas):
    world.cluster.apps["batch"].replicas = replicas


@move(1)
def land_pinned_pod_behind_next_approval(world):
    """A binding that began before the taint ends once the drain has begun."""
    world.cluster.late_bindings += 1


@move(1, range(12))
def cordon(world, index):
    nodes = [node for node in world.cluster.nodes.values() if not node.cordoned]
    if nodes and not world.cordoned_by_hand:
        node = nodes[index % len(nodes)]
        world.cordoned_by_hand.add(node.key)
        world.cluster.put_node(replace(node, cordoned=True))


@move(1, (True, False, False))
def pause(world, paused):
    world.cluster.set_config(PAUSES_CONFIG, {"all": '{"version": 1}' if paused else None})


@move(2, (0, 0.3), (0, 0.5, 1), (0, 0.4))
def lose_double_and_delay_tasks(world, lost, doubled, delayed):
    world.mail_faults = (lost, doubled, delayed)


@move(4, range(6), range(1, 40))
def crash(world, worker, at_call):
    world.workers[worker].gate.trap = Trap("crash", at_call)


@move(3, range(6), range(1, 40))
def lose_reply(world, worker, at_call):
    world.workers[worker].gate.trap = Trap("lose-reply", at_call)


@move(4, range(6), range(1, 40), (0, 2, 10, 45))
def stall(world, worker, at_call, seconds):
    world.workers[worker].gate.trap = Trap("stall", at_call, seconds)


@move(2)
def wipe_redis(world):
    world.store.redis.flushall()


@move(1, (3, 20, 90))
def blind_watcher(world, seconds):
    world.watcher.blind_until = world.now + seconds


@move(2, (0, READ_LAG - 0.5))
def stale_reads(world, lag):
    world.aws.faults.read_lag = lag


@move(2, CLOUD_WRITES)
def lose_cloud_reply(world, operation):
    world.aws.faults.lose_reply(operation)


@move(1, (*CLOUD_WRITES, "Describe*"), (1, 4))
def throttle(world, operation, times):
    world.aws.faults.throttle(operation, times=times)


@move(1, range(3))
def run_out_of_capacity(world, after):
    world.happened["failed launch"] += 1
    world.aws.datacenter.run_out_of_capacity("cheap", after=after)


@move(1)
def land_launches_at_next_cancellation(world):
    waiting = [True]

    def land(call):
        group, size = call.params["AutoScalingGroupName"], call.params["DesiredCapacity"]
        if size < world.aws.desired(group) and waiting and waiting.pop():
            world.aws.datacenter.restore_capacity("cheap")
            world.aws.advance()

    world.aws.faults.before("SetDesiredCapacity", land)


@move(0.5, ("cheap", "dear"))
def never_register(world, group):
    world.happened["failed launch"] += 1
    world.aws.datacenter.never_register(group)


def end_faults(world):
    world.mail_faults = (0, 0, 0)
    world.aws.faults.clear()
    world.aws.datacenter.restore_capacity("cheap")
    world.watcher.blind_until = 0
    world.cluster.configs.pop(PAUSES_CONFIG, None)
    for worker in world.workers:
        worker.gate.trap = None
