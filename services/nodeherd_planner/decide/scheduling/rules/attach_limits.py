"""A CSI driver attaches only so many volumes to a node."""

from collections.abc import Iterator

import numpy as np

from nodeherd.model.pods import Disk, Shape
from nodeherd_planner.decide.scheduling.disks import disks_of
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal

_NO_LIMIT = -1


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    if shape.claims or shape.inline_disks:
        disks = disks_of(layout.records, shape)
        for driver in sorted({disk.driver for disk in disks}):
            yield _within_limit(layout, driver, [disk for disk in disks if disk.driver == driver])


def _within_limit(layout: Layout, driver: str, wanted: list[Disk]) -> Check:
    limits = layout.nodes.column(_limit, driver).amounts()
    left = np.maximum(limits - layout.disk_counts(driver), 0)
    # As in the scheduler, a wanted volume that is attached but not in use is counted again.
    needed = np.full(len(layout.nodes), len(wanted))
    for disk in wanted:
        needed[layout.rows_mounting(disk)] -= 1

    def refusal(row: int) -> Refusal:
        message = (
            f"needs {needed[row]} {driver} volume slot{'s' if needed[row] > 1 else ''}, "
            f"has {left[row]} of {limits[row]} free"
        )
        return Refusal(Cause.ATTACH_LIMIT, message, driver, int(needed[row]), int(left[row]))

    return Check((limits == _NO_LIMIT) | (needed <= left), refusal)


def _limit(host: Host, driver: str) -> int:
    return host.attach_limits.get(driver, _NO_LIMIT)
