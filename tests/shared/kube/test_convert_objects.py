import copy
import json

import pytest

from nodeherd.kube.convert import BadObject, Converter
from nodeherd.kube.kinds import KINDS
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Disk
from nodeherd.model.records import Config
from nodeherd.model.selectors import NodeTerm, Requirement, Taint
from nodeherd.model.storage import Attachment, Claim, CsiNode, StorageClass, Volume
from nodeherd.model.workloads import Controller, Namespace, PodDisruptionBudget
from tests.support.manifests import container, manifest, pod, workload

IN_ZONE = (NodeTerm((Requirement("zone", "In", ("a",)),)),)
ZONE_TERM = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}

EXAMPLES = [
    (
        manifest(
            "Node",
            "n1",
            metadata={"annotations": {"nodeherd/x": "1", "other": "2"}, "labels": {"role": None}},
            spec={"providerID": "aws:///i-1", "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
            status={
                "capacity": {"cpu": 2},
                "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}],
                "conditions": [
                    {"type": "DiskPressure", "status": "True"},
                    {
                        "type": "Ready",
                        "status": "True",
                        "lastTransitionTime": "1970-01-01T00:01:00Z",
                    },
                ],
            },
        ),
        Node(
            "n1",
            provider_id="aws:///i-1",
            labels={"role": ""},
            annotations={"nodeherd/x": "1"},
            taints=(Taint("gpu", "NoSchedule"),),
            allocatable={"cpu": 2000},
            capacity={"cpu": 2000},
            ready=True,
            ready_changed_at=60,
            faults=("DiskPressure",),
            conditions={"DiskPressure=True": 0},
            internal_ip="10.0.0.1",
        ),
    ),
    (manifest("Namespace", "shop"), Namespace("shop", {"kubernetes.io/metadata.name": "shop"})),
    (workload("ReplicaSet", "web"), Controller("ReplicaSet/default/web", 1, {"cpu": 1000})),
    (workload("StatefulSet", "db", replicas=0), Controller("StatefulSet/default/db", 0)),
    (workload("Job", "once"), Controller("Job/default/once", None, {"cpu": 1000})),
    (manifest("PodDisruptionBudget", "none"), PodDisruptionBudget("default/none", None)),
    (
        manifest(
            "PodDisruptionBudget",
            "all",
            spec={"selector": {}, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
            status={
                "disruptionsAllowed": 1,
                "currentHealthy": 3,
                "desiredHealthy": 2,
                "expectedPods": 4,
            },
        ),
        PodDisruptionBudget("default/all", (), 1, 3, 2, "AlwaysAllow", 4),
    ),
    (
        manifest(
            "PersistentVolumeClaim",
            "data",
            metadata={"annotations": {"volume.kubernetes.io/selected-node": "n1"}},
            spec={"storageClassName": "ssd", "resources": {"requests": {"storage": "1Ki"}}},
        ),
        Claim("default/data", storage_class="ssd", size=1024, selected_node="n1"),
    ),
    (
        manifest(
            "PersistentVolume",
            "pv",
            spec={
                "gcePersistentDisk": {"pdName": "d1"},
                "claimRef": {"namespace": "shop", "name": "data"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [ZONE_TERM]}},
            },
        ),
        Volume("pv", Disk("pd.csi.storage.gke.io", "d1"), IN_ZONE, claim="shop/data"),
    ),
    (
        manifest(
            "StorageClass",
            "gp2",
            provisioner="kubernetes.io/aws-ebs",
            volumeBindingMode="WaitForFirstConsumer",
            allowedTopologies=[{"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]}],
        ),
        StorageClass("gp2", "ebs.csi.aws.com", True, IN_ZONE, in_tree=True),
    ),
    (
        manifest(
            "CSINode",
            "n1",
            spec={"drivers": [{"name": "ebs", "allocatable": {"count": 0}}, {"name": "nfs"}]},
        ),
        CsiNode("n1", {"ebs": 0}),
    ),
    (
        manifest(
            "VolumeAttachment",
            "va",
            spec={"nodeName": "n1", "source": {"persistentVolumeName": "pv"}},
        ),
        Attachment("va", "n1", "pv"),
    ),
    (
        manifest("ConfigMap", "nodeherd-pauses", data={"a": "b"}),
        Config("nodeherd-pauses", {"a": "b"}),
    ),
]
FULL_POD = pod(
    "web-1",
    owner="DaemonSet",
    metadata={"annotations": {"nodeherd/x": "1"}},
    containers=[container(ports=[{"hostPort": 80}])],
    tolerations=[{"key": "gpu", "operator": "Exists"}],
    affinity={
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ZONE_TERM]}
        }
    },
    volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}, {"name": "t", "projected": {}}],
)
OBJECTS = [FULL_POD, workload("DaemonSet", "agent"), *(obj for obj, _ in EXAMPLES)]


def kind_of(value):
    return value["kind"] if isinstance(value, dict) else ""


def outcome(kind, obj):
    try:
        return Converter().convert(kind, json.dumps(obj).encode()).records
    except BadObject:
        return "refused"


def fields(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from fields(value[key], (*path, key))


def changed(obj, path, *value):
    """With the field at `path` set to the value, or without it."""
    parent = whole = copy.deepcopy(obj)
    for key in path[:-1]:
        parent = parent[key]
    if value:
        parent[path[-1]] = value[0]
    else:
        del parent[path[-1]]
    return whole


@pytest.mark.parametrize(("obj", "record"), EXAMPLES, ids=kind_of)
def test_an_object_becomes_its_record(obj, record):
    assert outcome(obj["kind"], obj) == (record,)
    assert KINDS[obj["kind"]].record_type is type(record)


def test_another_config_map_has_no_record():
    assert outcome("ConfigMap", manifest("ConfigMap", "passwords", data={"a": "b"})) == ()


@pytest.mark.parametrize("obj", OBJECTS, ids=kind_of)
def test_a_null_field_is_an_absent_one(obj):
    for path in fields(obj):
        if not {"labels", "annotations", "data"} & set(path[:-1]):
            kind = obj["kind"]
            assert outcome(kind, changed(obj, path, None)) == outcome(kind, changed(obj, path)), (
                path
            )


@pytest.mark.parametrize("obj", OBJECTS, ids=kind_of)
def test_a_field_of_any_type_is_read_or_refused(obj):
    outcomes = [
        outcome(obj["kind"], changed(obj, path, odd))
        for path in fields(obj)
        for odd in ("text", -1, 2**70, 1.5, True, [[]], {"a": {}})
    ]
    assert "refused" in outcomes
