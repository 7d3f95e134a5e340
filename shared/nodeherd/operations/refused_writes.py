"""Writes that are being refused. None can be tried without making it, so history must tell."""

import re
from collections.abc import Iterator

from nodeherd.model.actions import (
    TERMINATED,
    TERMINATION_REFUSED,
    Action,
    Outcome,
    RemoveUnregistered,
    describe,
)
from nodeherd.model.history import is_routine
from nodeherd.model.ledger import LedgerView
from nodeherd.model.retirement import Retire
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.history import recent_entries
from nodeherd.operations.installation import Installation, open_actions

GRANT = "Grant it. docs/aws.md and docs/gce.md list the permissions."
_ADMIT = "Grant the right that the reply names, or exempt nodeherd from that webhook or policy."
# History has a routine write only when it fails, and then once in ten minutes.
_STILL_RECURRING = 660.0
# Only for history from release 0.1.0, which does not record whether an action was denied.
_DENIED = re.compile(
    r"AccessDenied|Unauthorized|not authorized|forbidden|permission", re.IGNORECASE
)


def refused_writes(installation: Installation, ledger: LedgerView, since: float) -> list[Finding]:
    """One finding for each kind of write and group, until such a write has gone through."""
    found: dict[tuple[type, str], Finding] = {}
    for action in open_actions(ledger):
        if action.denied and not is_routine(action.intent):
            message = f"cannot {describe(action.intent)}: {action.message}"
            found.setdefault(_kind_of(action), Finding("cloud", Level.PROBLEM, message, GRANT))
    worked = set()
    for entry in recent_entries(installation, since):
        if entry.action is None:
            continue
        action, kind = entry.action, _kind_of(entry.action)
        message = f"could not {entry.summary}: {entry.message}"
        if is_routine(action.intent):
            lasts = installation.clock() - entry.at < _STILL_RECURRING and kind not in worked
            if lasts and (action.denied or action.refusal):
                found.setdefault(kind, Finding("writes", Level.WARNING, message, _ADMIT))
        elif action.outcome is Outcome.DONE:
            worked.add(kind)
        elif kind not in worked and _was_denied(action):
            fix = f"{GRANT} Then: nodeherd replay {entry.id}"
            found.setdefault(kind, Finding("cloud", Level.PROBLEM, message, fix))
    for kind, finding in _refused_terminations(ledger):
        found.setdefault(kind, finding)
    return list(found.values())


def _refused_terminations(ledger: LedgerView) -> Iterator[tuple[tuple[type, str], Finding]]:
    """For each group whose latest attempt to terminate a machine was refused, for any cause."""
    refused: dict[str, Action] = {}
    for action in (*sorted(ledger.ended, key=lambda one: one.ended_at or 0.0), *ledger.actions):
        if isinstance(intent := action.intent, Retire | RemoveUnregistered):
            removed = isinstance(intent, RemoveUnregistered) and action.outcome is Outcome.DONE
            if removed or TERMINATED in action.stages:
                refused.pop(intent.group, None)
            elif TERMINATION_REFUSED in action.stages and action.refusal:
                refused[intent.group] = action
    fix = "Mend what the cloud's reply names, or terminate the machine yourself."
    for group, action in sorted(refused.items()):
        message = f"group {group} cannot shrink: {action.refusal}"
        yield _kind_of(action), Finding("cloud", Level.WARNING, message, fix)


def _kind_of(action: Action) -> tuple[type, str]:
    return type(action.intent), getattr(action.intent, "group", "")


def _was_denied(action: Action) -> bool:
    return bool(_DENIED.search(action.message)) if action.denied is None else action.denied
