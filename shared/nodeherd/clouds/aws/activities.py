"""What a group is doing of its own accord: failing to launch, or refreshing its instances."""

import re
from datetime import datetime

from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.groups import Shape
from nodeherd.model.groups import LaunchFailure

_ACTIVITIES_READ = 20
_REFRESH_ENDED = ("Successful", "Failed", "Cancelled", "RollbackFailed", "RollbackSuccessful")
# Messages are free text, and many hold no code.
_CODES = {
    "InsufficientInstanceCapacity": r"InsufficientInstanceCapacity|do not have sufficient",
    "UnfulfillableCapacity": r"UnfulfillableCapacity|no Spot capacity",
    "MaxSpotInstanceCountExceeded": r"MaxSpotInstanceCountExceeded|Max spot instance count",
    "VcpuLimitExceeded": r"VcpuLimitExceeded|vCPU limit",
    "InsufficientFreeAddressesInSubnet": r"InsufficientFreeAddresses|enough free addresses",
}


class _Activity(Shape, frozen=True):
    start_time: datetime
    status_code: str
    description: str = ""
    status_message: str = ""


class _Refresh(Shape, frozen=True):
    status: str


def is_refreshing(aws: Aws, group: str) -> bool:
    newest = aws.page(
        "autoscaling:DescribeInstanceRefreshes",
        "InstanceRefreshes",
        _Refresh,
        AutoScalingGroupName=group,
        MaxRecords=1,
    )
    return any(refresh.status not in _REFRESH_ENDED for refresh in newest)


def newest_failure(aws: Aws, group: str) -> LaunchFailure | None:
    """A resize succeeds even so. None once a later launch has succeeded."""
    activities = aws.page(
        "autoscaling:DescribeScalingActivities",
        "Activities",
        _Activity,
        AutoScalingGroupName=group,
        MaxRecords=_ACTIVITIES_READ,
    )
    launches = [found for found in activities if found.description.startswith("Launching")]
    failed = [found for found in launches if found.status_code in ("Failed", "Cancelled")]
    if not failed:
        return None
    newest = max(failed, key=lambda activity: activity.start_time)
    if any(
        found.status_code == "Successful" and found.start_time > newest.start_time
        for found in launches
    ):
        return None
    message = newest.status_message or newest.description
    codes = (code for code, wording in _CODES.items() if re.search(wording, message))
    return LaunchFailure(newest.start_time.timestamp(), next(codes, "LaunchFailed"), message)
