"""Hands a script to bash, so that its quotes, pipes and loops mean what they do for a reader."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from nodeherd_lab.servers import find
from tests.support.deployed import PATH

# Command lines that are not run, each with what keeps it from running in a test.
NOT_RUN = {
    "aws *": "an account",
    "gcloud *": "an account",
    "docker *": "a daemon",
    "pip *": "a registry",
    "python3 -m venv *": "it is for pip",
    ". *": "it would replace the test's variables",
    "make *": "the suite itself",
    "pytest *": "the suite itself",
    "python -m tests.*": "it writes to the checkout",
    "nodeherd demo*": "a lab of its own; test_demo.py runs it",
    "nodeherd lab up *": "no end; test_lab_up.py runs it",
    "nodeherd run *": "no end; the tests' own `run all` stands for it",
    "* --watch": "no end",
}
RUN = ("cp *", "helm *", "kubectl *", "nodeherd", "nodeherd *", "sed *")

# With no PATH, bash hands every command that is not built in to this function.
_NOTING = r"""
command_not_found_handle() {
  { for name in $(compgen -e); do printf '%s=%s\0' "$name" "${!name}"; done
    printf '\0'; printf '%s\0' "$@"; } > "$_notes/$BASHPID"
}
"""
_RUNNING = r"""
command_not_found_handle() {
  while read -r pattern; do [[ $* == $pattern ]] && return 0; done <<< "$_not_run"
  PATH=$_path; exec "$@"
}
"""
_START = """
set -e -o pipefail
.() { (command_not_found_handle . "$@"); }
_path=$PATH; PATH=/nowhere
"""


@dataclass(frozen=True)
class Call:
    words: list[str]
    env: dict[str, str]

    def __str__(self):
        return " ".join(self.words)

    @property
    def is_run(self):
        if any(fnmatchcase(str(self), pattern) for pattern in NOT_RUN):
            return False
        known = any(fnmatchcase(str(self), pattern) for pattern in RUN)
        assert known, f"`{self}`: add it to RUN or NOT_RUN, or label its fence `text`"
        return True


def calls_of(script):
    """The programs that it would start. None is."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as notes:
        _bash(f"_notes={notes}\n{_NOTING}", script, folder, {})
        noted = [path.read_text().split("\0\0", 1) for path in Path(notes).iterdir()]
    return [
        Call(words.split("\0")[:-1], dict(each.split("=", 1) for each in env.split("\0")))
        for env, words in noted
    ]


def run(script, folder, env):
    """Starts the programs that can run here, and fails if one does."""
    for call in calls_of(script):
        hosts = [word for word in call.words if "://" in word and "://127.0.0.1:" not in word]
        assert not (call.is_run and hosts), f"`{call}` would call beyond loopback"
    path = os.pathsep.join([PATH, *(str(find(tool).parent) for tool in ("helm", "kubectl"))])
    not_run = "\n".join(NOT_RUN)
    return _bash(f"_not_run='{not_run}'\n{_RUNNING}", script, folder, env | {"PATH": path})


def _bash(handler, script, folder, env):
    # A path would start its program without the handler.
    whole = f"{handler}{_START}{script.replace('.venv/bin/', '')}\nwait"
    done = subprocess.run(
        [shutil.which("bash"), "-c", whole],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout
