"""Runs after a plan's steps have been woken. Nothing that goes wrong here stops planning."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from nodeherd.model.errors import Unavailable
from nodeherd.store.store import Store
from nodeherd_planner.decision import Decision
from nodeherd_planner.recording.plans import PlanRecorder
from nodeherd_planner.recording.verdicts import VerdictPublisher

log = structlog.get_logger()


class Recorder:
    def __init__(self, store: Store, history_size: int) -> None:
        self._plans = PlanRecorder(store, history_size)
        self._verdicts = VerdictPublisher(store)

    @property
    def due_at(self) -> float:
        return self._verdicts.due_at

    def record(self, decision: Decision) -> None:
        with _never_failing():
            self._verdicts.publish(decision)
        self.record_plan(decision, "planner")

    def record_plan(self, decision: Decision, by: str) -> None:
        with _never_failing():
            self._plans.record(decision, by)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        log.warning("could not record a plan", cause=str(error))
    except Exception:
        log.exception("could not record a plan")
