"""The annotations by which a pod tells the lab how to behave."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeVar

import structlog

from nodeherd.model.durations import parse_duration
from nodeherd_lab.datacenter import NEVER

READY = "lab.nodeherd/ready"
RUN_FOR = "lab.nodeherd/run-for"
EXIT_CODE = "lab.nodeherd/exit-code"
STOP_AFTER = "lab.nodeherd/stop-after"

T = TypeVar("T")
log = structlog.get_logger()


@dataclass(frozen=True)
class Script:
    ready: bool
    run_for: float
    exit_code: int
    # How long it takes to obey SIGTERM. Past its grace period it is killed.
    stop_after: float

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self:
        def read(name: str, parse: Callable[[str], T], default: T) -> T:
            try:
                return parse(annotations[name]) if name in annotations else default
            except ValueError:
                _warn_once(name, annotations[name])
                return default

        return cls(
            ready=read(READY, lambda text: bool(("false", "true").index(text)), True),
            run_for=read(RUN_FOR, _duration, NEVER),
            exit_code=read(EXIT_CODE, int, 0),
            stop_after=read(STOP_AFTER, _duration, 0.0),
        )


def _duration(text: str) -> float:
    return NEVER if text == "never" else parse_duration(text)


@cache
def _warn_once(annotation: str, value: str) -> None:
    log.warning("ignoring a pod's annotation", annotation=annotation, value=value)
