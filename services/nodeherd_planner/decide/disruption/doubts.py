"""When unsure, never remove."""

from nodeherd.model.durations import format_duration
from nodeherd.model.groups import CloudPoll
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Listed
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.situation import Situation


def doubt(situation: Situation) -> Keep | None:
    """Why no removal may start and no ruling may be renewed."""
    if stale := _stale_view(situation) or situation.fleet.awaiting_poll:
        return Keep(NodeReason.STALE_VIEW, stale)
    if situation.fleet.unhealthy:
        return Keep(NodeReason.TOO_MANY_UNREADY, situation.fleet.unhealthy)
    return None


def _stale_view(situation: Situation) -> str:
    records, fresh_at = situation.snapshot.records, situation.snapshot.ledger.fresh_at
    policy = situation.policy.disruption
    if fresh_at is None or situation.preview:
        return ""
    if situation.now - fresh_at > policy.max_mirror_age:
        return f"the watcher has been silent for over {format_duration(policy.max_mirror_age)}"
    for poll in records[CloudPoll].values():
        if situation.now - poll.started_at > policy.max_cloud_poll_age:
            age = format_duration(policy.max_cloud_poll_age)
            return f"the cloud has not been read for over {age}"
    if not records[Node]:
        return "the list of nodes is empty"
    if not records[Pod] and "Pod" not in records[Listed]:
        return "the pods have not been listed"
    return ""
