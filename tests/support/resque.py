"""Resque's keys as its workers write them, and the pods that such workers run in."""

import json
import os
import re
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from nodeherd.runtime.processes import Child

CASES = Path(__file__).parents[1] / "cases" / "resque"
_DATES = {
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "%Y-%m-%d %H:%M:%S",
    r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d": "%Y/%m/%d %H:%M:%S",
    r"\w{3} \w{3} \d\d \d{4} \d\d:\d\d:\d\d": "%a %b %d %Y %H:%M:%S",
}


def ago(seconds, form="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(time.time() - seconds, UTC).strftime(form)


def capture(name):
    """The case as if it had been captured just now."""
    text = (CASES / f"{name}.json").read_text()
    captured_at = datetime.fromisoformat(json.loads(text)["captured_at"]).timestamp()
    shift = int(time.time() - captured_at)
    for pattern, form in _DATES.items():

        def moved(found, form=form):
            then = datetime.strptime(found[0], form).replace(tzinfo=UTC).timestamp()
            return datetime.fromtimestamp(then + shift, UTC).strftime(form)

        text = re.sub(pattern, moved, text)
    return json.loads(re.sub(r"\b1798\d{6}\b", lambda found: str(int(found[0]) + shift), text))


def load(client, keys):
    for key, content in keys.items():
        value = content["value"]
        match content["type"]:
            case "string":
                client.set(key, value)
            case "list":
                client.rpush(key, *value)
            case "set":
                client.sadd(key, *value)
            case "hash":
                client.hset(key, mapping=value)
            case "zset":
                client.zadd(key, dict(value))
            case "stream":
                for place, fields in value:
                    client.xadd(key, fields, place)


def dump(client):
    readers = {
        b"string": client.get,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": client.smembers,
        b"hash": client.hgetall,
        b"stream": client.xrange,
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
    }
    return {key.decode(): readers[client.type(key)](key) for key in client.scan_iter()}


def job(*arguments, job_class="SlowJob"):
    return json.dumps({"class": job_class, "args": arguments}, separators=(",", ":")).encode()


def failure(payload, worker="gone:1:default", exception="Resque::DirtyExit", age=30, **members):
    record = {
        "failed_at": ago(age, "%Y/%m/%d %H:%M:%S UTC"),
        "payload": json.loads(payload),
        "exception": exception,
        "error": "it failed",
        "backtrace": [],
        "worker": worker,
        "queue": "default",
    }
    return json.dumps(record | members, separators=(",", ":")).encode()


def add_worker(client, host, payload=None, *, silent=0, started=900, running=800, queue="default"):
    """The times are seconds ago. `silent=None` gives a worker without heartbeats."""
    worker = f"{host}:1:{queue}"
    client.sadd("resque:workers", worker)
    client.set(f"resque:worker:{worker}:started", ago(started, "%Y-%m-%d %H:%M:%S +0000"))
    if silent is not None:
        client.hset("resque:workers:heartbeat", worker, ago(silent, "%Y-%m-%dT%H:%M:%S+00:00"))
    if payload:
        head = json.dumps({"queue": queue, "run_at": ago(running)}).encode()
        client.set(f"resque:worker:{worker}", head[:-1] + b',"payload":' + payload + b"}")
    return worker


def queued(client, queue="default"):
    return client.lrange(f"resque:queue:{queue}", 0, -1)


class WorkerPods:
    """Pods and nodes that no scheduler or kubelet touches, in a namespace of their own."""

    def __init__(self, api):
        self._api = api
        self._nodes = []
        self.namespace = f"resque-{uuid.uuid4().hex[:8]}"
        self._path = f"/api/v1/namespaces/{self.namespace}/pods"
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self._api.request("DELETE", self._path, {"gracePeriodSeconds": 0})
        for node in self._nodes:
            self._api.request("DELETE", f"/api/v1/nodes/{node}")

    def node(self, ready=True):
        name = f"{self.namespace}-{len(self._nodes)}"
        status = {"conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}]}
        self._api.request("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        self._nodes.append(name)
        return name

    def add(self, name, on="", labels=None, **spec):
        """Running if it is `on` a node, and otherwise without any status."""
        spec |= {"containers": [{"name": "main", "image": "app"}], "schedulerName": "none"}
        pod = {"metadata": {"name": name, "labels": labels}, "spec": spec | {"nodeName": on}}
        self._api.request("POST", self._path, pod)
        if on:
            self._report(name, "Running", {"running": {"startedAt": ago(0)}})

    def end(self, name):
        self._report(name, "Failed", {"terminated": {"exitCode": 137, "finishedAt": ago(0)}})

    def restart(self, name, seconds_ago):
        running = {"running": {"startedAt": ago(seconds_ago)}}
        ended = {"terminated": {"exitCode": 137, "finishedAt": ago(seconds_ago + 1)}}
        self._report(name, "Running", running, lastState=ended)

    def delete(self, name, grace=0):
        self._api.request("DELETE", f"{self._path}/{name}", {"gracePeriodSeconds": grace})

    def _report(self, name, phase, state, **more):
        status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state, **more}]}
        self._api.patch(f"{self._path}/{name}/status", {"status": status})


def janitor_process(kubeconfig, redis_url, log, *flags):
    """`nodeherd run janitor`, with no cloud's variables."""
    command = [sys.executable, "-m", "nodeherd_cli", "run", "janitor", "--cluster-name=lab"]
    command += [f"--kubeconfig={kubeconfig}", f"--redis-url={redis_url}", "--address=127.0.0.1:0"]
    environment = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}
    return Child("janitor", [*command, *flags], env=environment, log=log)
