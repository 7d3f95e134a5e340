"""Claims that keep a pod from every node."""

from nodeherd.model.pods import Shape
from nodeherd.model.records import Records
from nodeherd.model.storage import Claim, StorageClass, Volume
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import Mounting
from nodeherd_planner.decide.scheduling.refusals import Cause, Refusal


def obstacle(layout: Layout, shape: Shape) -> Refusal | None:
    for name in shape.claims:
        if name in shape.fresh_claims:
            continue
        claim = layout.records[Claim].get(f"{shape.namespace}/{name}")
        fault = _fault(layout.records, claim) if claim else "does not exist"
        if claim and is_exclusive(claim) and layout.tally(Mounting(shape.namespace, name)).any():
            fault = fault or "is ReadWriteOncePod, and another pod uses it"
        if fault:
            return Refusal(Cause.CLAIM, f"its claim {name} {fault}", name)
    return None


def name_of(claim: Claim) -> str:
    return claim.key.partition("/")[2]


def is_exclusive(claim: Claim) -> bool:
    return "ReadWriteOncePod" in claim.access_modes


def _fault(records: Records, claim: Claim) -> str:
    if claim.lost:
        return "has lost its volume"
    if claim.deleting:
        return "is being deleted"
    if claim.volume:
        exists = claim.volume in records[Volume]
        return "" if exists else f"is bound to the volume {claim.volume}, which does not exist"
    storage_class = records[StorageClass].get(claim.storage_class)
    if claim.storage_class and storage_class is None:
        return f"names the StorageClass {claim.storage_class}, which does not exist"
    if storage_class is None or not storage_class.waits_for_consumer:
        return "is not bound yet, and does not wait for a node"
    return ""
