"""For starting the commands that the chart and the compose file hold."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import urllib3

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child, stop_all
from nodeherd_lab.servers import find
from tests.support.chart import NAMESPACE, command_and_env, pod_templates, secret_values
from tests.support.waiting import wait_for

NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
# As in the image, `nodeherd` is on it.
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def status_of(port, path, login=None):
    """None while nothing listens."""
    headers = urllib3.make_headers(basic_auth=login)
    with suppress(urllib3.exceptions.HTTPError):
        url = f"http://{HOST}:{port}{path}"
        return urllib3.request("GET", url, headers=headers, retries=False, timeout=10).status


def show_logs(children):
    """Pytest prints this for a test that failed."""
    for child in children:
        print(f"--- {child.name}", *child.log.read_text().splitlines()[-25:], sep="\n")


class Pods:
    """Starts containers as processes. Only addresses and cloud keys differ from the chart's."""

    def __init__(self, lab, objects, stack, folder):
        self.lab, self.stack, self.folder = lab, stack, folder
        self.secrets = secret_values(objects)
        self.children, self.ports = [], {}
        self.redis_port, self.flower_port = reserve_port(stack), reserve_port(stack)
        stack.callback(show_logs, self.children)
        stack.callback(stop_all, self.children, 1)
        for pod in pod_templates(objects).values():
            for container in pod["spec"]["containers"]:
                self._start(pod["spec"], container)

    def _start(self, pod, container):
        name = container["name"]
        command, env = command_and_env(container, self.secrets)
        if name == "redis":
            place = ["--bind", HOST, "--port", str(self.redis_port), "--dir", self.folder]
            command = [find(command[0]), *command[1:], *place]
        else:
            self.ports[name] = (
                reserve_port(self.stack),
                container["readinessProbe"]["httpGet"]["path"],
            )
            env |= self._addresses(name, env) | self._credentials(name, pod) | {"PATH": PATH}
        self.children.append(Child(name, command, env=env, log=self.folder / f"{name}.log"))

    def _addresses(self, name, env):
        login, _, _ = env["NODEHERD_REDIS_URL"].rpartition("@")
        return {
            "NODEHERD_ADDRESS": f"{HOST}:{self.ports[name][0]}",
            "NODEHERD_FLOWER_ADDRESS": f"{HOST}:{self.flower_port}",
            "NODEHERD_REDIS_URL": f"{login}@{HOST}:{self.redis_port}/0",
        }

    def _credentials(self, name, pod):
        aws = {key: value for key, value in self.lab.env.items() if key.startswith("AWS_")}
        account = self.lab.control_plane.kubeconfig_for(NAMESPACE, pod["serviceAccountName"])
        kubeconfig = account if pod["automountServiceAccountToken"] else os.devnull
        keys = (
            aws | {"AWS_ACCESS_KEY_ID": name}
            if name in ("watcher", "actuator", "all")
            else NO_CLOUD
        )
        return keys | {"KUBECONFIG": str(kubeconfig)}

    def wait_until(self, condition, what):
        def look():
            for child in self.children:
                child.check()
            return condition()

        return wait_for(look, what, timeout=150)

    def log_of(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_until_ready(self):
        for name, probe in self.ports.items():
            self.wait_until(lambda probe=probe: status_of(*probe) == 200, f"a ready {name}")
