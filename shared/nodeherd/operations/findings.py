"""What a check can find. `doctor` shows all of a finding, and `status` its message."""

from enum import StrEnum

from nodeherd.model.base import Answer


class Level(StrEnum):
    OK = "ok"
    # It could not be looked at.
    UNKNOWN = "unknown"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(Answer, frozen=True):
    check: str
    level: Level
    message: str
    fix: str = ""
