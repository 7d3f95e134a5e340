"""What a chapter is handed: the lab, nodeherd running on it, and the narrator's voice."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.text import Text

from nodeherd.model.errors import Refused
from nodeherd.operations.installation import Installation
from nodeherd.operations.why import why
from nodeherd.runtime.processes import Child
from nodeherd.runtime.settings import ServiceSettings
from nodeherd_cli.demo.board import Board
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.directory import CLUSTER_NAME
from nodeherd_lab.lab import Lab

T = TypeVar("T")

_LOOK_EVERY = 0.4
_PATIENCE = 120.0


class StoryFailed(Refused):
    """A step of the story did not come true."""


@dataclass
class Stage:
    lab: Lab
    console: Console
    board: Board
    # The services under way. A step fails at once if one of them ends.
    running: list[Child] = field(default_factory=list)

    @cached_property
    def nodeherd(self) -> Installation:
        return Installation.connect(ServiceSettings(CLUSTER_NAME, self.lab.redis_url))

    def say(self, text: str) -> None:
        self.console.print(Padding(Text(text), (0, 0, 0, 2), expand=False))

    def show(self) -> None:
        self.console.print(Padding(self.board.table(), (1, 0, 1, 2), expand=False))

    def expect(self, true: object, claim: str) -> None:
        if not true:
            raise StoryFailed(f"this did not come true: {claim}")
        self.console.print(
            Padding(Text.assemble(("ok ", "green"), claim), (0, 0, 0, 2), expand=False)
        )

    def until(self, condition: Callable[[], T | None], what: str, subject: str = "") -> T:
        """Keeps the table live while it waits. Returns the condition's first true value.

        If it gives up, it quotes what `nodeherd why` says of the subject.
        """
        deadline = time.monotonic() + _PATIENCE
        with Live(console=self.console, auto_refresh=False, transient=True) as live:
            while not (value := condition()):
                self.lab.check()
                for child in self.running:
                    child.check()
                if time.monotonic() > deadline:
                    cause = subject and f". {subject}: {why(self.nodeherd, subject).message}"
                    raise StoryFailed(f"gave up waiting for {what}{cause}")
                if self.console.is_terminal:
                    table = self.board.table(f"waiting for {what}")
                    live.update(Padding(table, (1, 0, 0, 2)), refresh=True)
                time.sleep(_LOOK_EVERY)
        return value

    def start(self, service: str, flags: Sequence[str]) -> None:
        """Runs `nodeherd run SERVICE` on the lab, logging to a file in its directory."""
        # The user's own settings could point a service at a real system.
        ours = ("NODEHERD_", "REDIS_")
        inherited = {name: text for name, text in os.environ.items() if not name.startswith(ours)}
        child = Child(
            f"nodeherd run {service}",
            [*NODEHERD, "run", service, "--log-format=text", *flags],
            env=inherited | self.lab.env,
            log=self.lab.directory.path / "nodeherd.log",
        )
        self.running.append(child)

    def close(self) -> None:
        for child in reversed(self.running):
            child.stop()
