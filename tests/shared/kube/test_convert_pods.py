import json

import msgspec
import pytest

from nodeherd.kube.convert import Admission, BadObject, Converter
from nodeherd.model.pods import Disk, HostPort, Owner, PodTerm, Spread
from nodeherd.model.selectors import Requirement, Taint, untolerated
from tests.support.manifests import container, manifest, pod, template, workload

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = Requirement("app", "In", ("web",))


def convert(obj, converter=None):
    return (converter or Converter()).convert(obj["kind"], json.dumps(obj).encode()).records


def shape(obj):
    return convert(obj)[0]


def sidecar(cpu, **fields):
    return container(cpu, "sidecar", restartPolicy="Always", **fields)


def held(cpu, allocated, name="app"):
    resources = {"requests": {"cpu": cpu}}
    return [{"name": name, "resources": resources, "allocatedResources": {"cpu": allocated}}]


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"containers": [container("1"), container(0.25, "b"), container(2, "c")]}, 3250),
        ({"initContainers": [container("3", "init")]}, 3000),
        ({"initContainers": [sidecar("1500m"), container("3", "init")]}, 4500),
        ({"initContainers": [container("3", "init"), sidecar("1500m")]}, 3000),
        ({"initContainers": [sidecar("2")]}, 3000),
        ({"initContainers": [container("3", "init")], "overhead": {"cpu": "250m"}}, 3250),
        ({"containers": [container(resources={"limits": {"cpu": "2"}})]}, 2000),
        ({"resources": {"requests": {"cpu": "5"}}, "overhead": {"cpu": "1"}}, 6000),
        ({"resources": {"limits": {"cpu": "5"}}}, 1000),
        ({"resources": {"limits": {"cpu": "5"}}, "containers": [{"name": "app"}]}, 5000),
        ({"status": {"containerStatuses": held("2", "3")}}, 3000),
        ({"cpu": "4", "status": {"containerStatuses": held("2", "2")}}, 4000),
        (
            {"cpu": "4", "status": {"containerStatuses": held("2", "2"), "conditions": INFEASIBLE}},
            2000,
        ),
        (
            {
                "initContainers": [sidecar("1")],
                "status": {"initContainerStatuses": held("3", "1", "sidecar")},
            },
            4000,
        ),
    ],
)
def test_effective_request(fields, millicores):
    assert shape(pod("web-1", **fields)).requests == {"cpu": millicores}


def test_pod_level_resources_replace_only_what_they_may_name():
    asks = {"requests": {"cpu": "1", "memory": "1Gi", "nvidia.com/gpu": 1, "hugepages-2Mi": "0"}}
    whole = {"requests": {"memory": "2Gi", "nvidia.com/gpu": 4}}
    found = shape(pod("web-1", containers=[container(resources=asks)], resources=whole))
    assert found.requests == {"cpu": 1000, "memory": 2**31, "nvidia.com/gpu": 1}


def test_host_ports_are_those_of_containers_and_sidecars():
    ports = [{"containerPort": 80}, {"containerPort": 53, "hostPort": 53, "protocol": "UDP"}]
    spec = {
        "containers": [container(ports=ports)],
        "initContainers": [
            container(name="init", ports=[{"hostPort": 1}]),
            sidecar("1", ports=[{"hostPort": 90, "hostIP": "10.0.0.1"}]),
        ],
    }
    declared = {HostPort(53, "UDP"), HostPort(90, address="10.0.0.1")}
    assert set(shape(pod("web-1", **spec)).host_ports) == declared
    on_host = shape(pod("web-1", hostNetwork=True, **spec))
    assert set(on_host.host_ports) == declared | {HostPort(80)}


def test_label_keys_merge_once():
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    keys = {"topologyKey": "zone", "matchLabelKeys": ["app", "absent"]}
    found = shape(
        pod(
            "web-1",
            affinity={
                "podAffinity": {REQUIRED: [keys | {"labelSelector": selector}, keys]},
                "podAntiAffinity": {
                    REQUIRED: [
                        {
                            "topologyKey": "zone",
                            "labelSelector": {},
                            "namespaceSelector": {},
                            "mismatchLabelKeys": ["app"],
                        }
                    ]
                },
            },
            topologySpreadConstraints=[
                keys | {"maxSkew": 2, "labelSelector": selector, "nodeTaintsPolicy": "Honor"},
                keys | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
            ],
        )
    )
    home = ("default",)
    assert found.affinity == (PodTerm("zone", (WEB,), home), PodTerm("zone", None, home))
    assert found.anti_affinity == (
        PodTerm("zone", (Requirement("app", "NotIn", ("web",)),), (), ()),
    )
    assert found.spread == (Spread("zone", 2, (WEB,), honours_taints=True),)


def test_volumes():
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "shared"}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
        {"name": "old", "awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-1"}},
        {"name": "ram", "emptyDir": {"medium": "Memory"}},
        {"name": "disk", "emptyDir": {}},
        {"name": "typed", "emptyDir": None},
        {"name": "host", "hostPath": {"path": "/"}, "projected": None, "configMap": None},
        {"name": "settings", "configMap": {"name": "settings"}},
    ]
    converter = Converter()
    first, record = convert(pod("web-1", volumes=volumes), converter)
    second, _ = convert(pod("web-2", volumes=volumes), converter)
    assert (first.claims, second.claims) == (
        ("shared", "web-1-scratch"),
        ("shared", "web-2-scratch"),
    )
    assert first.inline_disks == (Disk("ebs.csi.aws.com", "vol-1"),)
    assert record.local_volumes == ("disk", "typed", "host")


