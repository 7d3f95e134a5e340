import secrets
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from nodeherd.model.errors import NotFound
from nodeherd.runtime.health import Health
from nodeherd_watcher.service import watching
from nodeherd_watcher.term import Surroundings
from tests.support.watching import Follower


class Space:
    """A namespace on the shared control plane, which removes what it was asked to create."""

    def __init__(self, api, stack):
        self.api, self._stack = api, stack
        self.name = f"watcher-{secrets.token_hex(4)}"
        self.pods = f"/api/v1/namespaces/{self.name}/pods"
        self.lease = f"/apis/coordination.k8s.io/v1/namespaces/{self.name}/leases/nodeherd-watcher"
        self.create("/api/v1/namespaces", self.name)

    def create(self, collection, name, metadata=None, **body):
        self.api.request("POST", collection, {"metadata": {"name": name} | (metadata or {})} | body)
        self._stack.callback(self.delete, f"{collection}/{name}")

    def delete(self, path):
        with suppress(NotFound):
            self.api.request("DELETE", path, {"gracePeriodSeconds": 0})

    def pod(self, name, scheduler="none", metadata=None, **container):
        containers = [{"name": "main", "image": "app", **container}]
        spec = {"schedulerName": scheduler, "containers": containers}
        self.create(self.pods, name, metadata, spec=spec)
        return f"{self.name}/{name}"

    def node(self, **body):
        name = f"{self.name}-{secrets.token_hex(2)}"
        self.create("/api/v1/nodes", name, **body)
        return name


@pytest.fixture
def space(control_plane):
    with ExitStack() as stack:
        yield Space(control_plane.api, stack)


@pytest.fixture
def stream(store):
    return Follower(store)


@pytest.fixture
def start_watcher(space, store, monkeypatch):
    """Watchers in this process, with shorter periods than the product's."""
    monkeypatch.setattr("nodeherd_watcher.service.RETRY_PERIOD", 0.2)
    monkeypatch.setattr("nodeherd_watcher.publisher.BEAT_EVERY", 0.1)
    monkeypatch.setattr("nodeherd_watcher.cloud_poller.SHORTEST_GAP", 0.1)
    monkeypatch.setattr("nodeherd.runtime.health._LONGEST_RETRY", 0.4)
    with ExitStack() as stack:

        def start(api=space.api, store=store, **more):
            own = stack.enter_context(ExitStack())
            watcher = SimpleNamespace(health=Health(), woken=[], stop=own.close)
            world = Surroundings(
                api, space.name, store, watcher.woken.append, watcher.health, **more
            )
            own.enter_context(watching(world))
            return watcher

        yield start
