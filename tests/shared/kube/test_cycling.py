import msgspec
import pytest

from nodeherd.kube.cluster import KubeCluster
from nodeherd.kube.cycling.convert import request_of
from nodeherd.model.cycling import PROGRESS, Phase
from nodeherd.model.pods import Pod
from nodeherd_lab.workloads import PODS, pod_template
from tests.support.cycling import spec_fields

SPEC = spec_fields("general", 1, "selector")
NEW_YEAR = 1_767_225_600


def read(**parts):
    return request_of(msgspec.json.encode({"metadata": {"name": "r"}, "spec": SPEC} | parts))


@pytest.mark.parametrize(
    ("parts", "field"),
    [
        ({"spec": {"nodeGroupName": "general"}}, "spec: missing required field"),
        ({"spec": SPEC | {"nodeNames": "general-1"}}, "spec.nodeNames"),
        ({"metadata": {"name": "r", "annotations": {PROGRESS: "{"}}}, "metadata.annotations"),
    ],
)
def test_an_odd_request_still_has_a_record_that_names_the_field(parts, field):
    assert read(**parts).fault.startswith(field)


def test_a_request_that_cyclops_wrote_is_read_with_its_nulls_and_its_own_fields():
    status = {"phase": "Successful", "message": "", "healthChecks": {"a": {"skip": True}}}
    request = read(spec=SPEC | {"nodeNames": None}, status=status, clusterName="prod")
    assert (request.fault, request.spec.groups) == ("", ("general",))
    assert (request.standing.phase, request.standing.progress) == (Phase.SUCCESSFUL, None)


def test_only_that_very_pod_is_forced_out_and_only_once_unready_for_long_enough(control_plane):
    api, cluster = control_plane.api, KubeCluster(control_plane.api, "kube-system")
    manifest = pod_template("stuck", nodeName="gone")
    manifest["metadata"]["name"] = "stuck"
    uid = msgspec.json.decode(api.request("POST", PODS, manifest))["metadata"]["uid"]
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    api.patch(f"{PODS}/stuck/status", {"status": {"conditions": [unready]}})

    assert not cluster.delete_unready_pod(Pod("default/stuck", uid, ""), NEW_YEAR)
    assert not cluster.delete_unready_pod(Pod("default/stuck", "another", ""), NEW_YEAR + 1)
    assert cluster.delete_unready_pod(Pod("default/stuck", uid, ""), NEW_YEAR + 1)
    assert cluster.pods_on("gone") == []
