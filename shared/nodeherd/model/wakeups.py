"""A task is only a wake-up: it names a thing, and the worker looks that thing up."""

from collections.abc import Callable
from enum import StrEnum

from nodeherd.model.base import Value


class Task(StrEnum):
    # The subject is a scope. `PLAN` answers a change; `TICK` answers the clock.
    PLAN = "nodeherd.plan"
    TICK = "nodeherd.tick"
    # The subject is an action id.
    STEP = "nodeherd.step"
    SWEEP = "nodeherd.sweep"


class Wakeup(Value, frozen=True):
    task: Task
    subject: str = ""

    def __str__(self) -> str:
        return f"{self.task} {self.subject}"

    @classmethod
    def parse(cls, text: str) -> "Wakeup":
        task, _, subject = text.partition(" ")
        return cls(Task(task), subject)


Wake = Callable[[Wakeup], None]
