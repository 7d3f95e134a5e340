"""`nodeherd plan` on the dump of a very large cluster, beside `json.load` of the same file."""

import json
import random
import subprocess
import sys
from typing import NamedTuple

import pytest
import yaml

from tests.support.bursts import CASES
from tests.support.manifests import LONG_AGO, NOW, container, group, listed, node, pod, save

PODS_A_NODE = 30
REPLICAS = 100
ZONE = "topology.kubernetes.io/zone"
CONDITIONS = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
# Leaving by `_exit` spares json.load the time of freeing what it built.
_LOAD = "import json, os, sys; loaded = json.load(open(sys.argv[1])); os._exit(0)"
_TIME = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(used.ru_utime + used.ru_stime, peak / 1e6, file=sys.stderr)
"""


def rules_of(app, number):
    """A tenth of the workloads have spread or anti-affinity."""
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    if number % 20 == 0:
        spread = {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [spread | selector]}
    if number % 20 == 1:
        terms = [{"topologyKey": "kubernetes.io/hostname"} | selector]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        return {"affinity": {"podAntiAffinity": required}}
    return {}


def full_pod(index, on, dice):
    number = index // REPLICAS
    app, token = f"app{number}", f"kube-api-access-{dice.getrandbits(20):05x}"
    requests = {"cpu": f"{100 * (1 + number % 6) * (1 if on else 4)}m", "memory": "1Gi"}
    if not on:
        requests["memory"] = f"{512 * (1 + number % 7)}Mi"
    app_container = container(
        image=f"registry.example/{app}:1.2.3",
        resources={"requests": requests},
        env=[{"name": "MODE", "value": "production"}],
        volumeMounts=[{"name": token, "mountPath": "/var/run/secrets/kubernetes.io"}],
    )
    conditions = [{"type": t, "status": "True", "lastTransitionTime": LONG_AGO} for t in CONDITIONS]
    return pod(
        f"{app}-{index}",
        on=on,
        metadata={"uid": f"{dice.getrandbits(128):032x}", "resourceVersion": str(index)},
        status={"conditions": conditions, "startTime": LONG_AGO, "podIP": "10.0.0.1"} if on else {},
        containers=[app_container],
        priority=0,
        tolerations=[
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
        volumes=[{"name": token, "projected": {"sources": [{"serviceAccountToken": {}}]}}],
        **rules_of(app, number),
    )


def write_dump(folder, nodes, full):
    """`full` nodes take no more pods, so that the pending ones need a mix of new nodes."""
    dice = random.Random(1)
    objects = [
        node(f"n{n}", "16", {"pool": f"pool-{n % 3}", ZONE: "abc"[n % 3]}) for n in range(nodes)
    ]
    for each in objects:
        each["status"]["allocatable"] |= {"memory": "64Gi", "pods": str(30 if full else 110)}
    bound = nodes * PODS_A_NODE
    objects += [full_pod(index, f"n{index % nodes}", dice) for index in range(bound)]
    objects += [full_pod(index, "", dice) for index in range(bound, bound + nodes)]
    groups = [group(f"pool-{n}", price=0.8, maxSize=5000, template=None) for n in range(3)]
    groups += yaml.safe_load((CASES / "small" / "groups.yaml").read_bytes())["groups"]
    save(folder / "groups.yaml", {"groups": groups})
    return save(folder / "cluster.json", listed(objects))


class Run(NamedTuple):
    cpu_seconds: float
    megabytes: float


def measure(folder, *command):
    """Under a small parent, since a process starts with its parent's peak of memory."""
    with (folder / "output").open("wb") as output:
        timed = [sys.executable, "-c", _TIME, sys.executable, *command]
        report = subprocess.run(timed, check=True, stdout=output, stderr=subprocess.PIPE).stderr
    return Run(*map(float, report.split()[-2:]))


def plan_beside_json_load(folder, nodes, work):
    dump = write_dump(folder, nodes, full=work == "buying")
    flags = ["-f", dump, "--groups", folder / "groups.yaml", "--now", NOW, "-o", "json"]
    flags += ["--scale-down-utilization-threshold=0.8"] * (work == "removing")
    loading = measure(folder, "-c", _LOAD, dump)
    planning = measure(folder, "-m", "nodeherd_cli", "plan", *flags)

    plan = json.loads((folder / "output").read_bytes())
    assert len(plan["pods"]) == len(plan["nodes"]) == nodes
    assert {each["outcome"] for each in plan["pods"]} <= {"existing-node", "new-node"}
    assert all(each["reason"] != "NotExamined" for each in plan["nodes"])
    bought = sum(each["add"] for each in plan["scaleUp"])
    removed = sum(each["outcome"] == "remove" for each in plan["nodes"])
    return planning, loading, f"{bought:,} bought, {removed:,} removed"


@pytest.mark.bench
@pytest.mark.parametrize("work", ["seating", "buying", "removing"])
def test_plan(work, tmp_path, figure):
    small, _, _ = plan_beside_json_load(tmp_path, 500, work)
    large, loading, outcome = plan_beside_json_load(tmp_path, 5000, work)
    figure(
        f"`nodeherd plan` on 5,000 nodes: {outcome}",
        f"{large.cpu_seconds:.1f} s of CPU: {large.cpu_seconds / loading.cpu_seconds:.2f}",
        "0.5 of `json.load`",
        f"`json.load`: {loading.cpu_seconds:.1f} s",
    )
    figure(
        "The same, over a tenth of the nodes and pods",
        f"{large.cpu_seconds / small.cpu_seconds:.1f} times the CPU, "
        f"{large.megabytes / small.megabytes:.1f} times the memory",
        "12 times",
        f"{large.megabytes:.0f} MB at 5,000",
    )
