"""Measures a race from outside, in the same way for every contender."""

import math
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from nodeherd.model.errors import Unavailable
from nodeherd_lab.workloads import PODS

_WATCH_SECONDS = 24 * 3600


@contextmanager
def watching(api, path, handle):
    """Calls `handle(object, is_deleted)` from a thread, for each change during the block.

    Yields a function that fails if changes are being missed.
    """
    version = api.get(path, {"limit": "1"})["metadata"]["resourceVersion"]
    query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": str(_WATCH_SECONDS)}
    over = threading.Event()

    def follow():
        # In a burst the API server drops a watcher that lags, which then goes on where it was.
        while not over.is_set():
            try:
                for line in api.lines(path, query, _WATCH_SECONDS):
                    event = msgspec.json.decode(line)
                    if over.is_set() or event["type"] == "ERROR":
                        return
                    handle(event["object"], event["type"] == "DELETED")
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
            except (Unavailable, msgspec.DecodeError):
                over.wait(0.1)

    # It is not waited for: its read ends only with the next event, or with the API server.
    thread = threading.Thread(target=follow, daemon=True)
    thread.start()

    def check():
        assert thread.is_alive(), f"the watch of {path} ended early"

    try:
        yield check
        check()
    finally:
        over.set()


def conditions_of(document):
    """The reason of each condition that is true."""
    conditions = document.get("status", {}).get("conditions", ())
    return {one["type"]: one.get("reason") for one in conditions if one["status"] == "True"}


@dataclass
class _Pod:
    created_at: float
    # When it first ran, or was deleted without having run.
    waited_until: float = math.inf
    evicted_at: float = math.inf


class Meter:
    """DaemonSets' pods are left out, since only some contenders evict them."""

    def __init__(self, lab, groups):
        self._lab = lab
        self._prices = {group.key: group.price.per_hour for group in groups}
        self._pods = {}
        self._pod_changed_at = time.time()

    def observe(self, pod, is_deleted):
        if any(one["kind"] == "DaemonSet" for one in pod["metadata"].get("ownerReferences", ())):
            return
        now = time.time()
        known = self._pods.get(uid := pod["metadata"]["uid"])
        if known is None or is_deleted:
            self._pod_changed_at = now
        known = self._pods.setdefault(uid, _Pod(now))
        if known.waited_until > now and (is_deleted or pod["status"]["phase"] != "Pending"):
            known.waited_until = self._pod_changed_at = now
        if conditions_of(pod).get("DisruptionTarget") == "EvictionByEvictionAPI":
            known.evicted_at = min(known.evicted_at, now)

    def cost_per_hour(self):
        return sum(self._prices[machine.group] for machine in self._lab.cloud.machines())

    def bill(self, since, hour):
        """Dollars and node-hours, if an hour lasts `hour` seconds."""
        hours = {
            machine: _overlap(machine.launched_at, machine.terminated_at, since) / hour
            for machine in self._lab.datacenter.machines(terminated=True)
        }
        dollars = sum(self._prices[machine.group] * spent for machine, spent in hours.items())
        return dollars, sum(hours.values())

    def evictions(self, since):
        return sum(since <= pod.evicted_at < math.inf for pod in list(self._pods.values()))

    def pending_seconds(self, since):
        pods = list(self._pods.values())
        return sum(_overlap(pod.created_at, pod.waited_until, since) for pod in pods)

    def last_change(self):
        """When a pod last came, started or went, or a machine was launched, ready or ended."""
        machines = self._lab.datacenter.machines(terminated=True)
        instants = [at for one in machines for at in (one.launched_at, one.terminated_at)]
        instants += [one.ready_at for one in machines if one.ready_at < one.terminated_at]
        return max(at for at in (self._pod_changed_at, *instants) if at < math.inf)

    def describe(self, since, hour):
        """The cells "Measured" and "Beside it" for a stretch of time."""
        dollars, node_hours = self.bill(since, hour)
        return {
            "measured": f"${dollars:,.2f} in {node_hours:,.0f} node-hours",
            "beside": f"{self.evictions(since)} evictions; "
            f"pods waited {self.pending_seconds(since) / hour:.1f} pod-hours",
        }


def _overlap(start, end, since):
    return max(min(end, time.time()) - max(start, since), 0)


@contextmanager
def metering(lab, groups):
    meter = Meter(lab, groups)
    with watching(lab.api, PODS, meter.observe) as meter.check:
        yield meter
