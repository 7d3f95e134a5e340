"""`nodeherd plan` on the dump of a very large cluster, beside `json.load` of the same file."""

import json
import random
import resource
import subprocess
import sys

import pytest

from tests.support.manifests import LONG_AGO, NOW, container, group, listed, node, pod, save

PODS_A_NODE = 30
REPLICAS = 100
ZONE = "topology.kubernetes.io/zone"
CONDITIONS = ("Initialized", "Ready", "ContainersReady", "PodScheduled")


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


def write_dump(folder, nodes):
    dice = random.Random(1)
    objects = [
        node(f"n{n}", "16", {"pool": f"pool-{n % 3}", ZONE: "abc"[n % 3]}) for n in range(nodes)
    ]
    for each in objects:
        each["status"]["allocatable"]["memory"] = "64Gi"
    bound = nodes * PODS_A_NODE
    objects += [full_pod(index, f"n{index % nodes}", dice) for index in range(bound)]
    objects += [full_pod(index, "", dice) for index in range(bound, bound + nodes)]
    groups = [group(f"pool-{n}", price=0.8, maxSize=5000, template=None) for n in range(3)]
    save(folder / "groups.yaml", {"groups": groups})
    return save(folder / "cluster.json", listed(objects))


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([sys.executable, *command], check=True, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


@pytest.mark.bench
@pytest.mark.parametrize("nodes", [500, 5000])
def test_plan_beside_json_load(tmp_path, nodes):
    dump = write_dump(tmp_path, nodes)
    flags = ["-f", dump, "--groups", tmp_path / "groups.yaml", "--now", NOW, "-o", "json"]

    # Leaving by `_exit` spares json.load the time of freeing what it built.
    load = "import json, os, sys; loaded = json.load(open(sys.argv[1])); os._exit(0)"
    loading, _ = cpu_seconds("-c", load, dump)
    planning, output = cpu_seconds("-m", "nodeherd_cli", "plan", *flags)

    plan = json.loads(output)
    assert len(plan["pods"]) == len(plan["nodes"]) == nodes
    print(
        f"\n{nodes} nodes, {dump.stat().st_size / 1e6:.0f} MB: plan {planning:.2f} s of CPU, "
        f"json.load {loading:.2f} s, ratio {planning / loading:.2f}"
    )
