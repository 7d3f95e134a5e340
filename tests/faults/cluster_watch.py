"""Watches the API server for itself, so that a breach is seen however briefly it lasts."""

import json
import threading
from collections import Counter
from contextlib import suppress

from nodeherd.model.errors import Conflict, Refused, Unavailable
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd_lab.server import Resources
from nodeherd_lab.workloads import PODS
from tests.support.waiting import wait_for

NODES = "/api/v1/nodes"


def taints_of(node):
    return [taint["key"] for taint in node["spec"].get("taints", ())]


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


def is_serving(pod):
    """Not by readiness, which Kubernetes itself withdraws after an outage of the API server."""
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


class ClusterWatch(Resources):
    def __init__(self, api):
        super().__init__()
        self._api = api
        self._objects = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()
        # After each change: how many nodes are retiring, and how many pods of each app serve.
        self.retiring, self.serving = [], []

    def _open(self):
        self.callback(self._stop.set)
        for path in (NODES, PODS):
            # Not waited for: a watch ends only with its next event.
            threading.Thread(target=self._follow, args=(path,), daemon=True).start()
        wait_for(lambda: self.retiring and self.serving, "the watch's lists")

    def forget_the_past(self):
        with self._lock:
            del self.retiring[:-1], self.serving[:-1]

    def pods(self):
        with self._lock:
            return list(self._objects[PODS].values())

    def _follow(self, path):
        while not self._stop.is_set():
            # The API server may be restarting, and may have cut an event short.
            with suppress(Conflict, Refused, Unavailable, json.JSONDecodeError):
                self._list_and_watch(path)
            self._stop.wait(0.1)

    def _list_and_watch(self, path):
        listed = self._api.get(path)
        objects = {each["metadata"]["uid"]: each for each in listed["items"]}
        self._note(path, objects)
        query = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
        for event in map(json.loads, self._api.lines(path, query, read_timeout=3600)):
            if event["type"] == "ERROR" or self._stop.is_set():
                return
            uid = event["object"]["metadata"]["uid"]
            objects[uid] = event["object"]
            if event["type"] == "DELETED":
                del objects[uid]
            self._note(path, objects)

    def _note(self, path, objects):
        with self._lock:
            self._objects[path] = dict(objects)
            if path == NODES:
                self.retiring.append(sum(RETIRING_TAINT in taints_of(n) for n in objects.values()))
            else:
                serving = filter(is_serving, objects.values())
                self.serving.append(Counter(map(app_of, serving)))
