"""Runs watchers, and reads what they publish."""

import sys

from nodeherd.model.records import Records
from nodeherd.runtime.processes import Child
from nodeherd.store.events import EventReader
from tests.support.waiting import wait_for


def watcher_process(kubeconfig, redis_url, namespace, log):
    """`nodeherd run watcher`, with no cloud."""
    flags = {
        "kubeconfig": kubeconfig,
        "redis-url": redis_url,
        "namespace": namespace,
        "cluster-name": "lab",
        "address": "127.0.0.1:0",
        "scaling": "false",
        "cycling": "false",
    }
    command = [sys.executable, "-m", "nodeherd_cli", "run", "watcher"]
    return Child("watcher", command + [f"--{flag}={to}" for flag, to in flags.items()], log=log)


class Follower:
    """Mirrors the stream as a planner does, and keeps every change."""

    def __init__(self, store):
        self._reader = EventReader(store)
        self.records = Records()
        self.changes = []
        self.position = None
        self.latest = None

    def catch_up(self):
        self.latest = found = self._reader.read(self.position)
        if found:
            self.position = found.position
            self.records = found.restart or self.records
            self.changes += found.changes
            for change in found.changes:
                self.records.apply(change)
        return found

    def wait(self, condition, what):
        return wait_for(lambda: self.catch_up() and condition(), what)

    def wait_for_record(self, kind, key):
        return self.wait(lambda: self.records[kind].get(key), f"{kind.__name__} {key}")

    def touched(self, kind):
        """The keys of that kind's puts and deletes, in order."""
        keys = []
        for change in self.changes:
            keys += [put.key for put in change.puts if isinstance(put, kind)]
            keys += [key for name, key in change.deletes if name == kind.__name__]
        return keys
