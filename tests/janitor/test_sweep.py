"""`nodeherd sweep` on a real Redis and a real API server."""

import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd_janitor import cluster
from nodeherd_janitor.decide.policy import FORCE_CLEANED, SweepPolicy
from nodeherd_janitor.resque.archive import replay_archived
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.servers import Server
from nodeherd_janitor.sweep import Janitor
from tests.support.resque import add_worker, ago, dump, failure, job, queued

KEYS = Keys("resque")
DAY = 86_400
PRUNED = "Resque::PruneDeadWorkerDirtyExit"


def archived(resque):
    return [key.decode().rpartition(":")[2] for key in resque.keys(KEYS.archived("*"))]


def failed(resque, name="failed"):
    return resque.lrange(f"resque:{name}", 0, -1)


def outcomes(report):
    return sorted((line["outcome"], line["reason"]) for line in report["jobs"])


def test_pods_and_nodes_decide_who_is_dead(resque, pods, sweep):
    ready, lost = pods.node(), pods.node(ready=False)
    silences = {"ended": 5, "hung": 400, "leaving": 400, "cut-off": 400, "well": 5}
    for name, silent in silences.items():
        pods.add(name, on=lost if name == "cut-off" else ready)
        add_worker(resque, name, job(name), silent=silent)
    pods.end("ended")
    pods.delete("leaving", grace=600)

    assert {line["worker"].partition(":")[0]: line["reason"] for line in sweep()["workers"]} == {
        "ended": "ContainerEnded",
        "hung": "HeartbeatExpired",
        "leaving": "PodTerminating",
        "cut-off": "NodeLost",
        "well": "Beating",
    }
    assert queued(resque) == [job("ended"), job("hung")]


@pytest.mark.parametrize(("hung", "silent"), [(1, 3 * 3600), (4, 400)])
def test_hung_workers_are_dead_however_many_and_however_long(hung, silent, resque, pods, sweep):
    node = pods.node()
    for number in range(hung):
        pods.add(f"hung-{number}", on=node)
        add_worker(resque, f"hung-{number}", job(number), silent=silent)
    add_worker(resque, "gone", job("gone"), silent=350)
    sweep()
    assert queued(resque) == [job("gone"), *map(job, range(hung))]


def test_a_successors_ping_does_not_keep_a_node_resque_worker(resque, pods, sweep):
    node = pods.node()
    for host in ("restarted", "two-workers"):
        pods.add(host, on=node)
        add_worker(resque, host, job(host), silent=None)
        add_worker(resque, host, silent=None, started=50, queue="new")
        ping = {"time": int(time.time()), "name": f"{host}:1", "queues": "new"}
        resque.set(f"resque:worker:ping:{host}:1", json.dumps(ping))
        resque.set(f"resque:stat:processed:{host}:1", 7)
    pods.restart("restarted", seconds_ago=60)
    before = dump(resque)
    sweep()
    old = "resque:worker:restarted:1:default"
    assert before.keys() - dump(resque).keys() == {old, f"{old}:started"}
    assert queued(resque) == [job("restarted")]


def test_a_force_cleaned_job_with_a_long_number_is_one_job(resque, sweep):
    payload = '{"class":"SlowJob","args":[1.2345678901235e+15]}'
    record = f'{{"run_at":"{ago(4000)}","worker":"gone:1","queue":"default","payload":{payload}}}'
    resque.set("resque:worker:gone:1:default", record)
    resque.rpush("resque:failed", failure(job(1234567890123500), "gone:1", FORCE_CLEANED))
    sweep()
    assert (queued(resque), resque.keys("resque:worker:*")) == ([job(1234567890123500)], [])


@pytest.mark.parametrize(("started", "outcome"), [(900, "keep"), (10, "requeue")])
def test_a_pruned_job_waits_for_its_worker_but_not_for_a_successor(started, outcome, resque, sweep):
    resque.rpush("resque:failed", failure(job(), add_worker(resque, "vm", started=started), PRUNED))
    assert [line["outcome"] for line in sweep()["jobs"]] == [outcome]


def test_a_pruned_job_does_not_wait_for_another_container_with_the_same_pid(resque, sweep):
    add_worker(resque, "pod", queue="mail")
    resque.rpush("resque:failed", failure(job(), "pod:1:default", PRUNED))
    assert outcomes(sweep()) == [("requeue", "DirtyExit")]


