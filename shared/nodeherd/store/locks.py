"""The actuator's side of the ledger: one worker's lock on one action."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from nodeherd.model.actions import Action, Grow, Outcome
from nodeherd.model.errors import Conflict
from nodeherd.model.ledger import Target
from nodeherd.model.retirement import Approval
from nodeherd.model.sizes import NO_TARGET
from nodeherd.store.formats import pack, unpack
from nodeherd.store.ledger import ENDED_KEPT, Ledger, step_of, subject_of
from nodeherd.store.transactions import Changed, Transaction

# Longer than any one call to the cloud or the cluster may take.
LOCK_SECONDS = 30.0


class LockLost(Exception):
    """This worker stalled, and another has taken over. It must do nothing more."""


class ActionLock:
    """Every write checks the epoch and the locks held, so a worker that stalled changes nothing."""

    def __init__(
        self, ledger: Ledger, epoch: str, action: Action, approval: Approval | None
    ) -> None:
        self.action = action
        self.approval = approval
        self._ledger = ledger
        self._epoch = epoch
        self._locks: dict[str, bytes] = {}

    @classmethod
    def take(cls, ledger: Ledger, action_id: str, now: float) -> "ActionLock | None":
        """None if the action has ended. Raises Conflict while another worker has it."""
        lock = f"action {action_id}"
        reads = Transaction().do("HGET", ledger.actions, action_id)
        reads.do("HGET", ledger.approvals, action_id).do("HGET", ledger.locks, lock)
        epoch, (action, approval, holder) = ledger.run(reads)
        if not action:
            return None
        taken = cls(
            ledger, epoch, unpack(action, Action), unpack(approval, Approval) if approval else None
        )
        taken._lock(Transaction(epoch).expect(ledger.actions, action_id, action), lock, holder, now)
        return taken

    @contextmanager
    def group_lock(self, group: str, now: float) -> Iterator[None]:
        """A group's writes run one at a time. Raises Conflict while another has the lock."""
        lock = f"group {group}"
        (holder,) = self._run(self._guarded().do("HGET", self._ledger.locks, lock))
        self._lock(self._guarded(), lock, holder, now)
        try:
            yield
        finally:
            self._run(self._guarded().do("HDEL", self._ledger.locks, lock))
            del self._locks[lock]

    def renew(self, now: float) -> None:
        """Call just before a write that cannot be fenced. Raises LockLost or EpochEnded."""
        renewal = self._guarded()
        renewed = {lock: _holder(now) for lock in self._locks}
        for lock, holder in renewed.items():
            renewal.do("HSET", self._ledger.locks, lock, holder)
        self._run(renewal)
        self._locks = renewed

    def target(self, group: str) -> Target:
        return self._read_target(group)[1]

    def change_target(self, group: str, change: Callable[[Target], Target]) -> None:
        """`change` runs again if a plan commits meanwhile."""
        while True:
            stored, old = self._read_target(group)
            swap = self._guarded()
            self._ledger.swap_target(swap, group, stored, change(old))
            try:
                self._run(swap)
            except Conflict:
                continue
            return

    def save(self, action: Action) -> None:
        self._run(self._guarded().do("HSET", self._ledger.actions, action.id, pack(action)))
        self.action = action

    def release(self, action: Action, wake_at: float) -> None:
        ledger = self._ledger
        release = self._unlocking().do("HSET", ledger.actions, action.id, pack(action))
        self._run(release.do("ZADD", ledger.timers.key, wake_at, str(step_of(action.id))))

    def end(self, action: Action) -> None:
        ledger = self._ledger
        end = self._unlocking().do("ZREM", ledger.timers.key, str(step_of(action.id)))
        end.do("HDEL", ledger.actions, action.id).do("HDEL", ledger.approvals, action.id)
        if subject := subject_of(action.intent):
            end.do("HDEL", ledger.subjects, subject)
        if matters_to_plans(action):
            # Every plan reads these, and none needs the names of pods.
            end.do("LPUSH", ledger.ended, pack(replace(action, evicted={})))
            end.do("LTRIM", ledger.ended, 0, ENDED_KEPT - 1)
        self._run(end)

    def _read_target(self, group: str) -> tuple[bytes | None, Target]:
        (stored,) = self._run(self._guarded().do("HGET", self._ledger.targets, group))
        return stored, unpack(stored, Target) if stored else NO_TARGET

    def _lock(self, taking: Transaction, lock: str, holder: bytes | None, now: float) -> None:
        if holder and now < float(holder.split()[0]):
            raise Conflict(f"another worker holds {lock}")
        ours = _holder(now)
        taking.expect(self._ledger.locks, lock, holder or None)
        self._run(taking.do("HSET", self._ledger.locks, lock, ours))
        self._locks[lock] = ours

    def _guarded(self) -> Transaction:
        guarded = Transaction(self._epoch)
        for lock, holder in self._locks.items():
            guarded.expect(self._ledger.locks, lock, holder)
        return guarded

    def _unlocking(self) -> Transaction:
        return self._guarded().do("HDEL", self._ledger.locks, *self._locks)

    def _run(self, transaction: Transaction) -> list[bytes | None]:
        try:
            return self._ledger.run(transaction)[1]
        except Changed as changed:
            if changed.field in self._locks:
                raise LockLost(changed.field) from changed
            raise


def matters_to_plans(action: Action) -> bool:
    if action.outcome is Outcome.DRY_RUN:
        return False
    return isinstance(action.intent, Grow) or subject_of(action.intent) is not None


def _holder(now: float) -> bytes:
    return f"{now + LOCK_SECONDS} {secrets.token_hex(8)}".encode()
