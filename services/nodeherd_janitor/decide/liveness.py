"""Which workers are dead. It takes evidence: a worker that might be alive is kept."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, StrEnum, auto

from nodeherd.model.base import Value
from nodeherd.model.hosts import Host
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Moment, Run, Worker


class NodeState(Enum):
    READY = auto()
    LOST = auto()
    GONE = auto()


class Life(StrEnum):
    CONTAINER_ENDED = "ContainerEnded"
    POD_GONE = "PodGone"
    POD_MISSING = "PodMissing"
    HEARTBEAT_EXPIRED = "HeartbeatExpired"
    BEATING = "Beating"
    POD_PRESENT = "PodPresent"
    POD_TERMINATING = "PodTerminating"
    NODE_LOST = "NodeLost"
    PROTECTED = "Protected"


_DEAD = (Life.CONTAINER_ENDED, Life.POD_GONE, Life.POD_MISSING, Life.HEARTBEAT_EXPIRED)


class WorkerVerdict(Value, frozen=True):
    worker: Worker
    reason: Life

    @property
    def dead(self) -> bool:
        return self.reason in _DEAD

    @property
    def stranded(self) -> Run | None:
        """Its job, if nobody is running it."""
        record, started = self.worker.in_flight, self.worker.started
        if record is None or self.reason is Life.PROTECTED:
            return None
        # A container that restarts with the same pid inherits its predecessor's record.
        inherited = started is not None and record.run_at.latest < started.earliest
        return record if self.dead or inherited else None


class Pods:
    """Pods by hostname."""

    def __init__(self, pods: Iterable[Host] = ()) -> None:
        self._by_hostname: dict[str, list[Host]] = defaultdict(list)
        self.uids: set[str] = set()
        for pod in pods:
            self.uids.add(pod.uid)
            for hostname in pod.hostnames:
                self._by_hostname[hostname].append(pod)

    def named(self, hostname: str) -> list[Host]:
        """Several pods can share a hostname."""
        # The cluster's domain is not in the pod.
        without_domain = re.sub(r"(?<=\.svc)\..*", "", hostname)
        return self._by_hostname.get(hostname) or self._by_hostname.get(without_domain, [])

    def unfinished(self, hostname: str) -> list[Host]:
        return [pod for pod in self.named(hostname) if not pod.finished]


class Cluster(Value, frozen=True):
    listed: Pods
    # Pods that are no longer listed, as the watcher saw them when a container ended.
    remembered: Pods = Pods()
    # Only those of `silent_pods`, and of those only the ones that we may read.
    nodes: Mapping[str, NodeState] = {}
    # See `beating_hosts`.
    heard_from: frozenset[str] = frozenset()


def silent_pods(workers: Iterable[Worker], pods: Pods, expired_by: float) -> list[Host]:
    """The pods that are still there, though one of their workers has stopped beating."""
    return [
        pod
        for worker in workers
        if worker.heartbeat and worker.heartbeat.latest < expired_by
        for pod in pods.unfinished(worker.id.host)
    ]


def beating_hosts(workers: Iterable[Worker], policy: SweepPolicy, clock: float) -> frozenset[str]:
    """Hostnames from which a worker has beaten well after any expired heartbeat.

    The workers of a pod that is cut off expire up to a beat apart, so a fresh one is not enough.
    """
    lately = clock - policy.heartbeat_expiry / 2
    return frozenset(
        worker.id.host
        for worker in workers
        if worker.heartbeat and worker.heartbeat.latest >= lately
    )


def judge(worker: Worker, cluster: Cluster, policy: SweepPolicy, clock: float) -> WorkerVerdict:
    return WorkerVerdict(worker, _reason(worker, cluster, policy, clock))


def misconfiguration(verdicts: Sequence[WorkerVerdict], pods: Pods, policy: SweepPolicy) -> str:
    """Why the pod list cannot be the right one. Empty if it may be."""
    unproven = sum(verdict.reason is Life.POD_MISSING for verdict in verdicts)
    suspects = len(verdicts) if unproven and not pods.uids else unproven
    if suspects <= policy.max_unproven_share * len(verdicts):
        return ""
    return (
        f"{unproven} of {len(verdicts)} workers match none of the {len(pods.uids)} pods listed, "
        "and have no heartbeat or ended pod to show that they are dead. The namespace or selector "
        "is probably wrong: check --pod-namespace and --pod-selector. If they are right, sweep "
        "once with --max-unproven-share 1"
    )


def _reason(worker: Worker, cluster: Cluster, policy: SweepPolicy, clock: float) -> Life:
    if any(queue in policy.protected_queue for queue in worker.id.queues):
        return Life.PROTECTED
    listed = cluster.listed.named(worker.id.host)
    if _ended(worker, listed + cluster.remembered.named(worker.id.host)):
        return Life.CONTAINER_ENDED
    if worker.heartbeat and clock - worker.heartbeat.latest <= policy.heartbeat_expiry:
        return Life.BEATING
    if present := [pod for pod in listed if not pod.finished]:
        excuses = (_excuse(worker, pod, cluster) for pod in present)
        return next(filter(None, excuses), Life.HEARTBEAT_EXPIRED)
    if any(not pod.host_network for pod in listed):
        return Life.CONTAINER_ENDED
    return Life.POD_GONE if worker.heartbeat else Life.POD_MISSING


def _ended(worker: Worker, pods: Sequence[Host]) -> bool:
    """Whether a container ended after the worker's last sign, and no other could hold it."""
    # On the node's network, a hostname does not say which pod a worker is in, or that it is in one.
    ends = [pod.ended_at for pod in pods if pod.ended_at is not None and not pod.host_network]
    last_sign = worker.last_sign
    if not ends or last_sign is None or last_sign.earliest > max(ends):
        return False
    return not any(_could_hold(pod, worker.started or last_sign, max(ends)) for pod in pods)


def _could_hold(pod: Host, started: Moment, end: float) -> bool:
    if pod.finished:
        return False
    if pod.ended_at is None and pod.created_at >= end:
        # It took over the name, as a StatefulSet's pod does.
        return started.latest >= pod.created_at
    return any(
        container.ended_at is None
        or (container.running_since is not None and started.latest >= container.running_since)
        for container in pod.containers
    )


def _excuse(worker: Worker, pod: Host, cluster: Cluster) -> Life | None:
    """Why a worker without a fresh heartbeat may still be alive in this pod."""
    node = cluster.nodes.get(pod.node)
    if worker.heartbeat and node is NodeState.GONE:
        return None
    if pod.terminating:
        return Life.POD_TERMINATING
    if node is NodeState.LOST:
        return Life.NODE_LOST
    running = pod.phase == "Running" and node is NodeState.READY
    expired = worker.heartbeat and (running or _neighbour_beats(worker, pod, cluster))
    return None if expired else Life.POD_PRESENT


def _neighbour_beats(worker: Worker, pod: Host, cluster: Cluster) -> bool:
    """That shows the pod to run and to reach Redis, also to a janitor that may not get nodes."""
    host = worker.id.host
    only_this_pod = not pod.host_network and len(cluster.listed.unfinished(host)) == 1
    return only_this_pod and host in cluster.heard_from
