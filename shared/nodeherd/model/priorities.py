"""The ConfigMap of Cluster Autoscaler's priority expander, whose patterns are in Go's syntax."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import re2

from nodeherd.model.keys import PRIORITIES_CONFIG
from nodeherd.model.policy.scale_up import Expander, ScaleUpPolicy
from nodeherd.model.records import Records


class Priorities(NamedTuple):
    patterns: list[tuple[int, Any]]
    # What was skipped, and why.
    problems: list[str]

    def of(self, group: str) -> float:
        """Higher is preferred."""
        matched = (level for level, pattern in self.patterns if pattern.search(group))
        return max(matched, default=float("-inf"))


def read_priorities(records: Records) -> Priorities:
    text = records.config(PRIORITIES_CONFIG).get("priorities")
    return _parse(text) if text else Priorities([], [])


def priority_problems(records: Records, policy: ScaleUpPolicy) -> list[str]:
    return read_priorities(records).problems if Expander.PRIORITY in policy.expanders() else []


@lru_cache(maxsize=1)
def _parse(text: str) -> Priorities:
    import yaml

    try:
        content = yaml.load(text, yaml.BaseLoader)
        levels = msgspec.convert(content, dict[int, list[str]], strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        cause = " ".join(str(error).split())
        return Priorities(
            [], [f"the map in {PRIORITIES_CONFIG} cannot be read, and ranks no group: {cause}"]
        )
    quietly = re2.Options()
    quietly.log_errors = False
    found = Priorities([], [])
    for level, patterns in levels.items():
        for pattern in patterns:
            try:
                found.patterns.append((level, re2.compile(pattern, quietly)))
            except (re2.error, UnicodeError):
                problem = f"the pattern '{pattern}' in {PRIORITIES_CONFIG} is skipped"
                found.problems.append(f"{problem}: it is not a regular expression of Go's")
    return found
