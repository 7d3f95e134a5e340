"""Facts about groups that change slowly, cost a call each, and that a poll can do without."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog

from nodeherd.model.errors import Forbidden, Refused, Unavailable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Clock = Callable[[], float]

MINUTE = 60.0
HOUR = 3600.0
DAY = 24 * HOUR

log = structlog.get_logger()


@dataclass(frozen=True)
class Answer(Generic[V]):
    """A value, or why the cloud refused it. With neither, it is not known yet."""

    value: V | None = None
    refusal: Refused | None = None
    at: float = -math.inf


@dataclass(frozen=True)
class Pace:
    # How long an answer serves before it is asked for again.
    refresh_after: float
    # The most calls in one poll. The rest wait for the next, oldest first.
    per_poll: int
    rest_after_outage: float = 0.0
    # Whether the permission cannot be scoped, so that one denial answers for every key.
    denied_as_a_whole: bool = False


class Lookups(Generic[K, V]):
    """A cache that bounds its calls, and leaves a denied one alone for an hour."""

    def __init__(self, what: str, fetch: Callable[[K], V], clock: Clock, pace: Pace) -> None:
        self._what = what
        self._fetch = fetch
        self._clock = clock
        self._pace = pace
        self._answers: dict[K, Answer[V]] = {}
        self._resting_until = -math.inf
        # Asked last, so that one key which always fails cannot starve the others.
        self._failed: set[K] = set()

    def answers(self, keys: Iterable[K]) -> dict[K, Answer[V]]:
        """Call once a poll, from one thread at a time. Keys that are not asked for are dropped."""
        now = self._clock()
        self._answers = {key: self._answers.get(key, Answer()) for key in keys}
        due = [key for key, answer in self._answers.items() if self._is_due(answer, now)]
        self._failed.intersection_update(due)
        due.sort(key=lambda key: (key in self._failed, self._answers[key].at))
        for key in due[: self._pace.per_poll]:
            if now < self._resting_until or not self._ask(key, now):
                break
        return dict(self._answers)

    def values(self, keys: Iterable[K]) -> dict[K, V]:
        answers = self.answers(keys).items()
        return {key: answer.value for key, answer in answers if answer.value is not None}

    def _is_due(self, answer: Answer[V], now: float) -> bool:
        if answer.refusal is None:
            return now - answer.at >= self._pace.refresh_after
        return now - answer.at >= (HOUR if isinstance(answer.refusal, Forbidden) else 5 * MINUTE)

    def _ask(self, key: K, now: float) -> bool:
        """Whether it is worth asking for more."""
        self._failed.discard(key)
        try:
            self._answers[key] = Answer(self._fetch(key), at=now)
        except Unavailable as error:
            log.warning(f"could not read {self._what}", error=str(error))
            self._resting_until = now + self._pace.rest_after_outage
            self._failed.add(key)
            return False
        except Refused as error:
            if self._answers[key].refusal is None:
                log.warning(f"doing without {self._what}", error=str(error))
            self._answers[key] = Answer(refusal=error, at=now)
            if isinstance(error, Forbidden) and self._pace.denied_as_a_whole:
                self._resting_until = now + HOUR
        return True


def batches(items: Sequence[V], size: int) -> Iterator[list[V]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))
