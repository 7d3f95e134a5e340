"""What the recommended settings would save, beyond what the given ones do."""

from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.pods import Pod
from nodeherd.model.policy import Policy
from nodeherd.model.policy.recommended import with_recommended
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot

# No one has asked for this second preview, so it is left out where it would take long.
_MOST_NODES = 500
_MOST_PODS = 15_000


def recommended_saving(
    snapshot: Snapshot, memory: Memory, policy: Policy, now: float, preview: Plan | None = None
) -> float | None:
    """Per hour, or None if the cluster is too large. `preview` is the plan under `policy`."""
    nodes, pods = snapshot.records[Node], snapshot.records[Pod]
    if policy.down.replace_with_cheaper or not (nodes and pods):
        return 0.0
    if len(nodes) > _MOST_NODES or len(pods) > _MOST_PODS:
        return None
    given = (preview or plan(snapshot, memory, policy, now, Scope.PREVIEW)).cost
    better = plan(snapshot, memory, with_recommended(policy), now, Scope.PREVIEW).cost
    return max(round(better.net_saving - given.net_saving, 6), 0.0)
