"""Keeps what the recommended settings would save up to date, for `nodeherd status`."""

from nodeherd.model.history import is_routine
from nodeherd.model.plans import Scope
from nodeherd_planner.decide.advice import recommended_saving
from nodeherd_planner.decision import Decision

_SHORTEST_REST = 8.0
_REST_PER_NODE = 2.0
# Prices, pauses and budgets count too, so it is renewed this often even if no pod has moved.
_LIFE = 600.0


class Advice:
    """It takes two previews, so it is renewed seldom, and never while an action needs plans."""

    def __init__(self) -> None:
        self._saving: float | None = 0.0
        self._seen = ("", 0.0)
        self._due_at: float | None = None

    def recommended_saving(self, decision: Decision) -> float | None:
        given, snapshot, now = decision.input, decision.snapshot, decision.input.now
        # A planner that has just started has more urgent things to do.
        self._due_at = self._due_at or now + _SHORTEST_REST
        intents = (*decision.plan.intents, *(one.intent for one in given.ledger.actions))
        due = given.scope is Scope.DISRUPT and now >= self._due_at and all(map(is_routine, intents))
        if due and (seen := (snapshot.layout(), now // _LIFE)) != self._seen:
            rest = max(_REST_PER_NODE * len(snapshot.node_names()), _SHORTEST_REST)
            self._seen, self._due_at = seen, now + rest
            self._saving = recommended_saving(snapshot, given.memory, given.policy, now)
        return self._saving
