"""Follows evicted pods until they are back. If they are not, our simulation has missed something.

One workload that does not recover only keeps its own nodes. Several stop all removals.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from nodeherd.model.actions import SetConfig
from nodeherd.model.disrupt_memory import Evicted
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pauses import Pause, brake_entry
from nodeherd.model.pods import Owner, Pod
from nodeherd.model.records import Listed
from nodeherd.model.workloads import Controller
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.validation import Validation
from nodeherd_planner.decide.situation import Situation

# Allows for a controller's delay in making a successor, and for clocks that differ.
_LEEWAY = 30.0
_WORKLOADS_TO_PAUSE = 2
_RECOVER = "Mend that workload, so that its pods are Ready again."

_Workload = tuple[str, Owner]


@dataclass(frozen=True)
class Brake:
    followed: tuple[Evicted, ...] = ()
    pauses: Sequence[SetConfig] = ()
    # By node.
    unrecovered: dict[str, Keep] = field(default_factory=dict)
    deadlines: Sequence[float] = ()


def check_brake(situation: Situation, validation: Validation, unsafe: Keep | None) -> Brake:
    now, timeout = situation.now, situation.policy.disruption.evicted_pod_return_timeout
    before = situation.memory.disrupt.evicted
    if not timeout or not (before or any(validation.approved.values())):
        return Brake()
    pods_of: dict[_Workload, list[Pod]] = defaultdict(list)
    for pod in situation.snapshot.records[Pod].values():
        if pod.owner:
            pods_of[pod.namespace, pod.owner].append(pod)
    followed, overdue = [], {}
    for evicted in (*before, *_newly_approved(situation, validation, pods_of)):
        pods = sorted(pods_of[evicted.namespace, evicted.owner], key=lambda pod: pod.key)
        draining = evicted.node in validation.drains and any(p.uid in evicted.uids for p in pods)
        if unsafe or draining:
            followed.append(evicted)
        elif missing := _missing(situation, evicted, pods):
            gone_at = now if evicted.gone_at is None else evicted.gone_at
            followed.append(msgspec.structs.replace(evicted, gone_at=gone_at))
            if now >= gone_at + timeout:
                overdue[evicted.activity, evicted.namespace, evicted.owner] = (
                    f"{evicted.owner.kind} {evicted.namespace}/{evicted.owner.name} has not "
                    f"recovered {format_duration(timeout)} after its eviction from "
                    f"{evicted.node}: {missing}"
                )
    failed = Counter(activity for activity, _, _ in overdue)
    tripped = sorted(one for one, count in failed.items() if count >= _WORKLOADS_TO_PAUSE)
    entries: dict[str, str | None] = {}
    for activity in tripped:
        causes = [why for (during, _, _), why in overdue.items() if during is activity]
        pause = Pause(1, activity, reason="; ".join(causes[:2]), by="nodeherd", since=now)
        entries[brake_entry(activity)] = msgspec.json.encode(pause).decode()
    return Brake(
        # What tripped the brake is forgotten, so that a person's `resume` lasts.
        tuple(evicted for evicted in followed if evicted.activity not in tripped),
        [SetConfig(PAUSES_CONFIG, entries)] if entries else [],
        {
            pod.node: Keep(
                NodeReason.SPARED, why, f"{owner.kind} {namespace}/{owner.name}", remedy=_RECOVER
            )
            for (_, namespace, owner), why in overdue.items()
            for pod in pods_of[namespace, owner]
        },
        [evicted.gone_at + timeout for evicted in followed if evicted.gone_at is not None],
    )


def _newly_approved(
    situation: Situation, validation: Validation, pods_of: dict[_Workload, list[Pod]]
) -> Iterator[Evicted]:
    known = {uid for evicted in situation.memory.disrupt.evicted for uid in evicted.uids}
    for node, approved in validation.approved.items():
        uids: dict[_Workload, list[str]] = defaultdict(list)
        for pod in approved:
            serving = pod.ready and pod.deleted_at is None and pod.uid not in known
            # A Job's pod may finish instead of coming back.
            if serving and pod.owner and pod.owner.kind != "Job":
                uids[pod.namespace, pod.owner].append(pod.uid)
        activity = validation.drains[node].intent.activity
        for workload, evicted in uids.items():
            replicas = sum(pod.deleted_at is None for pod in pods_of[workload])
            yield Evicted(node, activity, *workload, tuple(evicted), replicas, situation.now)


def _missing(situation: Situation, evicted: Evicted, pods: Sequence[Pod]) -> str:
    records, kind = situation.snapshot.records, evicted.owner.kind
    controller = records[Controller].get(f"{kind}/{evicted.namespace}/{evicted.owner.name}")
    if controller is None and kind in records[Listed]:
        return ""
    living = [pod for pod in pods if pod.deleted_at is None]
    wanted = min(evicted.replicas, controller.replicas or 0) if controller else evicted.replicas
    # Pods of a later scale-up may be pending though the evicted ones are back.
    if sum(pod.ready for pod in living) >= wanted:
        return ""
    latest = (situation.now if evicted.gone_at is None else evicted.gone_at) + _LEEWAY
    for pod in living:
        if evicted.approved_at - _LEEWAY <= pod.created_at <= latest and not pod.ready:
            return f"pod {pod.key} is {'not Ready' if pod.node else 'still pending'}"
    return f"it has {len(living)} of {wanted} pods" if controller and len(living) < wanted else ""
