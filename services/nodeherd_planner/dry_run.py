"""A planner beside a running autoscaler: logs each action once, and how that one differs.

Nothing that a dry run decides comes true, so every later plan wants the same again.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeherd.model.actions import Grow, Intent, Outcome, describe
from nodeherd.model.cycling_actions import CreateRequest
from nodeherd.model.durations import format_duration
from nodeherd.model.groups import Group
from nodeherd.model.history import Entry, Kind, Topic, is_routine, recurring_id
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeOutcome, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.retirement import Retire
from nodeherd.store.dry_run import KEPT_FOR, DryRunAction, DryRunState, read_dry_run, save_dry_run
from nodeherd.store.history import History
from nodeherd.store.store import Store
from nodeherd_planner.decision import Decision, Look

# How long the running autoscaler has to do the same, and how long an action is remembered.
PATIENCE = 120.0


class DryRunPlanner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._history = History(store)
        # The nodes that the last plan would keep.
        self._needed: dict[str, NodeVerdict] = {}

    def to_commit(self, look: Look, made: Plan) -> Plan:
        """The plan's new actions, and a memory that does not count their nodes as coming."""
        logged = read_dry_run(self._store, look.input.scope).by_subject
        new = tuple(one for one in made.intents if not is_routine(one) and _is_new(one, logged))
        before = look.reading.memory.grow
        grow = replace(
            made.memory.grow,
            placements=before.placements,
            purchase_backoffs=before.purchase_backoffs,
            spare_backoffs=before.spare_backoffs,
        )
        return replace(made, intents=new, memory=replace(made.memory, grow=grow))

    def compare(self, decision: Decision) -> None:
        now, scope = decision.input.now, decision.input.scope
        before = read_dry_run(self._store, scope)
        sizes = {key: one.target_size or 0 for key, one in decision.snapshot.records[Group].items()}
        if scope is Scope.GROW:
            notes = list(_other_growth(before, sizes))
        else:
            notes = self._other_removals(decision, before)
        logged = _remembered(before, sizes, decision.plan.intents, now)
        for subject, action in logged.items():
            if _is_overdue(action, now):
                logged[subject] = replace(action, overdue=True)
                notes.append(
                    f"did not {describe(action.intent)} within {format_duration(PATIENCE)}"
                )
        save_dry_run(self._store, scope, DryRunState(logged, sizes))
        for note in notes:
            self._history.add(
                Entry(
                    # The same for every planner that sees it.
                    recurring_id("other", note, now),
                    Kind.ACTION,
                    now,
                    f"the running autoscaler {note}",
                    Outcome.DRY_RUN,
                    topic=Topic.DIFFERENCE,
                    decision=str(decision.seen.position),
                )
            )

    def _other_removals(self, decision: Decision, logged: DryRunState) -> list[str]:
        nodes, memory = decision.snapshot.records[Node], decision.plan.memory.disrupt
        leaving = {name for name, node in nodes.items() if node.has_taint(RETIRING_TAINT)}
        needed = self._needed
        self._needed = {
            verdict.node: verdict
            for verdict in decision.plan.nodes
            if verdict.outcome is NodeOutcome.KEEP
            and verdict.node not in leaving
            and verdict.node not in memory.unneeded_since
        }
        return [
            f"is removing {name}; nodeherd would keep it: {needed[name].message}"
            for name in sorted(leaving.intersection(needed))
            if f"retire {name}" not in logged.by_subject
        ]


def _is_new(intent: Intent, logged: dict[str, DryRunAction]) -> bool:
    action = logged.get(_subject(intent))
    return action is None or _buys_more(intent, action.intent)


def _buys_more(intent: Intent, logged: Intent) -> bool:
    """A live run would have made the larger purchase already, and would not follow it with less."""
    return isinstance(intent, Grow) and isinstance(logged, Grow) and intent.target > logged.target


def _other_growth(before: DryRunState, sizes: dict[str, int]) -> Iterator[str]:
    planned = [one.intent for one in before.by_subject.values() if isinstance(one.intent, Grow)]
    for name, size in sorted(sizes.items()):
        added = size - before.sizes.get(name, size)
        if added > 0 and not any((grow.group, grow.target) == (name, size) for grow in planned):
            ours = " and ".join(map(describe, planned)) or "buy nothing"
            yield f"grew {name} by {added} to {size}; nodeherd would {ours}"


def _remembered(
    before: DryRunState, sizes: dict[str, int], intents: tuple[Intent, ...], now: float
) -> dict[str, DryRunAction]:
    grown = {f"grow {name}" for name, size in sizes.items() if size > before.sizes.get(name, size)}
    logged = {key: action for key, action in before.by_subject.items() if key not in grown}
    for intent in intents:
        if not is_routine(intent):
            action = logged.get(_subject(intent)) or DryRunAction(intent, now, now)
            if not _buys_more(action.intent, intent):
                action = replace(action, intent=intent, last_at=now)
            logged[_subject(intent)] = action
    return {subject: one for subject, one in logged.items() if now <= _forgotten_at(one)}


def _forgotten_at(action: DryRunAction) -> float:
    # An observer proposes a request only at each of its rounds.
    return action.last_at + (KEPT_FOR if isinstance(action.intent, CreateRequest) else PATIENCE)


def _is_overdue(action: DryRunAction, now: float) -> bool:
    scales = isinstance(action.intent, Grow | Retire)
    return scales and not action.overdue and action.last_at == now >= action.since + PATIENCE


def _subject(intent: Intent) -> str:
    match intent:
        case Grow():
            return f"grow {intent.group}"
        case Retire():
            return f"retire {intent.node}"
        case CreateRequest(request):
            return f"cycle {request.origin}"
    return describe(intent)
