"""Celery's queues, as Redis holds them."""

from nodeherd.model.plans import LIVE_SCOPES
from nodeherd.store.store import Store, redis_errors

ACTUATOR_QUEUE = "actuator"
JANITOR_QUEUE = "janitor"


def planner_queue(scope: str) -> str:
    return f"planner-{scope}"


QUEUES = (*map(planner_queue, LIVE_SCOPES), ACTUATOR_QUEUE, JANITOR_QUEUE)
# Replays run in the planner that no pending pod waits for.
REPLAY_QUEUE = planner_queue("disrupt")


@redis_errors()
def queue_depths(store: Store) -> dict[str, int]:
    lengths = store.redis.pipeline(transaction=False)
    for name in QUEUES:
        lengths.llen(store.key("celery", name))
    return dict(zip(QUEUES, lengths.execute(), strict=True))
