"""What a dry run has said already, so that another planner or a restart does not repeat it."""

from typing import cast

from nodeherd.model.actions import Intent
from nodeherd.model.base import Value
from nodeherd.model.plans import Scope
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

KEPT_FOR = 86_400


class Wish(Value, frozen=True):
    intent: Intent
    since: float
    # When a plan last wanted it.
    last_at: float
    # Whether history says already that nobody did it.
    overdue: bool = False


class Wishes(Value, frozen=True):
    by_subject: dict[str, Wish] = {}
    # Each group's size at the last plan.
    sizes: dict[str, int] = {}


@redis_errors()
def read_wishes(store: Store, scope: Scope) -> Wishes:
    stored = cast(bytes | None, store.redis.get(store.key("wishes", scope)))
    return unpack_or_skip(stored, Wishes) or Wishes()


@redis_errors()
def save_wishes(store: Store, scope: Scope, wishes: Wishes) -> None:
    store.redis.set(store.key("wishes", scope), pack(wishes), ex=KEPT_FOR)
