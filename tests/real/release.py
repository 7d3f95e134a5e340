"""The `aws.yaml` example, with the janitor and Flower, as a Helm release on the real node."""

from nodeherd_lab.workloads import is_ready
from tests.real import images
from tests.real.folders import LOGS
from tests.real.node import ON_THE_REAL_NODE
from tests.support.chart import CHART, COMPONENT, FLOWER, JANITOR, NAMESPACE, helm, run_tool
from tests.support.commands import Commands
from tests.support.deployed import NO_CLOUD
from tests.support.services import QUICK
from tests.support.waiting import wait_until_none

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
SERVICES = ("watcher", "planner", "actuator", "janitor", "flower")
FLAGS = QUICK | {"cloud_read_lag": "3s", "sweep_interval": "5s"}
# Nine pods that load Python side by side take minutes on two busy cores.
PATIENCE = 420


def image(name):
    return {"repository": images.repository(name), "tag": images.TAG, "pullPolicy": "Never"}


class Release:
    def __init__(self, lab, aws_url):
        self._lab = lab
        # With no --redis-url, a command must find Redis and forward a port to it.
        self._commands = Commands({"KUBECONFIG": str(lab.kubeconfig)})
        keys = {name: lab.env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        cloud = {"env": NO_CLOUD | keys | {"AWS_ENDPOINT_URL": aws_url}}
        self._values = {
            "image": image("nodeherd"),
            "redis": {"image": image("redis")},
            "nodeSelector": ON_THE_REAL_NODE,
            "autoDiscovery": [lab.env["NODEHERD_NODE_GROUP_AUTO_DISCOVERY"]],
            "watcher": cloud,
            "planner": {"env": NO_CLOUD},
            "actuator": cloud,
            "janitor": JANITOR | {"env": NO_CLOUD},
            "flower": FLOWER | {"env": NO_CLOUD},
        }

    def install(self, chart=CHART, flags=None, **values):
        """Or upgrades. Returns once every pod is a new one, and is Ready."""
        flags = FLAGS | (flags or {})
        extra = {"extraArgs": {name.replace("_", "-"): to for name, to in flags.items()}}
        values = self._values | extra | values
        helm("upgrade --install --skip-crds", "aws", values, self._lab.kubeconfig, chart)
        wait_until_none(self._unfinished_rollouts, PATIENCE)

    def uninstall(self, logs_folder):
        (folder := LOGS / logs_folder).mkdir()
        for pod in self.pods():
            if is_running(pod):
                (folder / f"{name_of(pod)}.log").write_text(self.log_of(pod))
        run_tool("helm", "uninstall", "nodeherd", "-n", NAMESPACE, kubeconfig=self._lab.kubeconfig)
        wait_until_none(lambda: (f"{name_of(pod)} is still there" for pod in self.pods()), PATIENCE)

    def pods(self, component=None):
        selector = f"{COMPONENT}={component}" if component else COMPONENT
        return self._lab.api.get(PODS, {"labelSelector": selector})["items"]

    def log_of(self, pod):
        return self._lab.api.request("GET", f"{PODS}/{name_of(pod)}/log").decode()

    def status(self):
        return self._commands.json("status")

    def _unfinished_rollouts(self):
        wanted = 0
        for deployment in self._lab.api.get(DEPLOYMENTS)["items"]:
            status, replicas = deployment["status"], deployment["spec"]["replicas"]
            wanted += replicas
            is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
            if not is_current or status.get("updatedReplicas") != replicas:
                yield f"{name_of(deployment)} is rolling out"
        pods = self.pods()
        if len(pods) != wanted:
            yield f"there are {len(pods)} pods of {wanted}"
        for pod in pods:
            if not is_ready(pod):
                yield f"{name_of(pod)} is not Ready: {pod['status'].get('containerStatuses')}"


def name_of(resource):
    return resource["metadata"]["name"]


def container_of(pod):
    """The status of its one container."""
    (status,) = pod["status"].get("containerStatuses", [{"state": {}}])
    return status


def is_running(pod):
    return "running" in container_of(pod)["state"]