def test_replicas_share_one_shape_object():
    converter = Converter()
    shapes = [
        convert(
            pod(
                f"web-{n}",
                on=f"n{n}",
                metadata={"uid": str(n), "annotations": {"cni/ip": f"10.0.0.{n}"}},
                containers=[container(volumeMounts=[{"name": f"kube-api-access-{n}"}])],
                volumes=[{"name": f"kube-api-access-{n}", "projected": {}}],
            ),
            converter,
        )[0]
        for n in (1, 2)
    ]
    assert shapes[0] is shapes[1]


def test_a_daemon_pod_keeps_its_node_out_of_its_shape():
    def pinned(node, **fields):
        pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [pin]}}}
        return convert(pod(f"agent-{node}", affinity=affinity, **fields))

    waiting_shape, waiting = pinned("n1", owner="DaemonSet")
    bound_shape, bound = pinned("n2", owner="DaemonSet", on="n2")
    assert (waiting.daemon, waiting.pinned_node, bound.pinned_node) == (True, "n1", "")
    assert waiting_shape == bound_shape
    assert waiting_shape.node_terms is None
    assert pinned("n1")[0].node_terms[0].fields == (Requirement("metadata.name", "In", ("n1",)),)


def test_the_state_of_a_pod():
    refused = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "no",
    }
    _, pending = convert(pod("web-1", status={"conditions": [refused], "nominatedNodeName": "n1"}))
    assert (pending.unschedulable, pending.nominated_node, pending.running) == ("no", "n1", False)
    assert pending.owner == Owner("ReplicaSet", "web")

    gate = {"conditions": [refused | {"reason": "SchedulingGated"}]}
    _, gated = convert(pod("web-1", status=gate, schedulingGates=[{"name": "quota"}]))
    assert (gated.gated, gated.unschedulable) == (True, None)

    meta = {
        "deletionTimestamp": "1970-01-01T01:00:00Z",
        "annotations": {"kubernetes.io/config.mirror": "x"},
    }
    _, leaving = convert(pod("web-1", on="n1", metadata=meta, terminationGracePeriodSeconds=0))
    assert (leaving.deleted_at, leaving.grace_period) == (3600, 0)
    assert (leaving.ready, leaving.static) == (True, True)

    assert convert(pod("web-1", on="n1", status={"phase": "Succeeded"})) == ()
    assert "DRA" in shape(pod("web-1", resourceClaims=[{"name": "gpu"}])).unsupported


def test_no_secret_reaches_a_record():
    evict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    leaky = container(env=[{"name": "KEY", "value": "hunter2"}], args=["--key=hunter2"])
    meta = {"annotations": {"last-applied": "hunter2", evict: "false"}}
    records = convert(pod("web-1", containers=[leaky], metadata=meta))
    assert b"hunter2" not in msgspec.json.encode(records)
    assert records[1].annotations == {evict: "false"}


def test_an_odd_pod_is_named_or_pins_its_node():
    odd = pod("web-1", cpu="lots", on="n1")
    with pytest.raises(BadObject, match=r"Pod default/web-1: spec.containers\[0\].*requests.cpu"):
        convert(odd)
    for each in (odd, pod("web-1", on="n1", containers="none")):
        found, record = convert(each, Converter(lenient=True))
        assert "spec.containers" in found.unsupported
        assert (record.node, record.shape) == ("n1", found.key)


def test_a_daemon_set_tolerates_what_its_controller_adds():
    def tolerates(condition, effect, **spec):
        (record,) = convert(workload("DaemonSet", "agent", template("agent", **spec)))
        taint = Taint(f"node.kubernetes.io/{condition}", effect)
        return untolerated([taint], record.shape.tolerations) is None

    assert tolerates("unschedulable", "NoSchedule")
    assert tolerates("not-ready", "NoExecute")
    assert not tolerates("not-ready", "NoSchedule")
    assert not tolerates("network-unavailable", "NoSchedule")
    assert tolerates("network-unavailable", "NoSchedule", hostNetwork=True)


def test_admission_fills_in_only_pods_that_the_api_server_has_not_seen():
    admission = Admission()
    limits = [{"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"memory": "1Ki"}}]
    for each in (
        manifest("LimitRange", "defaults", spec={"limits": limits}),
        manifest("PriorityClass", "usual", value=7, globalDefault=True),
        manifest(
            "RuntimeClass",
            "vm",
            overhead={"podFixed": {"cpu": "1"}},
            scheduling={"nodeSelector": {"kvm": "yes"}},
        ),
    ):
        admission.learn(each["kind"], json.dumps(each).encode())
    converter = Converter(admission=admission)
    bare = [{"name": "a"}, {"name": "b", "resources": {"limits": {"memory": "2Ki"}}}]

    typed, _ = convert(pod("web-1", containers=bare, runtimeClassName="vm"), converter)
    assert typed.requests == {"cpu": 5000, "memory": 3072}
    assert (typed.priority, typed.node_selector) == (7, {"kvm": "yes"})

    stored, _ = convert(pod("web-1", containers=bare[:1], priority=0), converter)
    assert (stored.requests, stored.priority) == ({}, 0)
