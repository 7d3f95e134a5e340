import os
import signal
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from nodeherd.model.errors import Unavailable
from nodeherd_cli.main import main
from nodeherd_lab import servers
from nodeherd_lab.directory import LabDirectory
from nodeherd_lab.lab import Lab
from tests.support.waiting import wait_for

GROUPS = """
groups:
  - name: general
    minSize: 1
    maxSize: 2
    template: {allocatable: {cpu: "4", memory: 16Gi}}
"""
COUNT_INSTANCES = """
import boto3
print(len(boto3.client("autoscaling").describe_auto_scaling_instances()["AutoScalingInstances"]))
"""


def up(*arguments):
    return CliRunner().invoke(main, ["lab", "up", *map(str, arguments)])


def test_it_serves_on_loopback_until_sigterm_and_leaves_nothing(tmp_path):
    directory = tmp_path / "my lab"
    (tmp_path / "groups.yaml").write_text(GROUPS)
    command = ["lab", "up", "--dir", directory, "--groups", tmp_path / "groups.yaml"]
    lab = psutil.Popen([sys.executable, "-m", "nodeherd_cli", *command])
    try:
        wait_for((directory / "env").exists, "the env file")
        children = lab.children(recursive=True)
        sockets = [each for process in (lab, *children) for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}

        own_shell = os.environ | {
            "AWS_PROFILE": "production",
            "AWS_ENDPOINT_URL_AUTO_SCALING": "http://127.0.0.1:9",
        }
        script = 'set -a; . ./env; test -f "$KUBECONFIG" && exec "$0" -c "$1"'
        shell = ["sh", "-c", script, sys.executable, COUNT_INSTANCES]
        assert subprocess.check_output(shell, env=own_shell, cwd=directory) == b"1\n"

        lab.send_signal(signal.SIGTERM)
        assert lab.wait(60) == 0
    finally:
        if lab.poll() is None:
            lab.kill()
    assert [child for child in children if child.is_running()] == []
    assert {path.suffix for path in directory.iterdir()} == {".log", ".lock"}


def test_a_server_that_fails_to_start_takes_the_others_with_it(tmp_path, monkeypatch):
    broken = tmp_path / "etcd"
    broken.write_text("#!/bin/sh\necho no space left on device; exit 3\n")
    broken.chmod(0o755)
    find = servers.find
    monkeypatch.setattr(servers, "find", lambda name: broken if name == "etcd" else find(name))
    before = psutil.Process().children()
    with pytest.raises(Unavailable, match=r"(?s)etcd.*status 3.*no space left"), Lab(tmp_path, []):
        pass
    assert psutil.Process().children() == before


def test_every_problem_is_listed_before_anything_starts(tmp_path):
    groups = tmp_path / "groups.yaml"
    groups.write_text("groups: [{name: bare, minSize: 0, maxSize: 1, nodeSelector: {a: b}}]")
    result = up("--dir", tmp_path / "lab", "--groups", groups, "--boot-time", "2")
    assert result.exit_code == 2
    assert f"{groups}: group bare: template" in result.stderr
    assert "--boot-time: '2' is not a duration" in result.stderr
    assert not (tmp_path / "lab").exists()


def test_a_directory_holds_one_lab(tmp_path):
    with LabDirectory(tmp_path):
        result = up("--dir", tmp_path)
    assert result.exit_code == 2
    assert "another lab is running" in result.stderr


def test_an_env_file_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "env").write_text("MINE=1\n")
    assert up("--dir", tmp_path).exit_code == 2
    assert (tmp_path / "env").read_text() == "MINE=1\n"


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """Nothing is installed, but for a Redis on PATH."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "redis-server").touch(mode=0o755)


@pytest.mark.usefixtures("bare_machine")
def test_without_the_extra_it_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    result = up("--dir", tmp_path / "lab")
    assert result.exit_code == 1
    assert "needs etcd, kube-apiserver, kube-controller-manager, kube-scheduler, and" in (
        result.stderr
    )
    assert "nodeherd[lab]" in result.stderr


@pytest.mark.usefixtures("bare_machine")
def test_a_failed_installation_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "_CHANNEL", (tmp_path / "no-channel").as_uri())
    assert servers.find("redis-server") == tmp_path / "redis-server"
    with pytest.raises(servers.MissingPrograms, match=r"(?s)needs etcd.*no-channel.*on PATH"):
        servers.find("etcd")
