"""Stops removals when evicted pods do not come back: the simulation is then missing something."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from nodeherd.model.actions import SetConfig
from nodeherd.model.disrupt_memory import Evicted
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pauses import Activity, Pause
from nodeherd.model.pods import Owner, Pod
from nodeherd.model.records import Listed
from nodeherd.model.workloads import Controller
from nodeherd_planner.decide.situation import Situation

# Allows for a controller's delay in making a successor, and for clocks that differ.
_LEEWAY = 30.0

_Workload = tuple[str, Owner]


class Brake:
    """Follows each workload from the approval of its pods until they are back."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._timeout = situation.policy.disruption.evicted_pod_return_timeout
        self._pods: dict[str, list[Pod]] | None = None
        self.followed = list(situation.memory.disrupt.evicted) if self._timeout else []

    def follow(self, node: str, activity: Activity, approved: Iterable[Pod]) -> None:
        if not self._timeout:
            return
        known = {uid for evicted in self.followed for uid in evicted.uids}
        fresh: dict[_Workload, list[str]] = defaultdict(list)
        for pod in approved:
            serving = pod.ready and pod.deleted_at is None and pod.uid not in known
            # A Job's pod may finish instead of coming back.
            if serving and pod.owner and pod.owner.kind != "Job":
                fresh[pod.namespace, pod.owner].append(pod.uid)
        for (namespace, owner), uids in fresh.items():
            replicas = sum(pod.deleted_at is None for pod in self._pods_of(namespace, owner))
            self.followed.append(
                Evicted(
                    node, activity, namespace, owner, tuple(uids), replicas, self._situation.now
                )
            )

    def check(self, draining: Iterable[str]) -> list[SetConfig]:
        """Stops following what has come back, and returns the pause for what is overdue."""
        nodes, now = set(draining), self._situation.now
        followed, pauses = [], {}
        for evicted in self.followed:
            pods = self._pods_of(evicted.namespace, evicted.owner)
            old = [pod for pod in pods if pod.uid in evicted.uids]
            if old and evicted.node in nodes:
                followed.append(evicted)
            elif missing := self._missing(evicted, pods):
                gone_at = now if evicted.gone_at is None else evicted.gone_at
                followed.append(msgspec.structs.replace(evicted, gone_at=gone_at))
                if now >= gone_at + self._timeout:
                    pauses[evicted.activity] = self._pause(evicted, missing)
        # What tripped the brake is forgotten, so that a person's `resume` holds.
        self.followed = [evicted for evicted in followed if evicted.activity not in pauses]
        entries: dict[str, str | None] = {f"brake-{key}": text for key, text in pauses.items()}
        return [SetConfig(PAUSES_CONFIG, entries)] if entries else []

    def deadlines(self) -> list[float]:
        return [e.gone_at + self._timeout for e in self.followed if e.gone_at is not None]

    def _missing(self, evicted: Evicted, pods: Sequence[Pod]) -> str:
        records, now = self._situation.snapshot.records, self._situation.now
        kind = evicted.owner.kind
        controller = records[Controller].get(f"{kind}/{evicted.namespace}/{evicted.owner.name}")
        if controller is None and kind in records[Listed]:
            return ""
        living = [pod for pod in pods if pod.deleted_at is None]
        latest = (now if evicted.gone_at is None else evicted.gone_at) + _LEEWAY
        for pod in living:
            successor = evicted.approved_at - _LEEWAY <= pod.created_at <= latest
            if successor and not pod.ready:
                return f"pod {pod.key} is {'not Ready' if pod.node else 'still pending'}"
        wanted = min(evicted.replicas, controller.replicas or 0) if controller else 0
        return f"it has {len(living)} of {wanted} pods" if len(living) < wanted else ""

    def _pause(self, evicted: Evicted, missing: str) -> str:
        workload = f"{evicted.owner.kind} {evicted.namespace}/{evicted.owner.name}"
        reason = (
            f"{workload} has not recovered {format_duration(self._timeout)} after "
            f"its eviction from {evicted.node}: {missing}"
        )
        pause = Pause(1, evicted.activity, reason=reason, by="nodeherd", since=self._situation.now)
        return msgspec.json.encode(pause).decode()

    def _pods_of(self, namespace: str, owner: Owner) -> list[Pod]:
        if self._pods is None:
            self._pods = defaultdict(list)
            for pod in self._situation.snapshot.records[Pod].values():
                if pod.owner:
                    self._pods[pod.owner.name].append(pod)
        found = (p for p in self._pods[owner.name] if p.owner == owner and p.namespace == namespace)
        return sorted(found, key=lambda pod: pod.key)
