"""A planner beside a running autoscaler: says each wish once, and notes what that one does instead.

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
from nodeherd.store.history import History
from nodeherd.store.store import Store
from nodeherd.store.wishes import KEPT_FOR, Wish, Wishes, read_wishes, save_wishes
from nodeherd_planner.decision import Decision, Look

# How long the running autoscaler has to do the same, and how long a wish outlasts its last plan.
PATIENCE = 120.0


class Rehearsal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._history = History(store)
        # The nodes that the last plan had no wish to remove.
        self._needed: dict[str, NodeVerdict] = {}

    def to_commit(self, look: Look, made: Plan) -> Plan:
        """The plan's new wishes, and a memory that expects no node to come of them."""
        wishes = read_wishes(self._store, look.input.scope).by_subject
        new = tuple(one for one in made.intents if not is_routine(one) and _is_new(one, wishes))
        before = look.reading.memory.grow
        grow = replace(made.memory.grow, seats=before.seats, trials=before.trials)
        return replace(made, intents=new, memory=replace(made.memory, grow=grow))

    def compare(self, decision: Decision) -> None:
        now, scope = decision.input.now, decision.input.scope
        before = read_wishes(self._store, scope)
        sizes = {key: one.target_size or 0 for key, one in decision.snapshot.records[Group].items()}
        if scope is Scope.GROW:
            notes = list(_other_growth(before, sizes))
        else:
            notes = self._other_removals(decision, before)
        wishes = _remembered(before, sizes, decision.plan.intents, now)
        for subject, wish in wishes.items():
            if _is_overdue(wish, now):
                wishes[subject] = replace(wish, overdue=True)
                notes.append(f"did not {describe(wish.intent)} within {format_duration(PATIENCE)}")
        save_wishes(self._store, scope, Wishes(wishes, sizes))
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

    def _other_removals(self, decision: Decision, wishes: Wishes) -> list[str]:
        nodes, memory = decision.snapshot.records[Node], decision.plan.memory.disrupt
        leaving = {name for name, node in nodes.items() if node.has_taint(RETIRING_TAINT)}
        needed, self._needed = (
            self._needed,
            {
                verdict.node: verdict
                for verdict in decision.plan.nodes
                if verdict.outcome is NodeOutcome.KEEP
                and verdict.node not in leaving
                and verdict.node not in memory.unneeded_since
            },
        )
        return [
            f"is removing {name}; nodeherd would keep it: {needed[name].message}"
            for name in sorted(leaving.intersection(needed))
            if f"retire {name}" not in wishes.by_subject
        ]


def _is_new(intent: Intent, wishes: dict[str, Wish]) -> bool:
    wish = wishes.get(_subject(intent))
    return wish is None or (isinstance(intent, Grow) and wish.intent != intent)


def _other_growth(before: Wishes, sizes: dict[str, int]) -> Iterator[str]:
    wished = [one.intent for one in before.by_subject.values() if isinstance(one.intent, Grow)]
    for name, size in sorted(sizes.items()):
        added = size - before.sizes.get(name, size)
        if added > 0 and not any((grow.group, grow.target) == (name, size) for grow in wished):
            ours = " and ".join(map(describe, wished)) or "buy nothing"
            yield f"grew {name} by {added} to {size}; nodeherd would {ours}"


def _remembered(
    before: Wishes, sizes: dict[str, int], intents: tuple[Intent, ...], now: float
) -> dict[str, Wish]:
    grown = {f"grow {name}" for name, size in sizes.items() if size > before.sizes.get(name, size)}
    wishes = {key: wish for key, wish in before.by_subject.items() if key not in grown}
    for intent in intents:
        if not is_routine(intent):
            wish = wishes.get(_subject(intent)) or Wish(intent, now, now)
            wishes[_subject(intent)] = replace(wish, intent=intent, last_at=now)
    return {
        subject: wish
        for subject, wish in wishes.items()
        # An observer wishes for a request only at each of its rounds.
        if now <= wish.last_at + (KEPT_FOR if isinstance(wish.intent, CreateRequest) else PATIENCE)
    }


def _is_overdue(wish: Wish, now: float) -> bool:
    scales = isinstance(wish.intent, Grow | Retire)
    return scales and not wish.overdue and wish.last_at == now >= wish.since + PATIENCE


def _subject(intent: Intent) -> str:
    match intent:
        case Grow():
            return f"grow {intent.group}"
        case Retire():
            return f"retire {intent.node}"
        case CreateRequest(request):
            return f"cycle {request.origin}"
    return describe(intent)
