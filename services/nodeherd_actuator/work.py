"""What a step is handed, and what it may answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from msgspec.structs import replace

from nodeherd.clouds.cloud import Cloud
from nodeherd.kube.cluster import Cluster
from nodeherd.model.actions import PAUSED, Action, CancelUnmet, Outcome, RemoveUnregistered
from nodeherd.model.cycling_actions import Attach
from nodeherd.model.errors import Conflict
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pauses import Activity, is_handing_over, pause_on
from nodeherd.model.retirement import Retire
from nodeherd.model.sizes import withdraw
from nodeherd.store.locks import ActionLock
from nodeherd_actuator.endpoints import Endpoints

T = TypeVar("T")

_FRESH_LOOK = 2.0
# The stage of a retirement that has made an attempt to terminate, and does not know its fate.
PAST_UNDOING = "past undoing"


@dataclass(frozen=True)
class Done:
    message: str
    outcome: Outcome = Outcome.DONE


@dataclass(frozen=True)
class Wait:
    seconds: float
    message: str


class GiveUp(Exception):
    """The action should not go on. The runner has it undone."""

    def __init__(self, why: str, outcome: Outcome = Outcome.UNDONE) -> None:
        super().__init__(why)
        self.outcome = outcome


@dataclass(frozen=True)
class World:
    cluster: Cluster
    cloud: Cloud
    clock: Callable[[], float]
    read_lag: float
    # Told the group after each write to it, so that the watcher reads that group early.
    cloud_changed: Callable[[str], None]
    endpoints: Endpoints = field(default_factory=Endpoints)


@dataclass(frozen=True)
class Work:
    world: World
    lock: ActionLock

    @property
    def action(self) -> Action:
        return self.lock.action

    @property
    def now(self) -> float:
        return self.world.clock()

    def reach(self, stage: str) -> float:
        """Record a stage if it is new, and return how long ago it was first reached."""
        if stage not in self.action.stages:
            self.restart(stage)
        return self.now - self.action.stages[stage]

    def restart(self, stage: str) -> None:
        self.lock.save(replace(self.action, stages={**self.action.stages, stage: self.now}))

    def note_eviction(self, pod: str) -> None:
        """Only `why` reads it, so it costs no write of its own, and is stored with the next."""
        self.lock.action = replace(self.action, evicted={**self.action.evicted, pod: self.now})

    def withdraw_pending_write(self, group: str, write: str) -> None:
        if write in self.lock.target(group).promised:
            with self.lock.group_lock(group, self.now):
                self.lock.change_target(group, lambda target: withdraw(target, write, self.now))

    def confirm(self, activity: Activity, group: str) -> None:
        """The last check before a write that cannot be taken back: no pause, and our locks hold."""
        config = self.world.cluster.config(PAUSES_CONFIG)
        pause = pause_on(config, activity, group, self.now)
        if pause and not (is_handing_over(config) and _runs_during_handover(self.action)):
            self.reach(PAUSED)
            raise GiveUp(str(pause))
        self.lock.renew(self.now)

    def confirm_resize(self, group: str, looked_at: float) -> None:
        """A resize cannot be conditional, so the read that it is based on must be recent."""
        self.confirm(Activity.SCALE_UP, group)
        if self.now - looked_at > _FRESH_LOOK:
            raise Conflict(f"our look at {group} is too old")


def _runs_during_handover(action: Action) -> bool:
    """Whether a handover's pause lets it run: it rolls work back, or can no longer be undone."""
    intent = action.intent
    unused = isinstance(intent, Retire) and intent.is_unused_replacement
    gives_back = unused or isinstance(intent, Attach | CancelUnmet | RemoveUnregistered)
    return gives_back or PAST_UNDOING in action.stages


def _nothing_to_undo(_work: Work, _intent: object, _why: str) -> bool:
    return True


@dataclass(frozen=True)
class Step(Generic[T]):
    """How to carry out one kind of intent. Both functions may run again after any line."""

    advance: Callable[[Work, T], Done | Wait]
    # Puts back what `advance` did. False if that cannot be yet, and the action stays open.
    undo: Callable[[Work, T, str], bool] = _nothing_to_undo
