"""Asks Prometheus whether a Cluster Autoscaler is scaling up.

That program skips its scale-down pass while it adds nodes, so an old pass is the sign.
"""

import math

import msgspec
import urllib3

from nodeherd.model.cycling import OutsideAutoscaler
from nodeherd.model.policy.cycling import ObserverPolicy

QUERY = "cluster_autoscaler_last_activity{activity='scaleDown'}"
_TIMEOUT = 5.0
_LARGEST_REPLY = 2**20


class _Sample(msgspec.Struct):
    value: tuple[float, str]


class _Data(msgspec.Struct):
    result: list[_Sample]


class _Reply(msgspec.Struct):
    data: _Data


def ask_prometheus(policy: ObserverPolicy) -> OutsideAutoscaler:
    """One that cannot be reached, or knows of no autoscaler, holds nothing up."""
    try:
        with urllib3.request(
            "GET",
            f"{policy.prometheus_address}/api/v1/query",
            fields={"query": QUERY},
            timeout=_TIMEOUT,
            retries=False,
            preload_content=False,
        ) as response:
            body = response.read(_LARGEST_REPLY) if response.status == 200 else None
    except urllib3.exceptions.HTTPError:
        body = None
    return OutsideAutoscaler("" if body is None else judge(body, policy.prometheus_scrape_interval))


def judge(reply: bytes, longest_gap: float) -> str:
    """Why observers must wait, if they must."""
    try:
        samples = msgspec.json.decode(reply, type=_Reply).data.result
        ages = [sample.value[0] - float(sample.value[1]) for sample in samples]
    except ValueError:
        ages = [math.nan]
    if not all(map(math.isfinite, ages)):
        return f"Prometheus gave an unreadable value for {QUERY}"
    # Of several replicas only the leader works, so the latest pass counts.
    if ages and min(ages) > longest_gap:
        return "an outside autoscaler is scaling up, says Prometheus"
    return ""
