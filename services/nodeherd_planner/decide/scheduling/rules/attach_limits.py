"""A CSI driver attaches only so many volumes to a node."""

from collections.abc import Iterator

import numpy as np

from nodeherd.model.pods import Disk, Shape
from nodeherd.model.records import Records
from nodeherd.model.storage import StorageClass, Volume
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.rules.claims import claims_of
from nodeherd_planner.decide.scheduling.usage import MOUNTS

_NO_LIMIT = -1


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    disks = disks_of(layout.records, shape)
    for driver in sorted({disk.driver for disk in disks}):
        yield _within_limit(layout, driver, {disk for disk in disks if disk.driver == driver})


def disks_of(records: Records, shape: Shape) -> set[Disk]:
    disks = set(shape.inline_disks)
    if shape.claims:
        for claim in claims_of(records, shape):
            if volume := records[Volume].get(claim.volume):
                disks.update([volume.disk] if volume.disk else [])
            elif storage_class := records[StorageClass].get(claim.storage_class):
                disks.add(Disk(storage_class.provisioner, f"for the claim {claim.key}"))
    return disks


def _within_limit(layout: Layout, driver: str, wanted: set[Disk]) -> Check:
    limits = layout.nodes.column(_limit, driver).amounts()

    def needed_and_left(row: int) -> tuple[int, int]:
        mounted = _mounted(layout, row)
        attached = sum(disk.driver == driver for disk in mounted | _attached(layout, row))
        # As in the scheduler, a wanted volume that is attached but not in use counts twice.
        return len(wanted - mounted), max(int(limits[row]) - attached, 0)

    def refusal(row: int) -> Refusal:
        needed, left = needed_and_left(row)
        message = f"needs {needed} more of {driver}'s volumes, has {left} of {limits[row]} free"
        return Refusal(Cause.ATTACH_LIMIT, message, driver, needed, left)

    # Distinct volumes are counted only on the nodes that might be near their limit.
    passes = (limits == _NO_LIMIT) | (layout.requested(MOUNTS) + len(wanted) <= limits)
    for row in np.flatnonzero(~passes).tolist():
        needed, left = needed_and_left(row)
        passes[row] = needed <= left
    return Check(passes, refusal)


def _mounted(layout: Layout, row: int) -> set[Disk]:
    shapes = [shape for shape, _, _ in layout.pods_on(row)]
    return {disk for shape in shapes for disk in disks_of(layout.records, shape)}


def _attached(layout: Layout, row: int) -> set[Disk]:
    attachments = layout.indexes.attachments_by_node.get(layout.nodes.names[row], {})
    volumes = [layout.records[Volume].get(attachment.volume) for attachment in attachments.values()]
    return {volume.disk for volume in volumes if volume and volume.disk}


def _limit(host: Host, driver: str) -> int:
    return host.attach_limits.get(driver, _NO_LIMIT)
