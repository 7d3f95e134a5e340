"""What each scope's latest plan said, for `status` and `why`."""

import zlib
from typing import TypeVar, cast

from nodeherd.model.base import Answer, Value
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.plans import LIVE_SCOPES, Cost, Scope
from nodeherd.model.pod_verdicts import GroupVerdict, PodVerdict
from nodeherd.model.policy import Policy
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

T = TypeVar("T")

_KEPT_FOR = 86_400
# A planner plans at least every ten seconds, and a watcher vouches for its view every second.
STALE_AFTER = 30.0


class Tally(Value, frozen=True):
    """The pods or nodes that share a reason."""

    outcome: str
    reason: str
    count: int
    # The first of them, and its message.
    example: str
    message: str


class CycleStatus(Answer, frozen=True):
    request: str
    phase: str
    cycled: int
    nodes: int
    message: str


class OutdatedNodes(Answer, frozen=True):
    group: str
    count: int
    # The first of them, and why it is out of date.
    example: str
    message: str


def not_cycled(group: str) -> str:
    return (
        f"group {group} has out-of-date nodes, and nothing replaces them: "
        "neither --cycle-groups nor a NodeGroup names it"
    )


class Overview(Value, frozen=True):
    """Small, whatever the size of the cluster."""

    at: float
    groups: tuple[GroupVerdict, ...] = ()
    tallies: tuple[Tally, ...] = ()
    # The entries of the ConfigMap of pauses.
    pauses: dict[str, str] = {}
    # What keeps the whole cluster from being scaled.
    obstacles: tuple[str, ...] = ()
    cycles: tuple[CycleStatus, ...] = ()
    # An hour. None if the cluster is too large to work it out.
    recommended_saving: float | None = 0.0
    outdated: tuple[OutdatedNodes, ...] = ()
    # The planner's settings. Release 0.1.0 leaves this None.
    policy: Policy | None = None
    # The flags of the policy that differ from their defaults.
    flags: tuple[str, ...] = ()
    # A sentence for each setting that has no effect.
    unmatched: tuple[str, ...] = ()
    # The groups with out-of-date nodes that nothing is set to cycle.
    uncycled: tuple[str, ...] = ()
    # Whether the last search for cheaper nodes ran out of work before it ran out of nodes.
    search_stopped: bool = False


class Verdicts(Value, frozen=True):
    at: float
    pods: tuple[PodVerdict, ...] = ()
    nodes: tuple[NodeVerdict, ...] = ()
    # Only 0.1.0 uses this.
    back_offs: dict[str, float] = {}


# The fields of a scope's hash.
_FIELDS: dict[type, str] = {Overview: "Overview", Verdicts: "Verdicts", Cost: "Cost"}


def publish_verdicts(store: Store, scope: Scope, overview: Overview, verdicts: Verdicts) -> None:
    _write(store, scope, overview, verdicts)


def publish_purchase(store: Store, scope: Scope, cost: Cost) -> None:
    """Stored apart from the verdicts, so that later plans which buy nothing leave it."""
    _write(store, scope, cost)


@redis_errors()
def _write(store: Store, scope: Scope, *parts: Value) -> None:
    key = store.key("verdicts", scope)
    both = store.redis.pipeline()
    both.hset(key, mapping={_FIELDS[type(part)]: zlib.compress(pack(part), 1) for part in parts})
    both.expire(key, _KEPT_FOR)
    both.execute()


def read_overview(store: Store, scope: Scope) -> Overview | None:
    return _read(store, scope, Overview)


def read_overviews(store: Store) -> dict[Scope, Overview]:
    """Of the scopes that have published one."""
    return {scope: found for scope in LIVE_SCOPES if (found := read_overview(store, scope))}


def read_verdicts(store: Store, scope: Scope) -> Verdicts | None:
    return _read(store, scope, Verdicts)


def read_last_purchase(store: Store, scope: Scope) -> Cost | None:
    return _read(store, scope, Cost)


@redis_errors()
def _read(store: Store, scope: Scope, kind: type[T]) -> T | None:
    stored = cast(bytes | None, store.redis.hget(store.key("verdicts", scope), _FIELDS[kind]))
    return unpack_or_skip(stored, kind, zipped=True)
