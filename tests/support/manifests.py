"""API objects as dicts, and a way to run `nodeherd plan` on them."""

import json

import yaml
from click.testing import CliRunner

from nodeherd.kube.kinds import ADMISSION_KINDS, KINDS
from nodeherd_cli.main import main

NOW = "2026-06-01T12:00:00Z"
LONG_AGO = "2026-05-01T00:00:00Z"
_IN_METADATA = ("namespace", "labels", "annotations")


def manifest(kind, name, api_version=None, metadata=None, **fields):
    """`fields` may be those of the object, or `namespace`, `labels` and `annotations`."""
    known = (KINDS | ADMISSION_KINDS).get(kind)
    usual = f"{known.group}/v1" if known and known.group else "v1"
    about = {key: fields.pop(key) for key in _IN_METADATA if key in fields}
    return {
        "apiVersion": api_version or usual,
        "kind": kind,
        "metadata": {"name": name, **about, **(metadata or {})},
    } | fields


def container(cpu="1", name="app", **fields):
    return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}} | fields


def node(name, cpu="4", labels=None, **spec):
    room = {"cpu": cpu, "memory": "16Gi", "pods": "110"}
    labels = {"kubernetes.io/hostname": name} | ({"pool": "general"} if labels is None else labels)
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO}
    return manifest(
        "Node",
        name,
        metadata={"labels": labels, "creationTimestamp": LONG_AGO},
        spec=spec,
        status={"allocatable": room, "capacity": room, "conditions": [ready]},
    )


def pod(name, cpu="1", on="", owner="ReplicaSet", metadata=None, status=None, **spec):
    app = name.partition("-")[0]
    meta = {"namespace": "default", "labels": {"app": app}, "creationTimestamp": LONG_AGO}
    if owner:
        reference = {"apiVersion": "apps/v1", "kind": owner, "name": app, "uid": app}
        meta["ownerReferences"] = [reference | {"controller": True}]
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest(
        "Pod",
        name,
        metadata=meta | (metadata or {}),
        spec={"containers": [container(cpu)]} | ({"nodeName": on} if on else {}) | spec,
        status=(running if on else {"phase": "Pending"}) | (status or {}),
    )


def template(app, cpu="1", **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container(cpu)]} | spec}


def workload(kind, name, pods=None, **spec):
    version = "batch/v1" if kind == "Job" else "apps/v1"
    selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    return manifest(
        kind, name, version, spec={"template": pods or template(name)} | selector | spec
    )


def group(name="general", cpu="4", price=0.2, **fields):
    return {
        "name": name,
        "minSize": 0,
        "maxSize": 100,
        "pricePerHour": price,
        "nodeSelector": {"pool": name},
        "template": {"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": "110"}},
    } | fields


def listed(objects):
    return {"apiVersion": "v1", "items": list(objects), "kind": "List"}


def save(path, *documents):
    is_json = path.suffix == ".json"
    path.write_text(json.dumps(*documents) if is_json else yaml.safe_dump_all(documents))
    return path


def run_plan(*arguments, stdin=None):
    arguments = ["plan", "--now", NOW, *map(str, arguments)]
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def plan_of(*arguments, stdin=None):
    result = run_plan(*arguments, "-o", "json", stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def file_flags(folder, cluster, groups=None, add=()):
    """Saves the objects, and returns the flags that name them."""
    flags = ["-f", save(folder / "cluster.json", listed(cluster))]
    flags += ["--groups", save(folder / "groups.yaml", {"groups": groups or [group()]})]
    return [*flags, "--add", save(folder / "add.yaml", *add)] if add else flags
