"""A list-and-watch server for clusters larger than a lab can hold.

It runs in a process of its own, so that it takes no time from whoever measures.
`PUT /churn?rate=N` changes N pods a second. Each change carries its time in `SENT_AT`.
`PUT /pending?name=NAME` adds an unschedulable pod that needs a node to itself.
"""

import json
import queue
import socket
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child

SENT_AT = "nodeherd/sent-at"
PODS_PER_WORKLOAD = 75

_POD = json.dumps(
    {
        "metadata": {
            "name": "app%(app)d-%(index)d",
            "namespace": "shop",
            "uid": "00000000-0000-0000-0000-%(index)012d",
            "resourceVersion": "%(version)d",
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": {"app": "app%(app)d", "pod-template-hash": "5d9c7b"},
            "annotations": {SENT_AT: "%(at)f"},
            "ownerReferences": [
                {"kind": "ReplicaSet", "name": "app%(app)d", "uid": "u", "controller": True}
            ],
        },
        "spec": {
            "nodeName": "node-%(node)d",
            "priority": 0,
            "containers": [
                {
                    "name": "main",
                    "image": "app:1",
                    "env": [{"name": f"SETTING_{n}", "value": "x" * 60} for n in range(52)],
                    "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
                }
            ],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }
)
_NODE = json.dumps(
    {
        "metadata": {"name": "node-%(index)d", "labels": {"pool": "general"}},
        "spec": {"providerID": "%(machine)s"},
        "status": {
            "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
)
_REPLICA_SET = json.dumps(
    {
        "metadata": {"name": "app%(index)d", "namespace": "shop"},
        "spec": {"replicas": PODS_PER_WORKLOAD},
    }
)
_TEMPLATES = {"pods": _POD, "nodes": _NODE, "replicasets": _REPLICA_SET}


def _pending(name):
    container = {"name": "main", "resources": {"requests": {"cpu": "3"}}}
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {
        "metadata": {"name": name, "namespace": "shop", "resourceVersion": "1"},
        "spec": {"priority": 0, "containers": [container]},
        "status": {"phase": "Pending", "conditions": [refusal]},
    }


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port, machines, pods):
        super().__init__((HOST, port), Handler)
        self.machines = machines
        workloads = -(-pods // PODS_PER_WORKLOAD)
        self.sizes = {"nodes": len(machines), "pods": pods, "replicasets": workloads}
        self.added = queue.SimpleQueue()
        self.rate = self.version = 0
        self.next_at = 0.0

    def object(self, plural, index, at=0.0):
        node = index % len(self.machines)
        fields = {"app": index // PODS_PER_WORKLOAD, "node": node, "machine": self.machines[node]}
        return _TEMPLATES[plural] % {"index": index, "version": self.version, "at": at, **fields}

    def due_changes(self):
        """Stamped with when they were due, so that a reader which holds us up shows as lag."""
        with suppress(queue.Empty):
            pod = self.added.get(timeout=0.002 if self.rate else 0.5)
            yield json.dumps({"type": "ADDED", "object": pod}) + "\n"
        while self.rate and self.next_at <= time.time():
            self.version += 1
            pod = self.object("pods", self.version % self.sizes["pods"], self.next_at)
            self.next_at += 1 / self.rate
            yield f'{{"type":"MODIFIED","object":{pod}}}\n'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        plural, query = self._parse()
        if "watch" in query:
            with suppress(ConnectionError):
                self._watch(plural, int(query["timeoutSeconds"]))
        elif "limit" not in query:
            self._reply("{}", 404)
        else:
            start, total = int(query.get("continue", 0)), self.server.sizes.get(plural, 0)
            end = min(start + int(query["limit"]), total)
            metadata = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
            items = ",".join(self.server.object(plural, index) for index in range(start, end))
            self._reply(f'{{"metadata":{json.dumps(metadata)},"items":[{items}]}}')

    def do_POST(self):
        """Takes any write and keeps none. So a Lease goes to whoever asks."""
        lease = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(json.dumps(lease | {"metadata": {"resourceVersion": "1"}}))

    def do_PATCH(self):
        self.do_POST()

    def do_PUT(self):
        what, query = self._parse()
        if what == "pending":
            self.server.added.put(_pending(query["name"]))
        else:
            self.server.next_at, self.server.rate = time.time() + 0.5, int(query["rate"])
        self._reply("{}")

    def log_message(self, *_arguments):
        """Quiet."""

    def _parse(self):
        url = urlsplit(self.path)
        return url.path.rpartition("/")[2], dict(parse_qsl(url.query))

    def _reply(self, text, status=200):
        self.send_response(status)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text.encode())

    def _watch(self, plural, seconds):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        ends_at = time.monotonic() + seconds
        while time.monotonic() < ends_at:
            for line in self.server.due_changes() if plural == "pods" else ():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line.encode()))
            if plural != "pods":
                time.sleep(seconds)
        self.wfile.write(b"0\r\n\r\n")


@contextmanager
def synthetic_api(directory, machines, pods):
    """Gives its kubeconfig. `machines` has a provider id for each node."""
    with ExitStack() as stack:
        port, listing = reserve_port(stack), directory / "machines"
        listing.write_text("\n".join(machines))
        command = [sys.executable, "-m", __name__, str(port), str(listing), str(pods)]
        server = Child("synthetic API", command)
        stack.callback(server.kill)
        server.wait_until(lambda: _listens(port))
        yield _write_kubeconfig(directory / "kubeconfig", port)


def _listens(port):
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0


def _write_kubeconfig(path, port):
    context = {"name": "synthetic", "context": {"cluster": "synthetic"}}
    cluster = {"name": "synthetic", "cluster": {"server": f"http://127.0.0.1:{port}"}}
    config = {"clusters": [cluster], "contexts": [context], "current-context": "synthetic"}
    path.write_text(json.dumps(config | {"users": []}))
    return path


if __name__ == "__main__":
    port, listing, pods = sys.argv[1:]
    Server(int(port), Path(listing).read_text().split(), int(pods)).serve_forever()
