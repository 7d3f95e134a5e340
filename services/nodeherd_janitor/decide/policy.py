"""The settings that the janitor's decisions depend on."""

import re
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

from nodeherd.model.base import Value
from nodeherd.model.quantities import MEMORY, format_quantity, parse_quantity
from nodeherd.model.setting import Section, duration, setting

FORCE_CLEANED = "Worker Timeout (killed manually)"
# Written by a peer that took the worker for dead, which it need not be.
PRUNED = ("Resque::PruneDeadWorkerDirtyExit", FORCE_CLEANED)
_OF_PORTS = (
    FORCE_CLEANED,
    "Resque_Job_DirtyExitException",
    "Resque\\Exceptions\\DirtyExitException",
)


class Treatment(StrEnum):
    REQUEUE = "requeue"
    PURGE = "purge"
    LEAVE = "leave"


class JobRule(Value, frozen=True):
    by_queue: bool
    pattern: str
    treatment: Treatment

    def __str__(self) -> str:
        return f"{'queue' if self.by_queue else 'class'}:{self.pattern}={self.treatment}"


def _parse_rule(text: str) -> JobRule:
    if not (found := re.fullmatch(r"(queue|class):(.+)=(requeue|purge|leave)", text)):
        raise ValueError(f"{text!r} is not a rule such as queue:mail=purge or class:Charge=leave")
    return JobRule(found[1] == "queue", found[2], Treatment(found[3]))


class SweepPolicy(Section, frozen=True):
    """Stranded jobs"""

    job_rule: Annotated[
        tuple[JobRule, ...],
        setting(
            "What becomes of the stranded jobs of a queue or class. `*` matches any text, the "
            "first matching rule counts, and without one a job is requeued.",
            parse=_parse_rule,
            metavar="queue|class:NAME=requeue|purge|leave",
        ),
    ] = ()
    dirty_exception: Annotated[
        tuple[str, ...],
        setting("Another exception to treat as a dirty exit.", metavar="NAME"),
    ] = ()
    max_job_age: Annotated[
        float, duration("An older job is kept in the failed list.", positive=True)
    ] = 86_400.0
    max_requeues: Annotated[
        int, setting("A job that was requeued this often is kept in the failed list.", ge=0)
    ] = 3
    max_record_size: Annotated[
        int,
        setting(
            "A larger in-flight record or failure is reported, and left as it is.",
            parse=partial(parse_quantity, MEMORY),
            show=partial(format_quantity, MEMORY),
            metavar="SIZE",
            ge=4096,
            le=2**29,
        ),
    ] = 2 * 2**20
    archive_retention: Annotated[
        float, duration("How long a job that was purged without retry is kept.", positive=True)
    ] = 7 * 86_400.0
    heartbeat_expiry: Annotated[
        float,
        duration("A heartbeat this old has expired: Resque's `prune_interval`.", positive=True),
    ] = 300.0
    protected_queue: Annotated[
        tuple[str, ...],
        setting("Workers that listen on this queue are never purged.", metavar="NAME"),
    ] = ()
    max_unproven_share: Annotated[
        float,
        setting(
            "A sweep stops when a larger share of the workers has neither a pod nor a heartbeat. "
            "1 never stops.",
            ge=0,
            le=1,
        ),
    ] = 0.85

    def is_dirty(self, exception: str) -> bool:
        return (
            (exception.startswith("Resque::") and exception.endswith("DirtyExit"))
            or exception in _OF_PORTS
            or exception in self.dirty_exception
        )

    def treatment(self, queue: str, classes: tuple[str, ...]) -> Treatment:
        for rule in self.job_rule:
            names = (queue,) if rule.by_queue else classes
            if any(fnmatchcase(name, rule.pattern) for name in names):
                return rule.treatment
        return Treatment.REQUEUE
