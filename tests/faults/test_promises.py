"""Each check passes while its promise holds, and fails once someone breaks it."""

from contextlib import ExitStack

import pytest
import redis

from nodeherd.kube.cycling.kinds import request_path
from nodeherd.model.cycling import FINALIZER, TERMINATE_LABEL
from nodeherd.model.keys import RETIREMENT_MARK, RETIRING_TAINT
from nodeherd_lab.aws import SimulatedAws
from nodeherd_lab.workloads import PODS, pod_template
from tests.faults import promises
from tests.faults.activities import Cycle, Moment
from tests.faults.cluster_watch import NODES, ClusterWatch
from tests.faults.rig import PATIENCE
from tests.support.clouds import Clock
from tests.support.cycling import create_request
from tests.support.records import group
from tests.support.resque import add_worker, failure, job
from tests.support.waiting import wait_for

NODE = "faults-1"
TAINTED = {"spec": {"taints": [{"key": RETIRING_TAINT, "effect": "NoSchedule"}]}}


@pytest.fixture
def aws():
    return SimulatedAws([group("faults", target_size=1)], Clock())


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def api(control_plane, undo):
    """With the Node of the cloud's one machine."""
    control_plane.api.request("POST", NODES, {"metadata": {"name": NODE}})
    undo.callback(control_plane.api.request, "DELETE", f"{NODES}/{NODE}")
    return control_plane.api


def call(aws, operation, **params):
    aws.datacenter.clock.now += 10
    aws.call("autoscaling", operation, {"AutoScalingGroupName": "faults", **params})


def resize(aws, *sizes):
    for size in sizes:
        call(aws, "SetDesiredCapacity", DesiredCapacity=size)


def report_pod(api, name, ready):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    api.patch(f"{PODS}/{name}/status", {"status": status})


def run_pod(api, undo, name):
    metadata = {"name": name, "labels": {"app": "web"}}
    api.request("POST", PODS, pod_template("web", nodeName=NODE) | {"metadata": metadata})
    undo.callback(api.request, "DELETE", f"{PODS}/{name}", {"gracePeriodSeconds": 0})
    report_pod(api, name, ready=True)


def test_a_machine_that_ends_under_a_pod(aws):
    resize(aws, 0, 1)
    assert not list(promises.pods_killed(aws.terminations))
    aws.machines()[0].pods.add("default/web")
    resize(aws, 0)
    assert list(promises.pods_killed(aws.terminations)) == [
        "faults-2 was terminated under default/web"
    ]


@pytest.mark.parametrize(("sizes", "passed"), [((2, 1), 0), ((3, 1), 1), ((0, 1), 1)])
def test_a_size_limit_that_is_passed_for_a_while(aws, sizes, passed):
    since = aws.datacenter.clock()
    resize(aws, *sizes)
    machines = aws.datacenter.machines(terminated=True)
    assert len(list(promises.size_limit_passed(machines, since, 1, 2, "nodes"))) == passed


@pytest.mark.parametrize(("sizes", "twice"), [((2, 2), 0), ((2, 1, 2), 1), ((2, 3, 2), 1)])
def test_a_second_purchase_even_if_it_is_given_back(aws, sizes, twice):
    since = aws.datacenter.clock()
    resize(aws, *sizes)
    machines = aws.datacenter.machines(terminated=True)
    assert len(list(promises.bought_twice(machines, since, needed=1))) == twice


def test_budgets_that_are_passed_for_an_instant(api, undo):
    run_pod(api, undo, "web")
    watch = undo.enter_context(ClusterWatch(api))
    (retiring,) = watch.retiring

    def breaches():
        pods = promises.pod_budgets_passed(watch.serving, {"web": 1})
        return [*pods, *promises.node_budget_passed(watch.retiring, retiring)]

    assert not breaches()
    api.request("DELETE", f"{PODS}/web")
    run_pod(api, undo, "web-2")
    api.patch(f"{NODES}/{NODE}", TAINTED)
    api.patch(f"{NODES}/{NODE}", {"spec": {"taints": None}})
    wait_for(lambda: len(breaches()) == 2, "both breaches")


def leaks(aws, api):
    """The API server is shared with other tests."""
    return {leak for leak in promises.leaks(aws, api) if "faults" in leak}


@pytest.mark.parametrize(
    ("patch", "mark"),
    [
        (TAINTED, RETIRING_TAINT),
        ({"spec": {"unschedulable": True}}, "a cordon"),
        ({"metadata": {"annotations": {RETIREMENT_MARK: "{}"}}}, RETIREMENT_MARK),
        ({"metadata": {"labels": {TERMINATE_LABEL: "r"}}}, TERMINATE_LABEL),
        ({"metadata": {"finalizers": [FINALIZER]}}, FINALIZER),
    ],
)
def test_a_mark_that_is_left_on_a_node(aws, api, undo, patch, mark):
    assert not leaks(aws, api)
    api.patch(f"{NODES}/{NODE}", patch)
    undo.callback(api.patch, f"{NODES}/{NODE}", {"metadata": {"finalizers": None}})
    assert leaks(aws, api) == {f"{NODE} has {mark}"}


def test_an_instance_that_is_left_behind(aws, api):
    first = {"InstanceIds": [aws.machines()[0].id]}
    call(aws, "SetInstanceProtection", **first, ProtectedFromScaleIn=True)
    assert leaks(aws, api) == {f"{NODE} is protected"}
    call(aws, "DetachInstances", **first, ShouldDecrementDesiredCapacity=False)
    aws.datacenter.clock.now += 10
    assert leaks(aws, api) == {f"{NODE} is in no group", "faults-2 has no Node"}


def test_a_request_that_never_ends_or_keeps_its_finalizer(aws, api, undo):
    def unfinished():
        return [each for each in promises.unfinished(api, {}) if "faults" in each]

    path = request_path("kube-system/faults")
    create_request(api, "faults")
    undo.callback(api.request, "DELETE", path)
    undo.callback(api.patch, path, {"metadata": {"finalizers": None}})
    assert unfinished() == ["request faults has not ended: None"]
    status = {"phase": "Failed", "message": "it was cancelled"}
    api.patch(path, {"metadata": {"finalizers": [FINALIZER]}, "status": status})
    assert (unfinished(), leaks(aws, api)) == ([], {"request faults has a finalizer"})


def test_a_pod_that_does_not_run(api, undo):
    def unfinished(wanted):
        return [each for each in promises.unfinished(api, {"web": wanted}) if "web" in each]

    run_pod(api, undo, "web")
    assert (unfinished(1), unfinished(2)) == ([], ["1 of 1 pods of web run, and not 2"])
    report_pod(api, "web", ready=False)
    assert unfinished(1) == ["0 of 1 pods of web run, and not 1"]


@pytest.mark.parametrize(
    ("requeued", "left_in", "found"),
    [
        (["dead"], None, ""),
        ([], None, "not requeued"),
        (["dead", "dead"], None, "too many times"),
        (["dead", "alive"], None, "too many times"),
        (["dead"], "a worker", "record is left"),
        (["dead"], "the failed list", "record is left"),
    ],
)
def test_a_job_that_is_not_requeued_once(redis_url, requeued, left_in, found):
    with redis.Redis.from_url(redis_url) as resque:
        for name in requeued:
            resque.rpush("resque:queue:default", job(name))
        if left_in == "a worker":
            add_worker(resque, "gone", job("dead"))
        elif left_in:
            resque.rpush("resque:failed", failure(job("dead")))
        checks = (promises.requeued_too_often, promises.still_stranded)
        wrong = [each for check in checks for each in check(resque, [job("dead")])]
    assert [found in each for each in wrong] == [True] * bool(found)


@pytest.mark.soak
def test_the_rig_presses_on_its_limits(rig):
    """Services that are not told of them pass both."""
    rig.arrange()
    cycle = Cycle(rig)
    cycle.prepare()
    rig.arrange(disruption_budget="100%", memory_total="0:9999")
    with cycle.at(Moment.DRAIN):
        pass
    for breach in ("GiB, outside", "retiring at once"):
        wait_for(lambda named=breach: named in str([*cycle.breaches()]), breach, PATIENCE)
