"""A task is only a wake-up: it names a thing, and the worker looks that thing up."""

from collections.abc import Callable
from enum import StrEnum

from nodeherd.model.base import Value
from nodeherd.model.plans import Scope

# How the result of a task begins that Flower need not show.
IDLE = "nothing to do"


class Task(StrEnum):
    # The subject is a scope. `PLAN` answers a change; `TICK` answers the clock.
    PLAN = "nodeherd.plan"
    TICK = "nodeherd.tick"
    # The subject is an action id.
    STEP = "nodeherd.step"
    SWEEP = "nodeherd.sweep"
    # These answer an operator. The subject is the id of a request.
    REPLAY = "nodeherd.replay"
    REPLAY_JOB = "nodeherd.replay-job"
    SWEEP_NOW = "nodeherd.sweep-now"


class Wakeup(Value, frozen=True):
    task: Task
    subject: str = ""

    def __str__(self) -> str:
        return f"{self.task} {self.subject}"

    @classmethod
    def parse(cls, text: str) -> "Wakeup":
        """Raises ValueError for a task or a scope that this release does not have."""
        task, _, subject = text.partition(" ")
        if task in (Task.PLAN, Task.TICK):
            Scope(subject)
        return cls(Task(task), subject)


Wake = Callable[[Wakeup], None]
