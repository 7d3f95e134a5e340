"""Asking the running janitor for a sweep."""

from nodeherd.model.wakeups import Task
from nodeherd.operations.installation import Installation
from nodeherd.store.requests import Request


def sweep(installation: Installation, *, by: str) -> str:
    """Returns what the sweep did, in a line. Raises Refused if it had to stop."""
    return installation.ask("janitor", Task.SWEEP_NOW, Request(by), str)
