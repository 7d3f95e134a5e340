"""Pauses. Each is one entry of the `keys.PAUSES_CONFIG` ConfigMap, so it outlives Redis."""

import shlex
from collections.abc import Mapping
from enum import StrEnum

from nodeherd.model.base import Value
from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.formats import read_versioned

PAUSE_VERSION = 1

# The entries of `nodeherd handover`: while it works, and once the Lease may be let go.
HANDING_OVER = "handing-over"
HANDED_OVER = "handed-over"
TAKE_OVER_AGAIN = (
    "A handover's pause outlives a reinstall. Stop the other autoscaler, then run "
    "`nodeherd resume`."
)


class Activity(StrEnum):
    SCALE_UP = "scale-up"
    SCALE_DOWN = "scale-down"
    CYCLE = "cycle"
    JANITOR = "janitor"


class Pause(Value, frozen=True):
    version: int
    # None and empty stand for all.
    activity: Activity | None = None
    group: str = ""
    reason: str = ""
    by: str = ""
    since: float = 0.0
    until: float | None = None

    def __str__(self) -> str:
        return "paused" + (self.by and f" by {self.by}") + (self.reason and f": {self.reason}")


class UnreadablePause(Pause, frozen=True):
    """Stands for an entry that is damaged or newer. It stops everything, and never expires."""


def read_pauses(config: Mapping[str, str], now: float) -> dict[str, Pause]:
    """The pauses in force, by entry. One that cannot be read pauses everything."""
    pauses = {}
    for entry, text in sorted(config.items()):
        try:
            pause = read_versioned(text, Pause, f"the pause {entry!r}", PAUSE_VERSION)
        except UnreadableFormat as error:
            pause = UnreadablePause(PAUSE_VERSION, reason=str(error))
        if pause.until is None or now < pause.until:
            pauses[entry] = pause
    return pauses


def is_handing_over(config: Mapping[str, str]) -> bool:
    return HANDING_OVER in config or HANDED_OVER in config


def brake_entry(activity: Activity | None) -> str:
    return f"brake-{activity}"


def how_to_lift(pause: Pause, config: Mapping[str, str]) -> str:
    """`pause` is one of those in `config`."""
    if is_handing_over(config):
        return TAKE_OVER_AGAIN
    scope = (f" {pause.activity}" if pause.activity else "") + (
        pause.group and f" --group {shlex.quote(pause.group)}"
    )
    if read_pauses(config, pause.since).get(brake_entry(pause.activity)) == pause:
        return f"Find out why those pods did not come back, then run `nodeherd resume{scope}`."
    return f"Run `nodeherd resume{scope}`."


def pause_on(config: Mapping[str, str], activity: Activity, group: str, now: float) -> Pause | None:
    for pause in read_pauses(config, now).values():
        if pause.activity in (None, activity) and pause.group in ("", group):
            return pause
    return None
