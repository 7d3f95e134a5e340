"""A planner beside a running autoscaler: says each wish once, and notes what that one does instead.

Nothing that a dry run decides comes true, so every later plan wants the same again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from nodeherd.model.actions import Grow, Intent, Outcome, describe
from nodeherd.model.cycling_actions import CreateRequest
from nodeherd.model.durations import format_duration
from nodeherd.model.groups import Group
from nodeherd.model.history import Entry, Kind, Topic, is_routine
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeOutcome, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.retirement import Retire
from nodeherd.store.history import History
from nodeherd.store.store import Store
from nodeherd_planner.decision import Decision, Look

# How long the running autoscaler has to do the same, and how long a wish outlasts its last plan.
PATIENCE = 120.0
# The observer wishes for a request only at each of its rounds.
_REQUESTS_REMEMBERED_FOR = 86_400.0


@dataclass
class _Wish:
    intent: Intent
    since: float
    last_at: float
    overdue: bool = False

    def is_forgotten(self, now: float) -> bool:
        is_request = isinstance(self.intent, CreateRequest)
        return now > self.last_at + (_REQUESTS_REMEMBERED_FOR if is_request else PATIENCE)


class Rehearsal:
    def __init__(self, store: Store) -> None:
        self._history = History(store)
        self._wishes: dict[str, _Wish] = {}
        # From the last plan: each group's size, and the nodes that it had no wish to remove.
        self._sizes: dict[str, int] = {}
        self._needed: dict[str, NodeVerdict] = {}

    def to_commit(self, look: Look, made: Plan) -> Plan:
        """The plan's new wishes, and a memory that expects no node to come of them."""
        new = tuple(one for one in made.intents if not is_routine(one) and self._is_new(one))
        before = look.reading.memory.grow
        grow = replace(
            made.memory.grow,
            seats=before.seats,
            trials=before.trials,
            last_scale_up_at=before.last_scale_up_at,
        )
        return replace(made, intents=new, memory=replace(made.memory, grow=grow))

    def compare(self, decision: Decision) -> None:
        now, grows = decision.input.now, decision.input.scope is Scope.GROW
        found = list(self._other_growth(decision) if grows else self._other_removals(decision))
        self._remember(decision)
        for number, text in enumerate([*found, *self._overdue(now)]):
            entry_id = f"other-{decision.input.scope[0]}{now * 1000:.0f}-{number}"
            self._history.add(
                Entry(
                    entry_id,
                    Kind.ACTION,
                    now,
                    text,
                    Outcome.DRY_RUN,
                    topic=Topic.DIFFERENCE,
                    decision=str(decision.seen.position),
                )
            )

    def _is_new(self, intent: Intent) -> bool:
        wish = self._wishes.get(_subject(intent))
        return wish is None or (isinstance(intent, Grow) and wish.intent != intent)

    def _remember(self, decision: Decision) -> None:
        now = decision.input.now
        for intent in decision.plan.intents:
            if not is_routine(intent):
                wish = self._wishes.setdefault(_subject(intent), _Wish(intent, now, now))
                wish.intent, wish.last_at = intent, now
        self._wishes = {key: one for key, one in self._wishes.items() if not one.is_forgotten(now)}

    def _overdue(self, now: float) -> Iterator[str]:
        for wish in self._wishes.values():
            scales = isinstance(wish.intent, Grow | Retire)
            if scales and not wish.overdue and wish.last_at == now >= wish.since + PATIENCE:
                wish.overdue = True
                waited = format_duration(PATIENCE)
                yield f"in {waited}, the running autoscaler did not {describe(wish.intent)}"

    def _other_growth(self, decision: Decision) -> Iterator[str]:
        groups = decision.snapshot.records[Group]
        before, self._sizes = self._sizes, {k: one.target_size or 0 for k, one in groups.items()}
        wished = [one.intent for one in self._wishes.values() if isinstance(one.intent, Grow)]
        for name, size in sorted(self._sizes.items()):
            if size <= before.get(name, size):
                continue
            self._wishes.pop(f"grow {name}", None)
            if not any(grow.group == name and grow.target == size for grow in wished):
                ours = " and ".join(map(describe, wished)) or "buy nothing"
                theirs = f"grew {name} by {size - before[name]} to {size}"
                yield f"the running autoscaler {theirs}; nodeherd would {ours}"

    def _other_removals(self, decision: Decision) -> Iterator[str]:
        nodes, unneeded = decision.snapshot.records[Node], decision.plan.memory.disrupt
        leaving = {name for name, node in nodes.items() if node.has_taint(RETIRING_TAINT)}
        for name in sorted(leaving.intersection(self._needed)):
            kept = self._needed[name].message
            yield f"the running autoscaler is removing {name}; nodeherd would keep it: {kept}"
        self._needed = {
            verdict.node: verdict
            for verdict in decision.plan.nodes
            if verdict.outcome is NodeOutcome.KEEP
            and verdict.node not in leaving
            and verdict.node not in unneeded.unneeded_since
            and f"retire {verdict.node}" not in self._wishes
        }


def _subject(intent: Intent) -> str:
    match intent:
        case Grow():
            return f"grow {intent.group}"
        case Retire():
            return f"retire {intent.node}"
        case CreateRequest(request):
            return f"cycle {request.origin}"
    return describe(intent)
