"""What nodeherd is doing when a fault hits, and the moments of it at which one can."""

import threading
import time
from contextlib import contextmanager, suppress
from enum import StrEnum
from types import MappingProxyType

import redis

from nodeherd.kube.cycling.kinds import REQUESTS
from nodeherd.model.errors import Conflict
from nodeherd_lab.workloads import PODS, pod_template, ready_pods, scale
from tests.faults import promises
from tests.faults.cluster_watch import app_of
from tests.faults.rig import (
    DEAR,
    GROUP,
    MOST_GIB,
    MOST_RETIRING,
    MOST_UNAVAILABLE,
    PATIENCE,
    THRIFTY,
)
from tests.support.cycling import create_request, requests_of, status_of
from tests.support.resque import add_worker, failure, job, queued
from tests.support.waiting import wait_for, wait_until_none

PEAK = 3


class Moment(StrEnum):
    RESIZE = "resize"
    BOOT = "boot"
    TAINT = "taint"
    DRAIN = "drain"
    TERMINATE = "terminate"
    REQUEUE = "requeue"


CALLS = {
    Moment.RESIZE: "SetDesiredCapacity",
    Moment.TERMINATE: "TerminateInstanceInAutoScalingGroup",
}


@contextmanager
def call_held(aws, operation, begin):
    """Runs `begin`, and then the block while the next such call waits at the cloud's door."""
    arrived, released = threading.Event(), threading.Event()

    def hold(_call):
        if not arrived.is_set():
            arrived.set()
            released.wait()

    aws.faults.before(operation, hold)
    try:
        begin()
        assert arrived.wait(PATIENCE), f"nobody called {operation}"
        yield
    finally:
        released.set()


class Activity:
    name = ""
    moments = ()
    # What the services need for it, and the group that it buys in.
    flags = MappingProxyType({})
    group = GROUP
    # How many machines it needs to launch, and by how many it may exceed the peak.
    purchases = 0
    surge = 0
    # The app whose pods it evicts.
    evicts = None

    def __init__(self, rig):
        self.rig = rig
        self.replicas = {}
        # What a person did meanwhile is not held against nodeherd.
        self.added_by_hand = self.taken_by_hand = 0

    def prepare(self):
        """Brings the cluster to rest where the activity starts."""
        raise NotImplementedError

    def begin(self):
        raise NotImplementedError

    def is_under_way(self):
        """Once a moment has come. Asks neither the API server nor our Redis, which may be down."""
        raise NotImplementedError

    @contextmanager
    def at(self, moment):
        """Begins, and runs the block at that moment."""
        self.rig.watch.forget_the_past()
        self.began_at = time.time()
        self.old = self.rig.aws.machines(self.group)
        with self._reaching(moment):
            yield

    @contextmanager
    def _reaching(self, moment):
        if moment in CALLS:
            with call_held(self.rig.aws, CALLS[moment], self.begin):
                yield
        else:
            self.begin()
            signs = {
                Moment.BOOT: self.new_machines,
                Moment.TAINT: lambda: self.rig.watch.retiring[-1],
                Moment.DRAIN: self._is_evicting,
            }
            wait_for(signs[moment], f"the {moment}", PATIENCE)
            yield

    def wait_until_over(self):
        def complaints():
            assert not (breaches := list(self.breaches())), breaches
            return self.unsettled()

        wait_until_none(complaints, PATIENCE)

    def breaches(self):
        """What no waiting can mend."""
        aws, watch, since = self.rig.aws, self.rig.watch, self.began_at
        machines = aws.datacenter.machines(terminated=True)
        ours = [machine for machine in machines if machine.group == GROUP]
        by_hand = self.added_by_hand + self.taken_by_hand
        # Since the rig started, so that harm between two activities shows too.
        yield from promises.pods_killed(set(aws.terminations) - set(self.rig.ended_by_hand))
        if self.evicts:
            floor = PEAK - MOST_UNAVAILABLE - self.taken_by_hand
            yield from promises.pod_budgets_passed(watch.serving, {self.evicts: floor})
        yield from promises.pod_budgets_passed(watch.serving, {"huge": 1})
        yield from promises.node_budget_passed(watch.retiring, MOST_RETIRING)
        yield from promises.size_limit_passed(ours, since, 1, PEAK + self.surge + by_hand, "nodes")
        yield from promises.size_limit_passed(machines, since, 0, MOST_GIB, "GiB", _gib)
        yield from promises.bought_twice(machines, since, self.purchases + by_hand)

    def unsettled(self):
        """What must come right with no one's help."""
        return self._cluster_unsettled()

    def _cluster_unsettled(self):
        aws, api = self.rig.aws, self.rig.api
        size, nodes = len(aws.machines(GROUP)), max(self.replicas["big"], 1)
        if not size == aws.desired(GROUP) == nodes:
            yield f"the group has {size} of {aws.desired(GROUP)} machines, and needs {nodes}"
            return
        yield from promises.unfinished(api, self.replicas | {"huge": 1})
        yield from promises.leaks(aws, api)

    def new_machines(self):
        return [one for one in self.rig.aws.machines(self.group) if one not in self.old]

    def scale(self, **replicas):
        for app, count in replicas.items():
            scale(self.rig.api, app, count)
        self.replicas |= replicas

    def rest_at(self, big, small):
        """The small pods come last, so that none takes a big one's room."""
        self.scale(small=0)
        wait_until_none(lambda: promises.unfinished(self.rig.api, {"small": 0}), PATIENCE)
        for replicas in ({"big": big}, {"small": small}):
            self.scale(**replicas)
            wait_until_none(self._cluster_unsettled, PATIENCE)

    def _is_evicting(self):
        return any(
            app_of(pod) == self.evicts and "deletionTimestamp" in pod["metadata"]
            for pod in self.rig.watch.pods()
        )


