"""Why a pod waits, and why a node stays or went."""

import re

from msgspec.structs import replace

from nodeherd.model.base import Answer
from nodeherd.model.errors import BadInput, NotFound
from nodeherd.model.history import Entry
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Scope
from nodeherd.model.pod_verdicts import PodReason, PodVerdict
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Retire
from nodeherd.operations.installation import Installation
from nodeherd.operations.remedies import NODE_REMEDIES, POD_REMEDIES
from nodeherd.operations.status import STALE_AFTER, open_actions
from nodeherd.store.history import History
from nodeherd.store.verdicts import Verdicts, read_verdicts

_NAME = r"[A-Za-z0-9][A-Za-z0-9._:-]{0,252}"
_SUBJECT = re.compile(rf"(?:pods?|po)/(?P<pod>{_NAME}/{_NAME})|(?:nodes?|no)/(?P<node>{_NAME})")


class Why(Answer, frozen=True):
    subject: str
    # A verdict's outcome, or `scheduled`, `removed` or `undecided`.
    outcome: str
    reason: str
    message: str
    # When that was decided.
    at: float
    # Whether the planner has been silent since for too long.
    stale: bool = False
    # What would change it, and when it changes by itself.
    remedy: str = ""
    until: float | None = None
    group: str = ""
    node: str = ""
    blocker: str = ""
    # For a pod that cannot be placed: each group's cause.
    causes: dict[str, str] = {}
    # For a node: where each of its pods is to go.
    moves: dict[str, str] = {}
    # The id of the action that is removing the node, or did.
    action: str = ""
    # For a node: why it is out of date.
    outdated: str = ""
    other_blockers: tuple[str, ...] = ()


def why(installation: Installation, subject: str) -> Why:
    """`subject` is `pod/NAMESPACE/NAME` or `node/NAME`. Raises NotFound for a stranger."""
    pod, node = parse_subject(subject)
    return _why_pod(installation, pod) if pod else _why_node(installation, node)


def parse_subject(subject: str) -> tuple[str, str]:
    """A pod's key and a node's name, one of which is empty."""
    found = _SUBJECT.fullmatch(subject.strip())
    if found is None:
        raise BadInput(f"{subject[:300]!r}: expected pod/NAMESPACE/NAME or node/NAME")
    return found["pod"] or "", found["node"] or ""


def _why_pod(installation: Installation, key: str) -> Why:
    subject, now = f"pod/{key}", installation.clock()
    latest = read_verdicts(installation.store, Scope.GROW) or Verdicts(0.0)
    if verdict := next((one for one in latest.pods if one.pod == key), None):
        limited = verdict.reason in (PodReason.GROUPS_HELD_BACK, PodReason.PRICE_CAP_REACHED)
        held_back = verdict.causes if limited else {}
        back_offs = (until for group, until in latest.back_offs.items() if group in held_back)
        return replace(
            _decided(subject, verdict, latest.at, now),
            remedy=POD_REMEDIES.get(verdict.reason, ""),
            until=verdict.until or min(back_offs, default=None),
            node=verdict.node,
            causes=verdict.causes,
        )
    pod = installation.records()[Pod].get(key)
    if pod is None:
        raise NotFound(f"there is no pod {key} in {installation.cluster_name}, or it has finished")
    if not pod.node:
        return _undecided(subject, now)
    message = f"it is on {pod.node}, so it needs no new node"
    return Why(subject, "scheduled", "Scheduled", message, now, node=pod.node)


def _why_node(installation: Installation, name: str) -> Why:
    subject, now = f"node/{name}", installation.clock()
    latest = read_verdicts(installation.store, Scope.DISRUPT) or Verdicts(0.0)
    verdict = next((one for one in latest.nodes if one.node == name), None)
    if under_way := _being_removed(installation, name, verdict):
        return under_way
    removal = History(installation.store).removal_of(name)
    # A later node may have the same name.
    outdated = verdict is None or verdict.outcome is NodeOutcome.REMOVE
    if removal and removal.removed and (outdated or removal.at >= latest.at):
        return _removed(subject, removal, removal.removed)
    if verdict is None:
        if name not in installation.records()[Node]:
            if removal and removal.interrupted:
                about = NodeReason.INTERRUPTED, removal.summary, removal.at
                return Why(subject, "removed", *about, action=removal.id)
            raise NotFound(f"there is no node {name}, and history shows no removal of one")
        return _undecided(subject, now)
    return replace(
        _decided(subject, verdict, latest.at, now),
        remedy=NODE_REMEDIES.get(verdict.reason, ""),
        until=verdict.until,
        blocker=verdict.blocker,
        other_blockers=verdict.other_blockers,
        outdated=verdict.outdated,
        moves=verdict.moves,
    )


def _decided(subject: str, verdict: PodVerdict | NodeVerdict, at: float, now: float) -> Why:
    stale = now - at > STALE_AFTER
    return Why(
        subject, verdict.outcome, verdict.reason, verdict.message, at, stale, group=verdict.group
    )


def _being_removed(
    installation: Installation, name: str, verdict: NodeVerdict | None
) -> Why | None:
    for action in open_actions(installation):
        if isinstance(retire := action.intent, Retire) and retire.node == name:
            # Only a plan that has seen the drain knows what it waits for.
            seen = verdict and verdict.reason is NodeReason.RETIRING
            planned = verdict.message if verdict and seen else retire.message
            return Why(
                f"node/{name}",
                NodeOutcome.REMOVE,
                NodeReason.RETIRING,
                "; ".join(filter(None, (planned, action.message))),
                action.created_at,
                remedy=NODE_REMEDIES[NodeReason.RETIRING],
                group=retire.group,
                moves=verdict.moves if verdict else {},
                action=action.id,
                outdated=verdict.outdated if verdict else "",
            )
    return None


def _removed(subject: str, removal: Entry, retire: Retire) -> Why:
    return Why(
        subject,
        "removed",
        retire.cause.capitalize(),
        removal.message,
        removal.at,
        group=retire.group,
        action=removal.id,
    )


def _undecided(subject: str, now: float) -> Why:
    remedy = "If this lasts, see in `status` whether the planners are running."
    return Why(subject, "undecided", "NotPlannedYet", "no plan has seen it yet", now, remedy=remedy)
