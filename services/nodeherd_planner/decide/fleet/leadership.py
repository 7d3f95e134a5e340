"""nodeherd scales only while it has Cluster Autoscaler's Lease to itself."""

from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.records import Records
from nodeherd.model.scaling_lease import LEASE_NAME, ScalingLease, how_to_get_the_lease


def why_not_leader(records: Records) -> str:
    """Empty if it may scale. A dry run or a file has no Lease, and plans as if it had."""
    lease = records[ScalingLease].get(LEASE_NAME)
    return lease.obstacle if lease else ""


def how_to_lead(records: Records) -> str:
    return how_to_get_the_lease(records.config(PAUSES_CONFIG))
