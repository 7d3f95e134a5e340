"""What each CapacityBuffer asks for now: a shape, and how many of it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from nodeherd.model.buffers import BUFFER_KIND, BufferSize, CapacityBuffer, PodTemplate
from nodeherd.model.deployments import Deployment
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import Records
from nodeherd.model.workloads import Controller

# Of all buffers together. A mistyped count must not fill the planner's memory.
MOST_REPLICAS = 5_000
# Their pods belong to ReplicaSets that are named after them.
_KINDS_WITH_REPLICA_SETS = ("Deployment", "Rollout")


class _Fault(Exception):
    pass


@dataclass(frozen=True)
class SpareRoom:
    buffer: CapacityBuffer
    # Both are None if it has a fault.
    shape: Shape | None = None
    size: BufferSize | None = None
    fault: str = ""
    applies: bool = False
    changes_at: float | None = None

    def stand_ins(self, hints: Mapping[str, str]) -> list[Pod]:
        """Only for planning. `hints` has the node on which each was last given room."""
        if not (self.applies and self.shape and self.size):
            return []
        owner = Owner(BUFFER_KIND, self.buffer.key.partition("/")[2])
        keys = (f"{self.buffer.key}[{number}]" for number in range(self.size.replicas))
        shape = self.shape.key
        return [Pod(key, "", shape, owner=owner, nominated_node=hints.get(key, "")) for key in keys]


def buffer_of(pod: Pod) -> str:
    """The key of the buffer that a stand-in is for. Empty for a real pod."""
    is_stand_in = pod.owner is not None and pod.owner.kind == BUFFER_KIND and not pod.uid
    return f"{pod.namespace}/{pod.owner.name}" if pod.owner and is_stand_in else ""


def resolve_buffers(records: Records, now: float, lead: float) -> list[SpareRoom]:
    """A window counts as open from `lead` seconds before it opens."""
    buffers = [buffer for _, buffer in sorted(records[CapacityBuffer].items())]
    pods_of, left = _pods_by_buffer(records, buffers), MOST_REPLICAS
    found = {one.key: _spare_room(records, one, pods_of[one.key], now, lead) for one in buffers}
    # The smallest first, so that it is the mistyped one which is left out.
    sizes = ((room.size.replicas, key) for key, room in found.items() if room.size and room.applies)
    for replicas, key in sorted(sizes):
        if (left := left - replicas) < 0:
            fault = f"all buffers together are limited to {MOST_REPLICAS:,} replicas"
            found[key] = SpareRoom(found[key].buffer, fault=fault, changes_at=found[key].changes_at)
    return list(found.values())


def _spare_room(
    records: Records, buffer: CapacityBuffer, pods: list[Pod], now: float, lead: float
) -> SpareRoom:
    try:
        shape, size = _resolve(records, buffer, pods)
    except _Fault as fault:
        return SpareRoom(buffer, fault=str(fault))
    applies, changes_at = True, None
    if window := buffer.window:
        changes_at, applies = window.next_change(now), window.is_open(now)
        if changes_at is not None and not applies:
            applies = now >= changes_at - lead
            changes_at -= 0 if applies else lead
    return SpareRoom(buffer, shape, size, "", applies, changes_at)


def _resolve(records: Records, buffer: CapacityBuffer, pods: list[Pod]) -> tuple[Shape, BufferSize]:
    if buffer.fault:
        raise _Fault(buffer.fault)
    namespace, counts, generation = buffer.key.partition("/")[0], [], 0
    if buffer.scalable:
        shape, replicas = _workload(records, namespace, buffer.scalable, pods)
        if buffer.percentage is not None:
            counts.append(math.ceil(replicas * buffer.percentage / 100))
    elif template := records[PodTemplate].get(f"{namespace}/{buffer.template}"):
        shape, generation = template.shape, template.generation
    else:
        raise _Fault(f"there is no PodTemplate {namespace}/{buffer.template}")
    counts += [] if buffer.replicas is None else [buffer.replicas]
    needs = shape.requests
    caps = [limit // needs[name] for name, limit in buffer.limits.items() if needs.get(name)]
    if not (counts or caps):
        raise _Fault("spec.limits: its pods request none of these resources")
    replicas = min([*([max(counts)] if counts else []), *caps])
    # A pod that is yet to be made has no volume yet.
    return replace(shape, claims=()).keyed(), BufferSize(replicas, buffer.template, generation)


def _workload(records: Records, namespace: str, ref: Owner, pods: list[Pod]) -> tuple[Shape, int]:
    """Its newest pod tells the shape best, since it has what webhooks add to the template."""
    key = f"{namespace}/{ref.name}"
    deployment = records[Deployment].get(key) if ref.kind == "Deployment" else None
    newest = max(pods, key=lambda pod: (pod.created_at, pod.key), default=None)
    template = deployment.shape if deployment else None
    shape = records[Shape][newest.shape] if newest else template
    if shape is None:
        raise _Fault(f"{ref.kind} {key} does not exist, or has no pod")
    owner = deployment or records[Controller].get(f"{ref.kind}/{key}")
    return shape, len(pods) if owner is None or owner.replicas is None else owner.replicas


def _pods_by_buffer(records: Records, buffers: Iterable[CapacityBuffer]) -> dict[str, list[Pod]]:
    asking, found = defaultdict(list), defaultdict(list)
    for buffer in buffers:
        if buffer.scalable:
            asking[buffer.scalable.name].append((buffer.key, buffer.scalable))
    by_owner: dict[Owner | None, list[str]] = {None: []}
    for pod in records[Pod].values() if asking else ():
        if (owner := pod.owner) and owner not in by_owner:
            named = (*asking.get(owner.name, ()), *asking.get(owner.name.rpartition("-")[0], ()))
            by_owner[owner] = [key for key, ref in named if _is_part_of(owner, ref)]
        for key in by_owner[owner]:
            if pod.deleted_at is None and key.startswith(f"{pod.namespace}/"):
                found[key].append(pod)
    return found


def _is_part_of(owner: Owner, workload: Owner) -> bool:
    through_replica_set = owner.kind == "ReplicaSet" and workload.kind in _KINDS_WITH_REPLICA_SETS
    return owner == workload or through_replica_set
