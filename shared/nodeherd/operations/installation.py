"""One running nodeherd, as an operator reaches it: through its Redis."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nodeherd.model.actions import Action, Intent, Outcome, describe
from nodeherd.model.durations import format_duration
from nodeherd.model.errors import Refused, Unavailable, UnreadableFormat
from nodeherd.model.history import is_routine
from nodeherd.model.ledger import LedgerView
from nodeherd.model.records import Records
from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import EventReader
from nodeherd.store.history import History, new_id
from nodeherd.store.ledger import Ledger, step_of
from nodeherd.store.progress import read_progress
from nodeherd.store.requests import Request, listen_for_answer, open_request, withdraw_request
from nodeherd.store.store import Store

T = TypeVar("T")

_LOOK_EVERY = 0.1


@dataclass(frozen=True)
class Installation:
    cluster_name: str
    store: Store
    wake: Wake
    clock: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep
    # How long to wait for a service.
    patience: float = 60.0

    @classmethod
    def connect(cls, settings: ServiceSettings, patience: float = 60.0) -> "Installation":
        def wake(wakeup: Wakeup) -> None:
            # Imported late: most commands only read, and Celery is slow to load.
            from nodeherd.runtime.tasks import celery_app, waker

            with celery_app(settings) as app:
                waker(app)(wakeup)

        store = Store.connect(settings.redis_url, settings.cluster_name)
        return cls(settings.cluster_name, store, wake, patience=patience)

    def runs(self, service: str) -> bool:
        now = self.clock()
        return any(p.service == service and p.is_running(now) for p in read_progress(self.store))

    def require(self, service: str) -> None:
        if not self.runs(service):
            raise Unavailable(f"The {service} of cluster {self.cluster_name}", "none is running")

    def ask(self, service: str, task: Task, request: Request, kind: type[T]) -> T:
        """Runs a task and waits for its answer. Raises Refused with the service's reason."""
        self.require(service)
        request_id = open_request(self.store, request)
        self.wake(Wakeup(task, request_id))
        deadline = self.clock() + self.patience
        while self.clock() < deadline:
            if (answer := listen_for_answer(self.store, request_id, kind)) is not None:
                return answer
        begun = not withdraw_request(self.store, request_id)
        fate = "it has begun, and `history` will show the result" if begun else "nothing was done"
        raise Unavailable(
            f"The {service}", f"no answer came within {format_duration(self.patience)}; {fate}"
        )

    def have_done(self, intent: Intent, *, by: str) -> str:
        """Has the actuator make a write that reserves nothing. Returns once it is made."""
        self.require("actuator")
        action_id, instead = new_id("asked"), "the `nodeherd` command can do this without it"
        try:
            Ledger(self.store).request(action_id, intent, by, self.clock())
        except EpochEnded as error:
            cause = f"{error}; {instead}" if str(error) else instead
            raise Unavailable("The watcher", cause) from error
        self.wake(step_of(action_id))
        history = History(self.store)
        ended = self.wait_for(lambda: history.find(action_id), self.patience)
        if ended is None:
            raise Unavailable("The actuator", f"it has yet to {describe(intent)}; {instead}")
        if ended.outcome is not Outcome.DONE:
            raise Refused(ended.message)
        return ended.message

    def ledger(self) -> LedgerView:
        """Empty between epochs, and where this release cannot read it."""
        try:
            return Ledger(self.store).read(self.clock()).view
        except (EpochEnded, UnreadableFormat):
            return LedgerView()

    def records(self) -> Records:
        """Reads a whole checkpoint, so it is for a person's command and not for polling."""
        news = EventReader(self.store).read(None)
        if news is None or news.restart is None:
            raise Unavailable(f"The watcher of {self.cluster_name}", "it has published nothing")
        for change in news.changes:
            news.restart.apply(change)
        return news.restart

    def wait_for(self, look: Callable[[], T | None], seconds: float) -> T | None:
        deadline = self.clock() + seconds
        while (found := look()) is None and self.clock() < deadline:
            self.sleep(_LOOK_EVERY)
        return found


def open_actions(ledger: LedgerView) -> list[Action]:
    """Oldest first. Routine writes are left out, unless they are failing."""
    worth_showing = (one for one in ledger.actions if one.failures or not is_routine(one.intent))
    return sorted(worth_showing, key=lambda action: action.created_at)