def test_a_queue_that_ends_in_started_keeps_its_job(resque, sweep):
    add_worker(resque, "gone", silent=400, queue="video")
    add_worker(resque, "gone", job(), silent=400, queue="video:started")
    sweep()
    assert (queued(resque, "video:started"), resque.keys("resque:worker*")) == ([job()], [])


@pytest.mark.parametrize("old_beat", [{}, {"vm:1:default": "2020-01-01T00:00:00+00:00"}])
def test_a_pruned_worker_that_resumes_after_the_read_keeps_its_job(
    old_beat, resque, sweep, monkeypatch
):
    def resume(*_):
        resque.hset("resque:workers:heartbeat", "vm:1:default", ago(0))

    for worker, at in old_beat.items():
        resque.hset("resque:workers:heartbeat", worker, at)
    resque.rpush("resque:failed", failure(job(), "vm:1:default", PRUNED))
    monkeypatch.setattr(cluster, "read_pause", resume)
    sweep()
    assert (queued(resque), len(failed(resque))) == ([], 1)


def test_a_beating_neighbour_shows_that_a_pod_is_running(resque, pods, sweep):
    pods.add("restarted")
    add_worker(resque, "restarted", silent=5, queue="new")
    old = add_worker(resque, "restarted", job(), silent=400)
    resque.set(f"resque:worker:{old}:started", "25 December, 11 am")
    assert sweep()["counts"]["workersPurged"] == 1
    assert queued(resque) == [job()]


def test_equal_payloads_are_separate_jobs(resque, sweep):
    for number in range(5):
        add_worker(resque, f"gone-{number}", job(), silent=400)
    earlier = failure(job(), "gone-0:1:default", age=850)
    resque.rpush("resque:failed", earlier, earlier)
    sweep()
    assert (queued(resque), failed(resque)) == ([job()] * 7, [])


def test_a_job_that_failed_in_the_usual_way_before_its_worker_died_stays_failed(resque, sweep):
    ordinary = failure(job(), add_worker(resque, "gone", job(), silent=400), "KeyError", age=500)
    resque.rpush("resque:failed", ordinary)
    assert outcomes(sweep()) == [("merge", "RecordedTwice")]
    assert dump(resque) == {"resque:failed": [ordinary]}


def test_a_dirty_exit_waits_until_its_live_worker_has_let_go(resque, sweep):
    worker = add_worker(resque, "vm", job())
    resque.rpush("resque:failed", failure(job(), worker))
    assert outcomes(sweep()) == [("keep", "MayBeRunning")]
    resque.delete(f"resque:worker:{worker}")
    assert outcomes(sweep()) == [("requeue", "DirtyExit")]


def test_a_prune_that_races_with_a_requeue_does_not_double_the_job(resque, sweep):
    worker = add_worker(resque, "gone", job(), silent=400)
    sweep()
    resque.rpush("resque:failed", failure(job(), worker, PRUNED, 0))
    assert outcomes(sweep()) == [("archive", "AlreadyRequeued")]
    assert queued(resque) == [job()]


def test_rules_choose_by_queue_and_by_class_inside_the_wrapper(resque, sweep):
    wrapper = "ActiveJob::QueueAdapters::ResqueAdapter::JobWrapper"
    charge = job({"job_class": "Billing::Charge"}, job_class=wrapper)
    add_worker(resque, "a", charge, silent=400)
    add_worker(resque, "b", job(1), silent=400, queue="mail")
    resque.rpush(
        "resque:failed",
        failure(charge),
        failure(job(2), queue="mail"),
        failure(job(3), exception="Resque::TermException"),
        failure(job(4), exception="Resque\\Exceptions\\DirtyExitException"),
    )
    flags = ["--job-rule=queue:mail=purge", "--job-rule=class:Billing::*=leave"]
    sweep(*flags, "--dirty-exception=Resque::TermException")
    after = dump(resque)

    assert (queued(resque), queued(resque, "mail")) == ([job(3), job(4)], [])
    assert [json.loads(each)["payload"] for each in failed(resque)] == [json.loads(charge)] * 2
    assert all(resque.ttl(key) > 0 for key in after if ":nodeherd:" in key)
    sweep(*flags)
    assert dump(resque) == after
    for job_id in archived(resque):
        replay_archived(resque, KEYS, job_id)
        with pytest.raises(NotFound):
            replay_archived(resque, KEYS, job_id)
    assert sorted(queued(resque, "mail")) == [job(1), job(2)]


