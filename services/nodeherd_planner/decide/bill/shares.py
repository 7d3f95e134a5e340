"""Splits the bill into parts that add up to it.

A node's price is divided among its CPU, memory and GPUs in the proportion of their usual prices.
Of each, a pod pays for the share that it requests. What no pod requests is idle.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd_planner.decide.fleet import Fleet, GroupState
from nodeherd_planner.decide.fleet.prices import usual_prices
from nodeherd_planner.decide.snapshot import Snapshot

_TEMPLATE_HASH = "pod-template-hash"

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


def workload_of(pod: Pod, shape: Shape) -> str:
    """Such as `Deployment shop/web`. The pod itself, if it has no owner."""
    if pod.owner is None:
        return f"Pod {pod.key}"
    kind, name = pod.owner.kind, pod.owner.name
    # A Deployment names each of its ReplicaSets after itself and this label.
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{shape.labels.get(_TEMPLATE_HASH)}"):
        kind, name = "Deployment", name.removesuffix(suffix)
    return f"{kind} {shape.namespace}/{name}"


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
    shapes = snapshot.records[Shape]
    alike: Counter[tuple[Use, str, str]] = Counter()
    for pod in snapshot.unsorted_pods_on(name):
        if pod.daemon or pod.static:
            alike[Use.DAEMON_SETS, "", pod.shape] += 1
        else:
            alike[Use.WORKLOADS, naming(pod, shapes[pod.shape]), pod.shape] += 1
    allocatable = snapshot.records[Node][name].allocatable
    worth = usual_prices(allocatable)
    scale = state.price.per_hour / (sum(worth.values()) or 1)
    # By resource: the price of one unit. On an overcommitted node, the pods share all of it.
    rates = {}
    for resource, amount in worth.items():
        asked = sum(shapes[key].requests.get(resource, 0) * n for (_, _, key), n in alike.items())
        rates[resource] = scale * amount / max(allocatable[resource], asked)
    idle = state.price.per_hour
    for (use, owner, key), count in sorted(alike.items()):
        requests = shapes[key].requests
        cost = count * sum(rate * requests.get(resource, 0) for resource, rate in rates.items())
        idle -= cost
        yield (use, owner), count, cost
    yield (Use.IDLE, ""), 0, max(idle, 0.0)
