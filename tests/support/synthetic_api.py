"""A list-and-watch server for clusters larger than a lab can hold.

    python -m tests.support.synthetic_api PORT NODES PODS

`PUT /churn?rate=N` changes N pods a second. Each change carries its time in `SENT_AT`.
"""

import json
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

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
        "status": {
            "allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
)


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port, nodes, pods):
        super().__init__(("127.0.0.1", port), Handler)
        self.sizes = {"nodes": nodes, "pods": pods}
        self.rate = self.version = 0
        self.next_at = 0.0

    def object(self, plural, index, at=0.0):
        fields = {"app": index // PODS_PER_WORKLOAD, "node": index % self.sizes["nodes"]}
        template = _POD if plural == "pods" else _NODE
        return template % {"index": index, "version": self.version, "at": at, **fields}

    def due_changes(self):
        """Stamped with when they were due, so that a reader which holds us up shows as lag."""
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
        if "/leases/" in self.path:
            self._reply("{}", 404)
        elif "watch" in query:
            with suppress(ConnectionError):
                self._watch(plural, int(query["timeoutSeconds"]))
        else:
            start, total = int(query.get("continue", 0)), self.server.sizes.get(plural, 0)
            end = min(start + int(query["limit"]), total)
            metadata = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
            items = ",".join(self.server.object(plural, index) for index in range(start, end))
            self._reply(f'{{"metadata":{json.dumps(metadata)},"items":[{items}]}}')

    def do_POST(self):
        """Grants the Lease to whoever asks."""
        lease = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(json.dumps(lease | {"metadata": {"resourceVersion": "1"}}))

    def do_PATCH(self):
        self.do_POST()

    def do_PUT(self):
        self.server.next_at = time.time()
        self.server.rate = int(self._parse()[1]["rate"])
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
            time.sleep(0.002 if plural == "pods" else seconds)
        self.wfile.write(b"0\r\n\r\n")


def write_kubeconfig(path, port):
    context = {"name": "synthetic", "context": {"cluster": "synthetic"}}
    cluster = {"name": "synthetic", "cluster": {"server": f"http://127.0.0.1:{port}"}}
    config = {"clusters": [cluster], "contexts": [context], "current-context": "synthetic"}
    path.write_text(json.dumps(config | {"users": []}))
    return path


if __name__ == "__main__":
    Server(*map(int, sys.argv[1:])).serve_forever()
