"""A lab's directory, in which it touches nothing that it did not make."""

import fcntl
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from nodeherd.model.errors import BadInput
from nodeherd_lab.server import Resources

CLUSTER_NAME = "lab"
_SCRATCH_PREFIX = "nodeherd-scratch-"
_OUR_MARK = f"NODEHERD_CLUSTER_NAME={CLUSTER_NAME}".encode()


def make_scratch(directory: Path, owner: ExitStack) -> Path:
    """A private folder that goes when `owner` closes. Its path needs no quoting in `env`."""
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    parent = directory if re.fullmatch(r"[\w./-]+", str(directory)) else None
    scratch = tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=parent)
    return Path(owner.enter_context(scratch))


class LabDirectory(Resources):
    """Belongs to one lab at a time. `env` exists only while that lab is ready."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.absolute()
        self.env_file = self.path / "env"

    def _open(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self.enter_context((self.path / "lab.lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            foreign = self.env_file.exists() and _OUR_MARK not in self.env_file.read_bytes().split()
        except BlockingIOError:
            raise BadInput(f"{self.path}: another lab is running in this directory") from None
        except OSError as error:
            raise BadInput(f"{error.filename}: cannot hold a lab: {error.strerror}") from error
        if foreign:
            raise BadInput(f"{self.env_file}: is not a lab's file; choose another directory")
        self._clear()
        self.callback(self._clear)

    def write_env(self, env: Mapping[str, str]) -> None:
        """Whoever waits for the file never sees half of it."""
        draft = self.path / "env.nodeherd-draft"
        draft.write_text("".join(f"{name}={value}\n" for name, value in env.items()))
        draft.replace(self.env_file)

    def _clear(self) -> None:
        """A lab that was killed leaves these behind."""
        self.env_file.unlink(missing_ok=True)
        for scratch in self.path.glob(f"{_SCRATCH_PREFIX}*"):
            shutil.rmtree(scratch, ignore_errors=True)
