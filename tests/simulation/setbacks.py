"""What a story has done to nodeherd, and when. Only this can excuse anything."""

import math
from dataclasses import dataclass
from enum import Enum, auto

# How long nodeherd may feel a fault after its end: a group's back-off, or a dead worker's lock.
AFTERMATH = 35


class Kind(Enum):
    STOCK_OUT = auto()
    REFUSED_CLOUD_WRITE = auto()
    REFUSED_NODE_PATCH = auto()
    # A machine that never serves, stops serving, or comes up in another zone than it should.
    BAD_MACHINE = auto()
    BROKEN_IMAGE = auto()
    FAILING_CHECKS = auto()
    # The pods need every node that `--max-nodes-total` allows.
    FULL = auto()
    # Anything that only costs time.
    DELAY = auto()
    PAUSE = auto()


@dataclass
class Setback:
    kind: Kind
    start: float
    end: float = math.inf
    # One that struck a single machine excuses a single request.
    once: bool = False
    used: bool = False

    def use(self):
        self.used = self.once


class Setbacks:
    def __init__(self, clock):
        self._clock = clock
        self._all = []

    def add(self, kind, seconds=math.inf, *, once=False, start=None):
        start = self._clock() if start is None else start
        self._all.append(Setback(kind, start, start + seconds, once))

    def end(self, *kinds):
        """Ends those that were to last until further notice."""
        for setback in self._all:
            if setback.kind in kinds and setback.end == math.inf:
                setback.end = self._clock()

    def during(self, start, end, *kinds):
        return [
            one
            for one in self._all
            if one.kind in kinds and one.start <= end and start <= one.end + AFTERMATH
        ]

    def lately(self, *kinds):
        return self.during(self._clock(), self._clock(), *kinds)