def test_old_jobs_are_reported_and_kept_in_the_failed_list(resque, sweep):
    old = failure(job(1), age=2 * DAY)
    resque.sadd("resque:failed_queues", "default_failed")
    resque.rpush("resque:default_failed", old)
    add_worker(resque, "gone", job(2), silent=DAY, started=3 * DAY, running=2 * DAY)
    assert outcomes(sweep()) == [("keep", "TooOld")] * 2
    sweep()
    first, second = failed(resque, "default_failed")
    assert (first, job(2) in second, queued(resque)) == (old, True, [])


@pytest.mark.parametrize("as_dirty_exit", [True, False])
def test_a_job_that_keeps_killing_its_worker_is_given_up_on(as_dirty_exit, resque, sweep):
    def strand(number):
        resque.delete("resque:queue:default")
        if as_dirty_exit:
            resque.rpush("resque:failed", failure(job(), f"gone-{number}:1:default"))
        else:
            add_worker(resque, f"gone-{number}", job(), silent=400)
        return sweep()["jobs"][0]

    lines = [strand(number) for number in range(4)]
    assert [line["outcome"] for line in lines] == ["requeue"] * 3 + ["give-up"]
    resque.delete(*resque.keys("resque:nodeherd:requeues:*"))
    before = dump(resque)
    assert sweep()["jobs"][0]["id"] == lines[-1]["id"]
    assert (dump(resque), len(failed(resque))) == (before, 1)

    assert replay_archived(resque, KEYS, lines[-1]["id"]).job_class == "SlowJob"
    assert (queued(resque), failed(resque), archived(resque)) == ([job()], [], [])


def test_a_job_that_was_retried_by_hand_meanwhile_is_not_replayed(resque, sweep):
    resque.rpush("resque:failed", failure(job()))
    (line,) = sweep("--max-requeues=0")["jobs"]
    resque.lset("resque:failed", 0, failure(job(), retried_at="today"))
    with pytest.raises(Refused, match="left the failed list"):
        replay_archived(resque, KEYS, line["id"])
    assert queued(resque) == []


def test_jobs_that_resque_retry_handles_are_not_doubled(resque, sweep):
    counter = f"resque:resque-retry:SlowJob:{hashlib.sha1(b'1-a').hexdigest()}"
    resque.set(counter, 0)
    # The second one's retry has finished already.
    resque.rpush("resque:failed", failure(job(1, "a")), failure(job(2, "a")))
    assert outcomes(sweep()) == [("archive", "ResqueRetry"), ("keep", "ResqueRetry")]
    assert outcomes(sweep()) == [("keep", "ResqueRetry")]
    # A dead worker runs no retry hook.
    add_worker(resque, "dead", job(1, "a"), silent=400)
    assert outcomes(sweep()) == [("keep", "ResqueRetry"), ("requeue", "Stranded")]
    assert resque.get(counter) == b"0"


def test_what_cannot_be_read_is_counted_and_left(resque, sweep):
    resque.sadd("resque:workers", "no-colon", b"\xff:1:default")
    resque.set(f"resque:worker:{add_worker(resque, 'a', silent=400)}", '{"queue":')
    resque.rpush(f"resque:worker:{add_worker(resque, 'b', silent=400)}", "a list")
    resque.hset("resque:workers:heartbeat", add_worker(resque, "c"), "yesterday")
    add_worker(resque, "d", job(), silent=400, queue="broken")
    resque.set("resque:queue:broken", "a string")
    resque.sadd("resque:failed_queues", "odd_failed")
    resque.set("resque:odd_failed", "a string")
    resque.rpush("resque:failed", "", "[]", failure(job(), queue=None), failure(b"{}"))
    before = dump(resque)
    resque.rpush("resque:failed", failure(job("good")))

    assert sweep()["counts"]["unreadable"] == 11
    after = dump(resque)
    assert ({key: after[key] for key in before}, queued(resque)) == (before, [job("good")])


def test_a_dead_workers_key_of_the_wrong_type_is_reported_and_left(resque, sweep):
    key = f"resque:stat:processed:{add_worker(resque, 'gone', silent=400)}"
    resque.rpush(key, "a list")
    assert [line["where"] for line in sweep()["unreadable"]] == [key]
    assert dump(resque) == {key: [b"a list"]}


