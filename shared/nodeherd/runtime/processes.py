"""Child processes that never outlive this one."""

import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from nodeherd.model.errors import Unavailable

# Leads the child's process group, and reads a pipe that only we can write to. However we end,
# even by SIGKILL, the pipe closes and the guard kills the group, grandchildren included.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
_LOG_LINES_SHOWN = 5
_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Fork:
    """A copy of this process that runs a function, with what `Child` needs of a `Popen`.

    It shares the memory of all that was loaded before. Make it before any thread is started.
    """

    def __init__(self, name: str, work: Callable[[], object], process_group: int) -> None:
        self.returncode: int | None = None
        # A signal must not reach the copy while it still has our handlers.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        try:
            self.pid = os.fork()
            if not self.pid:
                _run_as_fork(name, work, process_group, blocked)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, options)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


def _run_as_fork(
    name: str, work: Callable[[], object], process_group: int, blocked: Iterable[int]
) -> NoReturn:
    """Never returns, since the stack above it is the parent's."""
    status = 1
    try:
        os.setpgid(0, process_group)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # A guard acts only once every copy of its pipe is closed.
        os.closerange(3, 1 + max(map(int, os.listdir("/proc/self/fd"))))  # noqa: PTH208
        with suppress(OSError):
            Path("/proc/self/comm").write_text(name)  # For `ps` and `top`.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        work()
        status = 0
    except SystemExit as ended:
        status = ended.code if isinstance(ended.code, int) else int(ended.code is not None)
    except Exception:  # noqa: BLE001 - as the interpreter would report it
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(status)


class Child:
    """Starts at once. Its own process group keeps Ctrl-C from it, so the parent sets the order."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path] | Callable[[], object],
        *,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
    ) -> None:
        """Output is appended to `log`, or else goes where ours goes.

        A function runs in a `Fork`, which needs Linux, and has our output and variables.
        """
        self.name = name
        self.log = log
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self.process: subprocess.Popen[bytes] | Fork
        try:
            if callable(command):
                self.process = Fork(name, command, self._guard.pid)
                return
            with log.open("ab") if log else nullcontext() as output:
                self.process = subprocess.Popen(
                    command,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=self._guard.pid,
                )
        except OSError as error:
            self._guard.communicate()
            raise Unavailable(name, error) from error

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def check(self) -> None:
        """Raises `Unavailable` if it has ended."""
        if not self.running:
            raise self._failure(f"it ended with status {self.process.returncode}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 120.0) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"it was not ready within {timeout:g}s")
            time.sleep(0.05)

    def stop(self, grace: float = 10.0) -> None:
        stop_all([self], grace)

    def kill(self) -> None:
        """SIGKILL for it and all that it started. Harmless once it has ended."""
        self.process.kill()
        self.process.wait()
        if self._guard.returncode is None:
            self._guard.communicate()

    def _failure(self, what: str) -> Unavailable:
        if self.log:
            lines = self.log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
            what += "\n  ".join([f". The end of {self.log}:", *lines])
        return Unavailable(self.name, what)


def stop_all(children: Iterable[Child], grace: float = 10.0) -> None:
    """SIGTERM for all at once, then SIGKILL for whatever is left after `grace`."""
    children = list(children)
    deadline = time.monotonic() + grace
    try:
        for child in children:
            child.process.terminate()
        while any(child.running for child in children) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        for child in children:
            child.kill()


@contextmanager
def until_stopped() -> Iterator[None]:
    """SIGTERM, SIGHUP or Ctrl-C unwinds the block, and is then swallowed. For the main thread.

    Signals after the first are ignored, so that they cannot cut the cleaning up short.
    """
    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as `nohup` leaves it
        numbers.append(signal.SIGHUP)

    def unwind(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
