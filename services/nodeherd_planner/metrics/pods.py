"""Pending pods, from a grow plan's verdicts."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import Metric

from nodeherd.model.plans import Plan
from nodeherd.model.pod_verdicts import PodOutcome, PodReason
from nodeherd.model.pods import Pod
from nodeherd.runtime.metrics import AUTOSCALER, gauge, gauges


def pod_metrics(made: Plan, pods: Mapping[str, Pod]) -> Iterator[Metric]:
    """The planner may be changing `pods` meanwhile, so it is only looked into by key."""
    reasons = Counter(verdict.reason for verdict in made.pods)
    yield gauges(
        "nodeherd_pending_pods",
        "Pods without a node, by the reason that `why` gives.",
        "reason",
        {reason.value: reasons[reason] for reason in PodReason},
    )
    refused = [
        (pod, verdict)
        for verdict in made.pods
        if (pod := pods.get(verdict.pod)) and pod.unschedulable is not None
    ]
    yield gauges(
        AUTOSCALER + "unschedulable_pods_count",
        "Pods that the scheduler found no node for.",
        "type",
        {"unschedulable": len(refused)},
    )
    now = time.time()
    served = (pod for pod, verdict in refused if verdict.outcome is not PodOutcome.IGNORED)
    yield gauge(
        "nodeherd_oldest_pending_pod_seconds",
        "The age of the oldest unschedulable pod that is not ignored.",
        max((now - pod.created_at for pod in served), default=0.0),
    )
