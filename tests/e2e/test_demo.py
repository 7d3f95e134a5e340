import json
import shlex
import signal
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

from nodeherd_cli.supervisor import NODEHERD
from tests.support.waiting import wait_for

PROJECT = Path(__file__).parents[2]


def start_demo(*flags):
    return subprocess.Popen([*NODEHERD, "demo", *flags], stdout=subprocess.PIPE, text=True, cwd="/")


def descendants_at(demo, words):
    assert any(words in line for line in iter(demo.stdout.readline, "")), f"no {words!r}"
    return psutil.Process(demo.pid).children(recursive=True)


def have_ended(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_for(lambda: not any(map(alive, processes)), "every process to end", timeout=20)


def test_the_demo_comes_true_stays_whole_if_asked_and_leaves_no_process():
    with start_demo("--keep") as demo:
        try:
            started = descendants_at(demo, "The bill fell")
            started += descendants_at(demo, "Every step came true")
            use_the_cluster = next(line for line in demo.stdout if "set -a" in line)
            script = f"{use_the_cluster}{shlex.join(NODEHERD)} status -o json"
            status = json.loads(subprocess.check_output(["sh", "-c", script]))
        finally:
            demo.send_signal(signal.SIGINT)
            demo.stdout.read()
    assert demo.returncode == 0
    kept = {one["service"] for one in status["services"] if one["state"] != "stopped"}
    assert kept >= {"watcher", "actuator", "janitor"}
    assert len(set(started)) >= 10
    assert have_ended(started)


@pytest.mark.soak
def test_ctrl_c_ends_the_demo_as_a_failure_and_leaves_no_process():
    with start_demo() as demo:
        started = descendants_at(demo, "Flower shows")
        demo.send_signal(signal.SIGINT)
        demo.stdout.read()
    assert demo.returncode == 1
    assert have_ended(started)


@pytest.mark.soak
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_passes_when_installed_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-w", "-o", tmp_path, PROJECT], check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+file://localhost{PROJECT}"
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "-q", f"nodeherd[lab] @ {url}"], check=True)
    subprocess.run([programs / "nodeherd", "demo"], cwd=tmp_path, check=True)
