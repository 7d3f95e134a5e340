"""A pod is never moved: it ends, and its owner makes another, which may differ from it."""

from msgspec.structs import replace

from nodeherd.model.pods import Owner, Shape
from nodeherd.model.quantities import most
from nodeherd.model.records import Records
from nodeherd.model.storage import Claim, StorageClass
from nodeherd.model.workloads import Controller


def successor_shape(records: Records, shape: Shape, owner: Owner | None) -> Shape:
    """The same shape if nothing differs.

    A pod may have been shrunk in place, or its StatefulSet's template raised. Where the pod is the
    larger, a webhook may have made it so, and will do so again.
    """
    controller = owner and records[Controller].get(f"{owner.kind}/{shape.namespace}/{owner.name}")
    requests = shape.requests
    if controller and not controller.requests.items() <= requests.items():
        requests = most([requests, controller.requests])
    fresh = tuple(name for name in shape.ephemeral_claims if _follows_pod(records, shape, name))
    if (requests, fresh) == (shape.requests, shape.fresh_claims):
        return shape
    return replace(shape, requests=requests, fresh_claims=fresh).keyed()


def _follows_pod(records: Records, shape: Shape, name: str) -> bool:
    """With `Immediate` binding the driver picks the place, and the old volume is our best guess."""
    claim = records[Claim].get(f"{shape.namespace}/{name}")
    storage_class = claim and records[StorageClass].get(claim.storage_class)
    return bool(storage_class and storage_class.waits_for_consumer)
