"""One real server of the lab, which keeps its address when it is restarted."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from nodeherd.runtime.processes import Child
from nodeherd_lab import servers


class Resources(ExitStack):
    """A context manager that releases what `_open` took, even if that failed half-way."""

    def __enter__(self) -> Self:
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    def _open(self) -> None:
        raise NotImplementedError


class Server:
    def __init__(
        self, program: str, arguments: Sequence[str], directory: Path, ready: Callable[[], object]
    ) -> None:
        self._program = program
        self._arguments = arguments
        self._log = directory / f"{program}.log"
        self._ready = ready
        self._child: Child | None = None

    def launch(self) -> None:
        """Does not wait, so that several servers can start side by side."""
        self.kill()
        # An empty environment keeps the user's proxies, ETCD_* and KUBECONFIG away from it.
        command = [str(servers.find(self._program)), *self._arguments]
        self._child = Child(self._program, command, env={}, log=self._log)

    def wait_until_ready(self) -> None:
        if self._child:
            self._child.wait_until(self._ready)

    def start(self) -> None:
        """Kills it first if it is running."""
        self.launch()
        self.wait_until_ready()

    def kill(self) -> None:
        """SIGKILL: nothing in a lab is worth a graceful end, and an API server's takes long."""
        child, self._child = self._child, None
        if child:
            child.kill()

    def check(self) -> None:
        """Raises `Unavailable` if it has ended without being told to."""
        if self._child:
            self._child.check()
