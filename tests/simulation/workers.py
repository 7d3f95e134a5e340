"""Real planners and runners, each call of which passes a gate where something may befall it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nodeherd.model.errors import Unavailable
from nodeherd.store.store import Store
from nodeherd_simulator.wire import WiredRedis

# AWS cannot fence these, so a worker that stalls at the very call is a window that the docs state.
UNFENCED = ("grow", "cancel_unmet")


class Crashed(BaseException):
    """Like SIGKILL, it passes every handler, and the worker's later calls do nothing."""


@dataclass
class Trap:
    """Springs at a worker's `calls`-th call from now."""

    what: str  # crash, lose-reply or stall
    calls: int
    seconds: int = 0
    on_springing: Callable = lambda: None


class Gate:
    def __init__(self, stall):
        self.trap = None
        self.dead = False
        self._stall = stall

    def call(self, name, function, *arguments, **keywords):
        trap = self._sprung()
        self.dead |= trap is not None and trap.what == "crash"
        if self.dead:
            raise Crashed
        if trap and trap.what == "stall":
            self._stall(0 if name in UNFENCED else trap.seconds)
        reply = function(*arguments, **keywords)
        if trap and trap.what == "lose-reply":
            raise Unavailable(name, "the reply was lost")
        return reply

    def around(self, target):
        return _Gated(self, target)

    def store(self, wire, prefix):
        return Store(WiredRedis(wire, partial(self.call, "redis", wire.send)), prefix)

    def _sprung(self):
        if self.trap is None:
            return None
        self.trap.calls -= 1
        if self.trap.calls > 0:
            return None
        sprung, self.trap = self.trap, None
        sprung.on_springing()
        return sprung


class _Gated:
    def __init__(self, gate, target):
        self._gate = gate
        self._target = target

    def __getattr__(self, name):
        return partial(self._gate.call, name, getattr(self._target, name))


class Worker:
    """`start(gate)` makes the service, and makes it anew after a crash."""

    def __init__(self, start, stall):
        self.gate = Gate(stall)
        self.busy = False
        self._start = start
        self._service = start(self.gate)

    def run(self, *arguments):
        self.busy = True
        try:
            return self._service.run(*arguments)
        except Unavailable:
            pass
        except Crashed:
            self.gate.dead = False
            self._service = self._start(self.gate)
        finally:
            self.busy = False
        return None
