"""Splits the bill into parts that add up to it.

A node's price is divided among its CPU, memory and GPUs in the proportion of their usual prices.
Of each, a pod pays for the share that it requests. What no pod requests is idle.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from nodeherd.model.devices import DeviceId, ResourceClaim
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd_planner.decide.fleet import Fleet, GroupState
from nodeherd_planner.decide.fleet.prices import usual_prices
from nodeherd_planner.decide.fleet.totals import DRA_GPUS, is_gpu_driver, with_dra_gpus
from nodeherd_planner.decide.snapshot import Snapshot

# Gives the name under which a pod's cost is added up.
Naming = Callable[[Pod, Shape], str]


class Use(StrEnum):
    WORKLOADS = "workloads"
    # Static pods too.
    DAEMON_SETS = "daemonSets"
    IDLE = "idle"
    # Machines that are on their way, and prepaid ones that do not run.
    NO_NODE = "noNode"


class Share(NamedTuple):
    group: str
    use: Use
    # Empty, but for workloads.
    name: str
    per_hour: float
    pods: int
    estimated: bool


@dataclass
class Total:
    per_hour: float = 0.0
    pods: int = 0
    # Whether any of it rests on an estimated price.
    estimated: bool = False

    def add(self, share: Share) -> None:
        self.per_hour += share.per_hour
        self.pods += share.pods
        self.estimated |= share.estimated


def by_namespace(pod: Pod, shape: Shape) -> str:
    return shape.namespace


def split_bill(snapshot: Snapshot, fleet: Fleet, naming: Naming) -> Iterator[Share]:
    for state in fleet.groups.values():
        costs: dict[tuple[Use, str], float] = defaultdict(float)
        pods: Counter[tuple[Use, str]] = Counter()
        for name in state.nodes:
            for part, count, amount in _split_node(snapshot, state, name, naming):
                costs[part] += amount
                pods[part] += count
        if absent := max(state.target, state.group.prepaid, len(state.nodes)) - len(state.nodes):
            costs[Use.NO_NODE, ""] = absent * state.price.per_hour
        for part, amount in sorted(costs.items()):
            yield Share(state.name, *part, amount, pods[part], state.price.estimated)


def _split_node(
    snapshot: Snapshot, state: GroupState, name: str, naming: Naming
) -> Iterator[tuple[tuple[Use, str], int, float]]:
    shapes, devices = snapshot.records[Shape], snapshot.indexes.devices.on(name).devices
    allocatable = with_dra_gpus(snapshot.records[Node][name].allocatable, devices)
    claimed = (
        _claimed_gpus(snapshot, name, allocatable[DRA_GPUS]) if DRA_GPUS in allocatable else {}
    )
    alike: Counter[tuple[Use, str, str, float]] = Counter()
    for pod in snapshot.unsorted_pods_on(name):
        gpus = claimed.get(pod.key, 0.0)
        if pod.daemon or pod.static:
            alike[Use.DAEMON_SETS, "", pod.shape, gpus] += 1
        else:
            alike[Use.WORKLOADS, naming(pod, shapes[pod.shape]), pod.shape, gpus] += 1
    parts = [
        ((use, owner), count, {**shapes[key].requests, DRA_GPUS: gpus})
        for (use, owner, key, gpus), count in sorted(alike.items())
    ]
    worth = usual_prices(allocatable)
    scale = state.price.per_hour / (sum(worth.values()) or 1)
    # By resource: the price of one unit. On an overcommitted node, the pods share all of it.
    rates = {}
    for resource, amount in worth.items():
        asked = sum(requests.get(resource, 0) * count for _, count, requests in parts)
        rates[resource] = scale * amount / max(allocatable[resource], asked)
    idle = state.price.per_hour
    for part, count, requests in parts:
        cost = count * sum(rate * requests.get(resource, 0) for resource, rate in rates.items())
        idle -= cost
        yield part, count, cost
    yield (Use.IDLE, ""), 0, max(idle, 0.0)


def _claimed_gpus(snapshot: Snapshot, node: str, gpus: int) -> dict[str, float]:
    """By pod: how many of the node's GPUs its DRA claims hold. Pods that share a claim split it."""
    ids = snapshot.indexes.devices.on(node).ids
    users: dict[DeviceId, list[str]] = {one: [] for one in ids if is_gpu_driver(one[0])}
    for pod in snapshot.unsorted_pods_on(node):
        named = (one.claim for one in snapshot.shape_of(pod).resource_claims if one.claim)
        for name in {*named, *pod.generated_claims.values()}:
            claim = snapshot.records[ResourceClaim].get(f"{pod.namespace}/{name}")
            for device in claim.allocation.devices if claim and claim.allocation else ():
                users.get(device, []).append(pod.key)
    claimed: dict[str, float] = defaultdict(float)
    for pods in users.values():
        for key in pods:
            claimed[key] += gpus / len(users) / len(pods)
    return claimed
