"""Where the resque-retry plugin counts a job's attempts."""

import hashlib
import json
import re
from contextlib import suppress

from nodeherd_janitor.decide.records import Job


def counter_names(job: Job) -> set[str]:
    """`resque-retry:CLASS:SHA1` of the arguments as Ruby joins them. Ruby 3.4 spaces its `=>`."""
    names = set()
    # A payload that is nested too deeply for Python has no name that we could work out.
    with suppress(RecursionError):
        arguments = json.loads(job.payload.decode(errors="surrogateescape")).get("args")
        for arrow in ("=>", " => "):
            joined = _join(arguments, arrow).encode(errors="replace")
            digest = [hashlib.sha1(joined, usedforsecurity=False).hexdigest()] if joined else []
            names.add(re.sub(r"\s", "", ":".join(["resque-retry", job.classes[0], *digest])))
    return names


def _join(value: object, arrow: str) -> str:
    if isinstance(value, list):
        return "-".join(_join(item, arrow) for item in value)
    if value is None or isinstance(value, str):
        return value or ""
    return _inspect(value, arrow)


def _inspect(value: object, arrow: str) -> str:
    if isinstance(value, dict):
        members = (_inspect(key, arrow) + arrow + _inspect(value[key], arrow) for key in value)
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_inspect(item, arrow) for item in value) + "]"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)
