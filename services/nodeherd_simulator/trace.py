"""A workload over time, whichever kind of file it came from. Times count from its start."""

import math
from dataclasses import dataclass, field

from nodeherd.kube.pod_budgets import BudgetSpec
from nodeherd.model.base import Value
from nodeherd.model.keys import DELETION_COSTS
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Record

# A little over three years. A larger time is most likely a timestamp.
LATEST_TIME = 100_000_000


class TracePod(Value, frozen=True):
    name: str
    # What its controller makes pods from. Service pods with equal templates share a ReplicaSet.
    template: Pod
    shape: Shape
    start: float = 0.0
    end: float = math.inf
    # A job runs for `end - start` once it is placed. A service exists from `start` to `end`.
    is_job: bool = False
    # In a recording, the node that it first ran on.
    ran_on: str = ""


class RecordedNode(Value, frozen=True):
    node: Node
    start: float
    end: float = math.inf


@dataclass
class Trace:
    pods: list[TracePod]
    # When it began, in seconds since the Unix epoch. The windows of disruption budgets read this.
    began_at: float
    length: float
    # These last throughout. `budgets` has the spec of each PodDisruptionBudget among them.
    objects: list[Record] = field(default_factory=list)
    budgets: dict[str, BudgetSpec] = field(default_factory=dict)
    # None unless it is a recording.
    nodes: list[RecordedNode] | None = None
    warnings: list[str] = field(default_factory=list)


def template_of(pod: Pod) -> Pod:
    """Without what sets it apart from its siblings. A trace's pods stop at once when told to."""
    return Pod(
        f"{pod.namespace}/{pod.owner.name if pod.owner else pod.name}",
        "",
        pod.shape,
        owner=pod.owner,
        grace_period=0,
        local_volumes=pod.local_volumes,
        annotations={k: text for k, text in pod.annotations.items() if k not in DELETION_COSTS},
    )
