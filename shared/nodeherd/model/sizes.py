"""How our writes change a group's target. Each is pending until the cloud has accepted it."""

from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.model.actions import Grow
from nodeherd.model.ledger import TARGET_DEADLINE, Target

# Longer than a terminated machine's Node, or its row in a poll, lingers.
_REMEMBER_REMOVALS = 1800.0

# For a group that we have not written to: every read outranks it.
NO_TARGET = Target(0, written_at=float("-inf"))


def believed_size(target: Target, size_read: int, read_at: float, read_lag: float) -> int:
    return target.size if target.outranks(size_read, read_at, read_lag) else size_read


def pending_growth(target: Target, action_id: str, grow: Grow) -> Target:
    return Target(grow.target, None, {**target.promised, action_id: grow.add}, target.removed)


def pending_removal(target: Target, provider_id: str, size: int, now: float) -> Target:
    """`size` is the size believed before the removal."""
    recent = {gone: at for gone, at in target.removed.items() if now - at < _REMEMBER_REMOVALS}
    return Target(size - 1, None, {**target.promised, provider_id: -1}, recent | {provider_id: now})


def settle(target: Target, accepted: Iterable[str], now: float, correction: int = 0) -> Target:
    """The cloud has accepted these pending writes."""
    settled = set(accepted)
    promised = {name: change for name, change in target.promised.items() if name not in settled}
    return Target(target.size + correction, None if promised else now, promised, target.removed)


def settle_removal(
    target: Target, provider_id: str, now: float, kept_its_size: bool, min_size: int
) -> Target:
    """A group that kept its size launches a substitute, which serves a pending purchase."""
    is_buying = any(change > 0 for change in target.promised.values())
    is_extra = kept_its_size and not (is_buying and target.size >= min_size)
    settled = settle(target, [provider_id], now, int(is_extra))
    return replace(settled, removed=target.removed | {provider_id: now})


def withdraw(target: Target, write: str, now: float) -> Target:
    """Drop a pending write. It may have succeeded unseen, so the next fresh poll is believed."""
    if write not in target.promised:
        return target
    settled = settle(target, [write], now - TARGET_DEADLINE, -target.promised[write])
    return replace(settled, removed={k: at for k, at in target.removed.items() if k != write})


def resized(target: Target, before: int, after: int, now: float) -> Target:
    """The cloud's size went from `before` to `after`, with no pending write noted first."""
    if target.promised:
        return settle(target, [], now, after - before)
    return Target(after, now, removed=target.removed)
