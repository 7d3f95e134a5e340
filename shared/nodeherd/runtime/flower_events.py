"""Which tasks Flower shows. Most wake-ups find nothing to do, and would bury the rest."""

import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from nodeherd.model.wakeups import IDLE, Task

Event = dict[str, Any]

# A task that runs for longer is shown while it runs, whatever comes of it.
HELD_FOR = 5.0
_RESULTS_KEPT = 10_000
_ROUTINE = (Task.PLAN, Task.TICK, Task.STEP, Task.SWEEP)
_MAY_REPEAT = ("task-succeeded", "task-retried")
# Celery sends values as Python would print them: `'text'`, `['subject']`, `TaskFailed('why')`.
_QUOTED = re.compile(r"""(?:(?:Task|Action)Failed\(|[(\[])?(['"])(.*)\1(?:,?[)\]])?""", re.DOTALL)


class TaskFilter:
    """Holds a task's events back until its result shows whether it is worth a row."""

    def __init__(self, show: Callable[[Event], None], clock: Callable[[], float]) -> None:
        self._show = show
        self._clock = clock
        self._held: dict[str, tuple[float, list[Event]]] = {}
        self._last_results: OrderedDict[str, str] = OrderedDict()

    def take(self, event: Event) -> None:
        event = _in_plain_words(event)
        task_id = event.get("uuid", "")
        if event["type"] == "task-received" and event.get("name") in _ROUTINE:
            self._held[task_id] = self._clock(), [event]
        elif task_id not in self._held:
            self._show(event)
        else:
            events = self._held[task_id][1]
            events.append(event)
            if event["type"] in _MAY_REPEAT and not self._is_news(events[0], event["result"]):
                del self._held[task_id]
            elif event["type"] != "task-started":
                self._release(task_id)

    def release_slow_tasks(self) -> None:
        oldest = self._clock() - HELD_FOR
        for task_id in [one for one, (at, _) in self._held.items() if at <= oldest]:
            self._release(task_id)

    def _release(self, task_id: str) -> None:
        for event in self._held.pop(task_id)[1]:
            self._show(event)

    def _is_news(self, received: Event, result: str) -> bool:
        if result.startswith(IDLE):
            return False
        if received["name"] != Task.STEP:
            return True
        # A drain looks again every second, and mostly finds what it found before.
        action = received["args"]
        before = self._last_results.pop(action, None)
        self._last_results[action] = result
        if len(self._last_results) > _RESULTS_KEPT:
            self._last_results.popitem(last=False)
        return result != before


def _in_plain_words(event: Event) -> Event:
    words = {
        field: found[2]
        for field in ("args", "result", "exception")
        if (found := _QUOTED.fullmatch(str(event.get(field))))
    }
    event = event | words
    # One column then tells how any task ended.
    return event | {"result": event["exception"]} if event.get("exception") else event
