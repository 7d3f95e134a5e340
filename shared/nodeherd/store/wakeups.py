"""Collapses many wake-ups for one thing into one task."""

from nodeherd.model.wakeups import Wake, Wakeup
from nodeherd.store.store import Store, redis_errors
from nodeherd.store.timers import timers_key

# If the task is lost, later changes are held back for no longer than this.
COLLAPSE_MILLISECONDS = 2000


def pending_key(store: Store, wakeup: Wakeup) -> str:
    """Set while a task is queued. Its handler deletes this before it reads anything."""
    return store.key("woken", wakeup.task, wakeup.subject)


@redis_errors()
def wake_once(store: Store, wake: Wake, wakeup: Wakeup) -> None:
    if store.redis.set(pending_key(store, wakeup), 1, nx=True, px=COLLAPSE_MILLISECONDS):
        wake(wakeup)


@redis_errors()
def acknowledge(store: Store, wakeup: Wakeup) -> None:
    """The task has begun, so whatever happens from here on needs another."""
    both = store.redis.pipeline(transaction=False)
    both.delete(pending_key(store, wakeup))
    both.zrem(timers_key(store), str(wakeup))
    both.execute()