def test_a_wrong_selector_or_a_failed_pod_list_stops_the_pass(resque, pods, control_plane, sweep):
    for number in range(3):
        pods.add(f"w-{number}", labels={"role": "worker"})
        add_worker(resque, f"w-{number}", job(number), silent=None)
    resque.rpush("resque:failed", failure(job()))
    before = dump(resque)
    path = f"/api/v1/namespaces/{pods.namespace}/serviceaccounts"
    control_plane.api.request("POST", path, {"metadata": {"name": "blind"}})
    blind = control_plane.kubeconfig_for(pods.namespace, "blind")

    assert "probably wrong" in sweep(LABEL_SELECTOR="role=web", status=1)["problem"]
    assert "forbidden" in sweep(f"--kubeconfig={blind}", status=1)["problem"]
    assert dump(resque) == before


def test_it_needs_no_more_than_to_list_pods(resque, pods, control_plane, sweep):
    def create(group, plural, **body):
        path = f"{group}/namespaces/{pods.namespace}/{plural}"
        control_plane.api.request("POST", path, {"metadata": {"name": "janitor"}, **body})

    rbac = "/apis/rbac.authorization.k8s.io/v1"
    create("/api/v1", "serviceaccounts")
    create(rbac, "roles", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}])
    subject = {"kind": "ServiceAccount", "name": "janitor", "namespace": pods.namespace}
    create(rbac, "rolebindings", roleRef={"kind": "Role", "name": "janitor"}, subjects=[subject])
    pods.add("hung", on=pods.node())
    for name in ("hung", "gone"):
        add_worker(resque, name, job(name), silent=400)

    report = sweep(f"--kubeconfig={control_plane.kubeconfig_for(pods.namespace, 'janitor')}")
    assert (queued(resque), "may not get nodes" in report["notes"][0]) == ([job("gone")], True)


def test_a_pause_holds_it_back(resque, pods, control_plane, sweep):
    pause = {"version": 1, "activity": "janitor", "reason": "migration"}
    config = {"metadata": {"name": PAUSES_CONFIG}, "data": {"janitor": json.dumps(pause)}}
    control_plane.api.request("POST", f"/api/v1/namespaces/{pods.namespace}/configmaps", config)
    add_worker(resque, "gone", job(), silent=400)
    before = dump(resque)
    assert sweep("--namespace", pods.namespace)["heldBack"] == "paused: migration"
    assert dump(resque) == before


@pytest.mark.parametrize("sign", ["heartbeat", "next job", "restart"])
def test_a_sign_of_life_after_the_read_stops_the_purge(sign, resque, sweep, monkeypatch):
    add_worker(resque, "gone", job(1), silent=400)
    change = {
        "heartbeat": lambda: resque.hset("resque:workers:heartbeat", "gone:1:default", "now"),
        "next job": lambda: resque.set("resque:worker:gone:1:default", "another"),
        "restart": lambda: resque.set("resque:worker:gone:1:default:started", "now"),
    }[sign]
    # The pause is the last thing that a sweep reads.
    monkeypatch.setattr(cluster, "read_pause", lambda *_: change() and None)
    assert sweep()["counts"]["changedMeanwhile"] == 1
    assert (queued(resque), resque.scard("resque:workers")) == ([], 1)


def test_racing_janitors_requeue_each_job_once(resque, redis_url, pods, control_plane):
    filling = resque.pipeline()
    for number in range(200):
        worker = add_worker(filling, f"gone-{number}", job(number), silent=400)
        twin = failure(job(number), worker)
        filling.rpush("resque:failed", twin if number % 2 else failure(job(number + 200)))
        filling.rpush("resque:failed", *[failure(job(), exception="KeyError")] * 4)
    filling.execute()
    server = Server.parse(redis_url, {"pod-namespace": pods.namespace})
    janitor = Janitor(
        server, redis.Redis.from_url(redis_url), control_plane.api, SweepPolicy(), "x"
    )
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: janitor.sweep(), range(3)))

    assert sorted(queued(resque)) == sorted(map(job, [*range(200), *range(200, 400, 2)]))
    assert sum(report.counts["requeued"] for report in reports) == 300
    assert len(failed(resque)) == 800
