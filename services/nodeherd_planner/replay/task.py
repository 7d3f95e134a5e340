"""The replay task: finds what an operator's request names, and answers it."""

from nodeherd.model.actions import Intent, describe
from nodeherd.model.errors import NotFound
from nodeherd.model.history import Entry, Kind
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.operations.replay import once
from nodeherd.store.history import History
from nodeherd.store.requests import Request, answer_request
from nodeherd.store.store import Store
from nodeherd_planner.planner import Planner
from nodeherd_planner.replay.actions import replay_action
from nodeherd_planner.replay.plans import replay_plan


class Replayer:
    def __init__(self, store: Store, planner: Planner) -> None:
        self._store = store
        self._planner = planner
        self._history = History(store)

    def run(self, request_id: str) -> str:
        return answer_request(self._store, request_id, self._replay)

    def _replay(self, request: Request) -> Replay:
        entry = self._history.find(request.subject)
        if entry and entry.kind is Kind.PLAN:
            return replay_plan(self._store, entry.id, request.flags)
        if entry is None or entry.action is None:
            raise NotFound(f"history holds no plan or action {request.subject}")
        intent = entry.action.intent
        return once(self._history, entry, request.by, lambda: self._open(entry, intent, request.by))

    def _open(self, entry: Entry, intent: Intent, by: str) -> Replay:
        action = replay_action(self._planner, intent, by)
        message = f"started to {describe(action.intent)}, as {action.id}"
        return Replay(entry.id, entry.kind, ReplayOutcome.STARTED, message, action.id)
