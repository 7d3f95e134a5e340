"""The flags and pauses that stop removals."""

from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pauses import Activity, pause_on
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.situation import Situation


def scale_down_stopped(situation: Situation, group: str) -> Keep | None:
    if not situation.policy.up.scaling:
        return Keep(NodeReason.DISABLED, "scaling is off (--scaling=false)")
    if yielding := situation.fleet.yielding:
        return Keep(NodeReason.LEASE_NOT_HELD, yielding)
    if not situation.policy.down.scale_down_enabled:
        return Keep(NodeReason.DISABLED, "scale-down is off (--scale-down-enabled=false)")
    return paused(situation, Activity.SCALE_DOWN, group)


def paused(situation: Situation, activity: Activity, group: str) -> Keep | None:
    config = situation.snapshot.records.config(PAUSES_CONFIG)
    if pause := pause_on(config, activity, group, situation.now):
        return Keep(NodeReason.PAUSED, f"{activity} is {pause}", until=pause.until)
    return None
