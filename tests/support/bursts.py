"""Bursts of pods for the cost rows: the known cases, and more like them from fixed seeds."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

import yaml
from msgspec.structs import replace

from nodeherd.groups_file import read_groups
from nodeherd_lab.workloads import create_workload, pod_template
from tests.support.manifests import listed, plan_of, save

CASES = Path(__file__).parents[1] / "cases" / "cost"
KNOWN = ("small", "medium", "large")
SEEDS = ("seed1", "seed2", "seed3")
_WORKLOADS = 14
_MILLICORES = (100, 250, 500, 750, 1000, 1500, 2000)
_GIB_A_CORE = (1, 2, 2, 4, 6, 8)


@dataclass(frozen=True)
class Burst:
    deployments: list
    # Dollars an hour that any nodes for it cost at least.
    bound: float

    @property
    def pods(self):
        return sum(one["spec"]["replicas"] for one in self.deployments)


def chosen(names):
    """Those of them that CASES has, if it is set."""
    return [name for name in names if name in (os.environ.get("CASES", "").split() or names)]


def priced_groups():
    """Every case has the same six groups, each named after its instance type."""
    groups = read_groups(CASES / "small" / "groups.yaml")
    return [replace(group, instance_type=group.key.replace("-", ".")) for group in groups]


def daemon_sets():
    return _items(CASES / "small" / "cluster.yaml")


def burst_of(name, scratch):
    folder = CASES / (name if name in KNOWN else "small")
    deployments = _items(folder / "workload.yaml") if name in KNOWN else seeded_deployments(name)
    workload = save(scratch / "workload.json", listed(deployments))
    files = ["-f", folder / "cluster.yaml", "--groups", folder / "groups.yaml", "--add", workload]
    bound = plan_of(*files)["cost"]["lowerBoundPerHour"]
    if name in KNOWN:
        known = yaml.safe_load((folder / "figures.yaml").read_bytes())["lowerBoundPerHour"]
        assert round(bound, 3) == known
    return Burst(deployments, bound)


def levels_of(name, scratch):
    """The case's burst, and then the same Deployments at each of its other sizes."""
    levels = [first := burst_of(name, scratch)]
    for level in yaml.safe_load((CASES / name / "levels.yaml").read_bytes())["levels"]:
        pairs = zip(first.deployments, level["replicas"], strict=True)
        levels.append(Burst([resized(*pair) for pair in pairs], level["lowerBoundPerHour"]))
    return levels


def resized(deployment, replicas):
    return deployment | {"spec": deployment["spec"] | {"replicas": replicas}}


def seeded_deployments(seed):
    """From 112 to some 600 pods."""
    dice, deployments = random.Random(seed), []
    most = dice.choice((15, 30, 60))
    for number in range(_WORKLOADS):
        name, millicores = f"app-{number}", dice.choice(_MILLICORES)
        mebibytes = millicores * 1024 * dice.choice(_GIB_A_CORE) // 1000
        spec = {
            "replicas": dice.randint(8, most),
            "selector": {"matchLabels": {"app": name}},
            "template": pod_template(name, f"{millicores}m", f"{mebibytes}Mi"),
        }
        metadata = {"name": name, "namespace": "default"}
        deployments.append(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
        )
    return deployments


def apply(lab, workload):
    name, spec = workload["metadata"]["name"], workload["spec"]
    plural = workload["kind"].lower() + "s"
    create_workload(lab.api, plural, name, spec.get("replicas"), spec["template"])


def deploy_idle(lab, deployments):
    """With the DaemonSets, and with no replicas yet."""
    for workload in daemon_sets() + [resized(one, 0) for one in deployments]:
        apply(lab, workload)


def running_pods(lab):
    """Of the Deployments, as the machines see it, which costs the API server nothing."""
    return sum("/app-" in pod for machine in lab.cloud.machines() for pod in list(machine.pods))


def _items(path):
    return yaml.safe_load(path.read_bytes())["items"]