def _gib(machine):
    return machine.hardware.node.capacity["memory"] / 2**30


class ScaleUp(Activity):
    """From one node to three."""

    name = "scale-up"
    moments = (Moment.RESIZE, Moment.BOOT)
    purchases = PEAK - 1

    def prepare(self):
        self.rest_at(big=1, small=0)

    def begin(self):
        self.scale(big=PEAK)

    def is_under_way(self):
        return sum(bool(machine.pods) for machine in self.new_machines()) < self.purchases


class ScaleDown(Activity):
    """From three nodes to one, by two drains."""

    name = "scale-down"
    moments = (Moment.DRAIN, Moment.TERMINATE)
    evicts = "small"

    def prepare(self):
        self.rest_at(big=PEAK, small=PEAK)

    def begin(self):
        self.scale(big=0)

    def is_under_way(self):
        return len(self.rig.aws.machines(GROUP)) > 1


class Cycle(Activity):
    """Two of three nodes. The request allows both at once, and the disruption budget one."""

    name = "cycle"
    moments = (Moment.RESIZE, Moment.DRAIN, Moment.TERMINATE)
    purchases = surge = 2
    evicts = "big"

    def prepare(self):
        self.rest_at(big=PEAK, small=0)
        self.rig.api.request("DELETE", REQUESTS.path_in("kube-system"))
        wait_for(lambda: not requests_of(self.rig.api), "earlier requests to go")

    def begin(self):
        self.cycled = self.old[: self.purchases]
        self.request = f"after-{self.old[-1].name}"
        names = [machine.name for machine in self.cycled]
        create_request(self.rig.api, self.request, concurrency=self.surge, nodeNames=names)

    def is_under_way(self):
        return bool(set(self.cycled) & set(self.rig.aws.machines(GROUP)))

    def wait_until_over(self):
        super().wait_until_over()
        status = status_of(self.rig.api, self.request)
        if not self.taken_by_hand:
            assert (status["phase"], self.is_under_way()) == ("Successful", False), status


