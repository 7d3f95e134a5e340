"""The model cluster with cycling's resources, which keep an API server's rules on versions."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from nodeherd.model.cycling import CycleRequest, Standing
from nodeherd.model.errors import Conflict, NotFound
from tests.simulation.cluster import ModelCluster


class CyclingCluster(ModelCluster):
    def __init__(self, datacenter):
        super().__init__(datacenter)
        self.requests = {}
        self.others = {}
        # Every phase written, in order.
        self.phases = []
        self.created = Counter()
        # By uid: how each request ended, which outlasts its deletion.
        self.endings = {}

    def records(self):
        yield from super().records()
        yield from self.requests.values()
        yield from self.others.values()

    def put_request(self, request):
        if request.deleting and not request.held:
            del self.requests[request.key]
        else:
            self.requests[request.key] = replace(request, resource_version=str(next(self._serial)))

    def cycle_request(self, key):
        return self.requests.get(key)

    def create_request(self, new):
        key = f"{new.namespace}/{new.name}"
        if key in self.requests:
            raise Conflict(key)
        self.created[new.origin] += 1
        uid = f"uid-{next(self._serial)}"
        self.put_request(CycleRequest(key, uid, "", new.spec, created_at=self.now))

    def update_request(self, live, standing):
        if self.requests.get(live.key) != live:
            raise Conflict(live.key)
        self.phases.append(standing.phase)
        stored = msgspec.json.decode(msgspec.json.encode(standing), type=Standing)
        if stored.phase.is_final:
            self.endings[live.uid] = stored
        self.put_request(replace(live, standing=stored, held=not standing.phase.is_final))

    def cancel_request(self, key, by):
        if key not in self.requests:
            raise NotFound(key)
        self.put_request(replace(self.requests[key], cancelled_by=by))

    def delete_unready_pod(self, pod, _unready_before):
        return not pod.ready and self.pods.pop(pod.key, None) is not None

    def delete_request(self, key, uid):
        if (live := self.requests.get(key)) and live.uid == uid:
            self.put_request(replace(live, deleting=True))
