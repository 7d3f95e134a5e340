"""compose.yaml's own commands, as processes. No container is built or run."""

import json
import re
import subprocess
from contextlib import ExitStack

import pytest

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child, stop_all
from nodeherd_lab.servers import cache_folder, find
from tests.support.chart import ROOT, run_tool
from tests.support.deployed import NO_CLOUD, PATH, show_logs, status_of
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def services():
    arguments = ["-f", ROOT / "compose.yaml", "--profile=tools", "config", "--format=json"]
    # `config` prints a dollar doubled, as it was written.
    return json.loads(run_tool("docker-compose", *arguments).replace("$$", "$"))["services"]


def test_flower_is_published_on_the_hosts_loopback_from_the_labs_network(services):
    (port,) = services["lab"]["ports"]
    assert port["host_ip"] == HOST
    assert f"--flower-address=0.0.0.0:{port['target']}" in services["flower"]["command"]
    for name in services.keys() - {"lab"}:
        assert services[name]["network_mode"] == "service:lab"
        assert services[name]["volumes"] == services["lab"]["volumes"]


def test_the_image_is_given_every_file_that_it_copies(services):
    recipe = (ROOT / "Dockerfile").read_text()
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", recipe, re.M)
    copied = {name for line in lines for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    assert f" AS {services['lab']['build']['target']}\n" in recipe


def test_its_commands_start_a_lab_on_which_pods_get_nodes(services, tmp_path):
    env = NO_CLOUD | {
        "PATH": f"{find('kubectl').parent}:{PATH}",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(cache_folder().parent),
    }
    children = []

    def here(words):
        """A folder stands for the volume."""
        return [word.replace("/lab", str(tmp_path / "lab")) for word in words]

    def start(name, *more):
        service = services[name]
        command = [*here(service["entrypoint"] + service["command"]), *more]
        own = service.get("environment", {})
        children.append(Child(name, command, env=env | own, log=tmp_path / f"{name}.log"))

    def run(command):
        for child in children:
            child.check()
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def shell(line):
        return run(here(services["shell"]["entrypoint"]) + line.split()).stdout

    with ExitStack() as stack:
        stack.callback(show_logs, children)
        stack.callback(stop_all, children)
        start("lab")
        healthcheck = here(services["lab"]["healthcheck"]["test"][1:])
        wait_for(lambda: run(healthcheck).returncode == 0, "a healthy lab")
        for name in services.keys() - {"lab", "flower", "shell"}:
            start(name)
        port = reserve_port(stack)
        start("flower", f"--flower-address={HOST}:{port}")

        shell("kubectl create deployment web --image web --replicas 100")
        shell("kubectl wait deployment/web --for=condition=Available --timeout=150s")
        assert len(shell("kubectl get nodes -o name").split()) == 2
        wait_for(lambda: status_of(port, "/", "nodeherd:nodeherd") == 200, "Flower")
        assert status_of(port, "/") == 401
        wait_for(lambda: "/1/resque" in shell("nodeherd status -o json"), "a sweep")