class Replacement(Activity):
    """A cheaper group is allowed to grow, and its node replaces a dear one."""

    name = "replacement"
    flags = MappingProxyType({"replace_with_cheaper": True})
    group = THRIFTY
    purchases = 1
    evicts = "batch"

    def prepare(self):
        self.rest_at(big=1, small=0)
        self.scale(batch=0)
        wait_until_none(lambda: self._differs_from({DEAR: 0, THRIFTY: 0}), PATIENCE)
        self._allow(0)
        self.scale(batch=PEAK)
        wait_until_none(lambda: self._differs_from({DEAR: 1, THRIFTY: 0}), PATIENCE)

    def begin(self):
        # One more than it needs, so that a second purchase would show.
        self._allow(2)

    def is_under_way(self):
        return bool(self.rig.aws.machines(DEAR))

    def unsettled(self):
        return self._differs_from({DEAR: 0, THRIFTY: 1})

    def _differs_from(self, sizes):
        aws = self.rig.aws
        for name, size in sizes.items():
            if not len(aws.machines(name)) == aws.desired(name) == size:
                yield f"{name} has {len(aws.machines(name))} of {aws.desired(name)}, not {size}"
        yield from self._cluster_unsettled()

    def _allow(self, most):
        limit = {"AutoScalingGroupName": THRIFTY, "MaxSize": most}
        self.rig.aws.call("autoscaling", "UpdateAutoScalingGroup", limit)


class Sweep(Activity):
    """Dead workers and dirty exits, and a busy worker whose pod is ending, beside a live one."""

    name = "sweep"
    moments = (Moment.REQUEUE,)
    _OF_EACH_KIND = 10

    def prepare(self):
        api = self.rig.api
        self.replicas = {app: len(ready_pods(api, app)) for app in ("big", "small")}
        with self._resque() as resque:
            resque.flushdb()
        self._dying = f"dying-{time.time_ns()}"
        slow = {"lab.nodeherd/stop-after": "1s"}
        (home,) = self.rig.aws.machines("huge")
        for name in ("alive", self._dying):
            pod = pod_template("worker", annotations=slow, nodeName=home.name)
            pod["metadata"]["name"] = name
            # The live worker stays from one sweep to the next.
            with suppress(Conflict):
                api.request("POST", PODS, pod)
        wait_for(lambda: len(ready_pods(api, "worker")) == 2, "the workers' pods")

    def begin(self):
        numbers = range(self._OF_EACH_KIND)
        in_flight, failed = ([job(kind, n) for n in numbers] for kind in ("in flight", "failed"))
        self.stranded = [*in_flight, *failed, job("dying")]
        with self._resque() as resque, resque.pipeline() as together:
            for number, payload in enumerate(in_flight):
                add_worker(together, f"gone-{number}", payload, silent=400)
            together.rpush("resque:failed", *map(failure, failed))
            together.rpush("resque:failed", failure(job("faulty"), exception="RuntimeError"))
            add_worker(together, self._dying, job("dying"), silent=2)
            # With no heartbeat, only the list of pods speaks for it.
            add_worker(together, "alive", job("alive"), silent=None)
            together.execute()

    @contextmanager
    def _reaching(self, _moment):
        """Redis itself pauses all writes, in the instant that the first job is back."""
        queue = "resque:queue:default"
        with self._resque() as resque, self._resque() as other:
            trap = resque.connection_pool.get_connection()
            first_job = ("BLMOVE", queue, queue, "RIGHT", "RIGHT", PATIENCE)
            pause = ("CLIENT", "PAUSE", 1000 * PATIENCE, "WRITE")
            trap.send_packed_command(trap.pack_commands([first_job, pause]))
            self.begin()
            try:
                assert trap.read_response(), "no job was requeued"
                trap.read_response()
                self._requeued_at_the_moment = len(queued(other))
                self.rig.api.request("DELETE", f"{PODS}/{self._dying}")
                yield
            finally:
                # The fault may have killed this Redis.
                with suppress(redis.ConnectionError):
                    other.client_unpause()

    def is_under_way(self):
        return 0 < self._requeued_at_the_moment < 2 * self._OF_EACH_KIND

    def breaches(self):
        yield from super().breaches()
        with self._resque() as resque:
            yield from promises.requeued_too_often(resque, self.stranded)

    def unsettled(self):
        with self._resque() as resque:
            yield from promises.still_stranded(resque, self.stranded)
        yield from super().unsettled()

    def _resque(self):
        return redis.Redis.from_url(self.rig.resque_url, socket_timeout=2 * PATIENCE)


# In an order in which each leaves the cluster about where the next starts.
ACTIVITIES = (ScaleUp, Cycle, ScaleDown, Sweep)
