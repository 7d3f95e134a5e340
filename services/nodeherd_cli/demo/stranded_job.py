"""The chapter on the janitor. The lab's pods run nothing, so it writes their Resque keys itself."""

import json
import time
from datetime import UTC, datetime

import redis

from nodeherd.model.keys import AUTOSCALER
from nodeherd.store.jobs import read_jobs_started
from nodeherd.store.store import Store
from nodeherd_cli.demo.stage import Stage
from nodeherd_lab.directory import CLUSTER_NAME
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import create_workload, pod_template, ready_pods, scale

_QUEUE = "resque:queue:mail"


def janitor_flags(lab: Lab) -> list[str]:
    return [f"--resque-url={_url(lab)}", "--pod-namespace=default", "--pod-selector=app=mailer"]


def stranded_job(stage: Stage) -> None:
    """A Resque worker is killed in the middle of a job"""
    lab = stage.lab
    store = Store.connect(lab.redis_url, CLUSTER_NAME)
    with redis.Redis.from_url(_url(lab)) as resque, store.redis:
        pinned = pod_template("mailer", "10m", annotations={AUTOSCALER + "safe-to-evict": "false"})
        create_workload(lab.api, "deployments", "mailer", 2, pinned)
        stage.until(lambda: len(ready_pods(lab.api, "mailer")) == 2, "the workers' pods")
        victim, survivor = (pod["metadata"]["name"] for pod in ready_pods(lab.api, "mailer"))
        payload = _take_job(resque, victim, order=1)
        _take_job(resque, survivor, order=2)
        stage.until(lambda: len(read_jobs_started(store, time.time())) == 2, "the janitor")
        stage.say("mailer: 2 pods, each with a job in Resque's keys.")
        stage.say(f"{victim} runs out of memory, with its heartbeat still fresh.")
        began = time.monotonic()
        lab.kubelets.end_container(f"default/{victim}", reason="OOMKilled")
        stage.until(lambda: resque.llen(_QUEUE), "its job to come back")
        took = time.monotonic() - began
        stage.expect(
            resque.lrange(_QUEUE, 0, -1) == [payload],
            f"Its job is back on the queue within {took:.1f}s, once, and byte for byte.",
        )
        stage.expect(
            resque.smembers("resque:workers") == {f"{survivor}:1:mail".encode()},
            "The dead worker is purged, and the live one is left alone.",
        )
    scale(lab.api, "mailer", 0)


def _url(lab: Lab) -> str:
    return lab.redis_url.removesuffix("/0") + "/1"


def _take_job(resque: redis.Redis, pod: str, order: int) -> bytes:
    """As a worker would have, a minute ago. Returns the job's payload."""
    worker = f"{pod}:1:mail"
    then = datetime.fromtimestamp(int(time.time()) - 60, UTC).isoformat()
    payload = {"class": "SendReceipt", "args": [order]}
    record = {"queue": "mail", "run_at": then, "payload": payload}
    resque.hset("resque:workers:heartbeat", worker, then)
    resque.set(f"resque:worker:{worker}:started", then)
    resque.set(f"resque:worker:{worker}", json.dumps(record))
    resque.sadd("resque:workers", worker)
    return json.dumps(payload).encode()
