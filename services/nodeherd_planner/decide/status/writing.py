"""When the status is written."""

from msgspec.structs import replace

from nodeherd.model.actions import Intent, Report
from nodeherd.model.plans import Plan
from nodeherd.model.scaling_lease import LEASE_NAME, ScalingLease
from nodeherd.model.status import WriteStatus
from nodeherd_planner.decide.expectations import is_in_flight
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.status.conditions import current_status
from nodeherd_planner.decide.status.events import due_events

# As often as Cluster Autoscaler writes it. With 500 groups it is a large object.
SHORTEST_GAP = 10.0
# Alerts on its age must be able to tell a quiet cluster from a dead autoscaler.
BEAT = 60.0


def with_status(situation: Situation, made: Plan) -> Plan:
    """Adds to a disrupt plan. Only the holder of the Lease writes the status."""
    lease = situation.snapshot.records[ScalingLease].get(LEASE_NAME)
    if lease is None or lease.obstacle or not situation.policy.status.write_status_configmap:
        return made
    now, memory = situation.now, situation.memory.disrupt.status
    intents: list[Intent] = []
    busy = is_in_flight(situation, lambda intent: isinstance(intent, WriteStatus))
    if memory.written and not busy:  # An Event needs its object to exist.
        news = due_events(situation)
        if notices := tuple(event for key, event in news.items() if key not in memory.reported):
            intents.append(Report(notices))
        memory = replace(memory, reported=tuple(news))
    status = current_status(situation, made.memory.disrupt.unneeded_since, memory.written)
    due_at = memory.written_at + (BEAT if status == memory.written else SHORTEST_GAP)
    if now >= due_at and not busy:
        intents.append(status)
        memory = replace(memory, written=status, written_at=now)
    wake_at = due_at if now < due_at else now + SHORTEST_GAP
    return replace(
        made,
        memory=replace(made.memory, disrupt=replace(made.memory.disrupt, status=memory)),
        intents=(*made.intents, *intents),
        wake_at=min(wake_at, made.wake_at or wake_at),
    )
