import signal
import subprocess
import sys

import psutil
import pytest

from nodeherd.model.errors import Unavailable
from nodeherd.runtime.processes import Child
from tests.support.waiting import wait_for

PARENT = """
import time
from nodeherd.runtime.processes import Child, until_stopped

with until_stopped():
    child = Child("sleeper", ["sh", "-c", "sleep 600 & echo started; wait"])
    try:
        time.sleep(600)
    finally:
        child.stop()
"""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -9)]
)
def test_no_descendant_outlives_the_parent(number, status):
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(number)
    assert parent.returncode == status
    assert len(descendants) == 3
    wait_for(lambda: not any(map(is_alive, descendants)), "the descendants to end")


FORKING = """
import os, sys, time
from nodeherd.runtime.processes import Child, stop_all, until_stopped

def sleep():
    os.write(1, b"started\\n")
    time.sleep(600)

with until_stopped():
    ended = [Child("ends", work) for work in (list, lambda: sys.exit(2), lambda: 1 / 0)]
    print([child.process.wait() for child in ended], flush=True)
    children = [Child(name, sleep) for name in ("first", "second")]
    try:
        # The parent reports too, or the signal could come before it is ready to stop the forks.
        sleep()
    finally:
        stop_all(children)
        print([child.process.returncode for child in children])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize(
    ("number", "said"), [(signal.SIGTERM, b"[-15, -15]\n"), (signal.SIGKILL, b"")]
)
def test_forks_have_their_own_names_and_statuses_and_end_with_the_parent(number, said):
    with subprocess.Popen([sys.executable, "-c", FORKING], stdout=subprocess.PIPE) as parent:
        lines = [parent.stdout.readline() for _ in range(4)]
        descendants = psutil.Process(parent.pid).children(recursive=True)
        names = {process.name() for process in descendants}
        parent.send_signal(number)
        assert parent.stdout.read() == said
    assert lines == [b"[0, 2, 1]\n", *[b"started\n"] * 3]
    assert {"first", "second"} <= names
    wait_for(lambda: not any(map(is_alive, descendants)), "the descendants to end")


def test_a_child_that_ignores_sigterm_is_killed(tmp_path):
    log = tmp_path / "log"
    child = Child("deaf", ["sh", "-c", "trap '' TERM; echo deaf; sleep 600"], log=log)
    child.wait_until(log.read_text)
    child.stop(grace=0.1)
    assert child.process.returncode == -signal.SIGKILL


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(Unavailable, match="ghost is unavailable"):
        Child("ghost", [tmp_path / "ghost"])
