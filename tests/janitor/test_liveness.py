import pytest

from nodeherd.model.hosts import Container, Host
from nodeherd_janitor.decide.liveness import (
    Cluster,
    Life,
    NodeState,
    Pods,
    beating_hosts,
    judge,
    misconfiguration,
)
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Moment, Run, Worker
from nodeherd_janitor.resque.records import parse_worker_id
from tests.support.records import NOW

POLICY = SweepPolicy()
NODES = {"ready": NodeState.READY, "lost": NodeState.LOST, "gone": NodeState.GONE}


def at(seconds_ago):
    return None if seconds_ago is None else Moment(NOW - seconds_ago, NOW - seconds_ago)


def worker(host="w", silent=30, started=900, queues="default", running=None):
    worker_id = parse_worker_id(f"{host}:1:{queues}".encode())
    record = running and Run(worker_id.text, "w:1", b"", "SlowJob", "", at(running))
    return Worker(worker_id, True, at(started), at(silent), record)


def container(running=None, ended=None):
    return Container("main", running and NOW - running, ended and NOW - ended)


def pod(*containers, name="w", **fields):
    defaults = {"hostnames": (name,), "node": "ready", "phase": "Running", "uid": name}
    return Host(f"shop/{name}", containers=containers or (container(1000),), **defaults | fields)


def verdict(one, listed=(), remembered=(), policy=POLICY):
    return judge(one, Cluster(Pods(listed), Pods(remembered), NODES), policy, NOW)


ENDED = pod(container(ended=10), phase="Failed", uid="old")
RESTARTED = pod(container(running=9, ended=10))
SUCCESSOR = pod(container(), phase="Pending", created_at=NOW - 8)
CASES = {
    "no pod, but beating": (worker(), [], [], Life.BEATING),
    "no pod, and silent": (worker(silent=301), [], [], Life.POD_GONE),
    "no pod, and no heartbeats": (worker(silent=None), [], [], Life.POD_MISSING),
    "a longer name is another pod": (worker(silent=301), [pod(name="w1")], [], Life.POD_GONE),
    "the pod is listed as ended": (worker(), [ENDED], [], Life.CONTAINER_ENDED),
    "the watcher saw it end": (worker(), [], [ENDED], Life.CONTAINER_ENDED),
    "it beat after the end": (worker(silent=9), [], [ENDED], Life.BEATING),
    "failed at an unknown time": (worker(), [pod(phase="Failed")], [], Life.BEATING),
    "failed, no heartbeats": (worker(silent=None), [pod(phase="Failed")], [], Life.CONTAINER_ENDED),
    "its container restarted": (worker(), [RESTARTED], [], Life.CONTAINER_ENDED),
    "it is the restarted one": (worker(silent=5, started=5), [RESTARTED], [], Life.BEATING),
    "likewise, without heartbeats": (worker("w", None, 5), [RESTARTED], [], Life.POD_PRESENT),
    "restarted within the second": (
        worker(silent=10, started=10),
        [pod(container(running=10, ended=10))],
        [],
        Life.BEATING,
    ),
    "only a sidecar ended": (
        worker(),
        [pod(container(1000), container(running=9, ended=10))],
        [],
        Life.BEATING,
    ),
    "a successor took the name": (worker(), [SUCCESSOR], [ENDED], Life.CONTAINER_ENDED),
    "a live pod shares the name": (worker(), [pod(), ENDED], [], Life.BEATING),
    "a pod on the node's network ended": (
        worker(),
        [pod(container(ended=10), phase="Failed", host_network=True)],
        [],
        Life.BEATING,
    ),
    "hung": (worker(silent=301), [pod()], [], Life.HEARTBEAT_EXPIRED),
    "slow": (worker(silent=300), [pod()], [], Life.BEATING),
    "older than its pod": (worker(silent=None), [pod(created_at=NOW)], [], Life.POD_PRESENT),
    "terminating": (worker(silent=999), [pod(terminating=True)], [], Life.POD_TERMINATING),
    "on a lost node": (worker(silent=999), [pod(node="lost")], [], Life.NODE_LOST),
    "the machine is gone": (worker(silent=999), [pod(node="gone")], [], Life.HEARTBEAT_EXPIRED),
    "the node cannot be read": (worker(silent=999), [pod(node="other")], [], Life.POD_PRESENT),
    "named in full": (
        worker("w.jobs.shop.svc.cluster.local", silent=None),
        [pod(hostnames=("w.jobs.shop.svc",))],
        [],
        Life.POD_PRESENT,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_worker_is_dead_only_on_evidence(name):
    one, listed, remembered, expected = CASES[name]
    assert verdict(one, listed, remembered).reason is expected


@pytest.mark.parametrize(("queues", "dead"), [("sms,mail", False), ("mailers", True)])
def test_a_protected_queue_is_matched_by_its_whole_name(queues, dead):
    policy = SweepPolicy(protected_queue=("mail",))
    assert verdict(worker(silent=999, queues=queues), policy=policy).dead is dead


@pytest.mark.parametrize(("running", "stranded"), [(901, True), (900, False)])
def test_a_record_older_than_its_live_worker_is_stranded(running, stranded):
    found = verdict(worker(running=running), [pod()])
    assert (found.dead, bool(found.stranded)) == (False, stranded)


@pytest.mark.parametrize(
    ("neighbour_silent", "listed", "expected"),
    [
        (30, [pod(node="other")], Life.HEARTBEAT_EXPIRED),
        # Both were cut off at once.
        (260, [pod(node="other")], Life.POD_PRESENT),
        (30, [pod(node="other"), pod(node="other", uid="namesake")], Life.POD_PRESENT),
        (30, [pod(node="other", host_network=True)], Life.POD_PRESENT),
        (30, [pod(node="lost")], Life.NODE_LOST),
        (30, [pod(terminating=True)], Life.POD_TERMINATING),
    ],
)
def test_a_neighbours_beat_stands_in_for_an_unreadable_node(neighbour_silent, listed, expected):
    heard_from = beating_hosts([worker(silent=neighbour_silent)], POLICY, NOW)
    cluster = Cluster(Pods(listed), nodes=NODES, heard_from=heard_from)
    assert judge(worker(silent=310), cluster, POLICY, NOW).reason is expected


@pytest.mark.parametrize(
    ("unproven", "proven", "pods", "stops"),
    [(9, 1, 1, True), (3, 1, 1, False), (0, 9, 1, False), (1, 9, 0, True), (0, 9, 0, False)],
)
def test_too_many_unproven_deaths_stop_the_sweep(unproven, proven, pods, stops):
    verdicts = [verdict(worker(silent=None))] * unproven + [verdict(worker(silent=999))] * proven
    listed = Pods([pod(name="other")] * pods)
    assert bool(misconfiguration(verdicts, listed, POLICY)) is stops
    assert not misconfiguration(verdicts, listed, SweepPolicy(max_unproven_share=1))
