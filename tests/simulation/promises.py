"""What must hold, judged from the cloud's and the cluster's side and never from our own records."""

import math

from nodeherd.model.keys import RETIREMENT_MARK, RETIRING_TAINT, SHIELDS_CONFIG
from tests.simulation.cluster import PINNED
from tests.simulation.world import GROUPS, MOST_NODES, PODS_PER_NODE


class Broken(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


def no_pod_is_killed(world):
    for ending in world.aws.terminations:
        if ending.pods:
            detail = f"{ending.machine.name} ran {ending.pods}, chosen by the {ending.chosen_by}"
            raise Broken("no machine is terminated under a pod", detail)
    for pod in world.cluster.evicted:
        if pod.annotations == PINNED:
            raise Broken("no pinned pod is evicted", pod.key)


def limits_hold(world):
    # Launches that the cloud failed, and that land after all, are beyond our control.
    if not world.happened["failed launch"] and _asked_for(world) - _retiring(world) > MOST_NODES:
        raise Broken("the limit on nodes holds", _asked_for(world))


def nothing_is_bought_twice(world):
    if world.happened["failed launch"]:
        return
    minimum = sum(group.min_size for group in GROUPS)
    enough = max(math.ceil(world.cluster.most_pods / PODS_PER_NODE), minimum)
    # A node that takes no pods is rightly bought for, even if it later takes them again.
    closed = _retiring(world) + world.cluster.untainted + len(world.cordoned_by_hand)
    if _asked_for(world) > enough + closed:
        detail = f"{_asked_for(world)} nodes for at most {world.cluster.most_pods} pods"
        raise Broken("nothing is bought twice", detail)


ALWAYS = (no_pod_is_killed, limits_hold, nothing_is_bought_twice)


def unsettled(world):
    """What is left that should come right with no one's help."""
    yield from _unsettled_in_cloud(world)
    yield from _unsettled_in_cluster(world)


def _unsettled_in_cloud(world):
    cluster = world.cluster
    for group in GROUPS:
        machines = world.aws.machines(group.key)
        if len(machines) != world.aws.desired(group.key):
            yield f"{group.key} is not at its desired capacity"
        for machine in machines:
            if machine.name not in cluster.nodes:
                yield f"{machine.name} has no node"
            elif not machine.pods and len(machines) > group.min_size:
                yield f"{machine.name} is empty"
        if any(member.protected for member in world.aws.account.group(group.key).members.values()):
            yield f"{group.key} has protected instances"


def _unsettled_in_cluster(world):
    cluster = world.cluster
    if _asked_for(world) < MOST_NODES:
        yield from (f"{pod.key} is pending" for pod in cluster.pods_on(""))
    for node in cluster.nodes.values():
        if node.has_taint(RETIRING_TAINT) or RETIREMENT_MARK in node.annotations:
            yield f"{node.key} is marked"
        elif node.cordoned != (node.key in world.cordoned_by_hand):
            yield f"the cordon of {node.key} is not as a person left it"
    if cluster.config(SHIELDS_CONFIG):
        yield "shields are noted"
    if world.store.redis.hlen(world.ledger.actions):
        yield "actions are open"


def _asked_for(world):
    return sum(world.aws.desired(group.key) for group in GROUPS)


def _retiring(world):
    running = {machine.name for machine in world.aws.datacenter.machines()}
    nodes = world.cluster.nodes.values()
    return sum(node.has_taint(RETIRING_TAINT) and node.key in running for node in nodes)
