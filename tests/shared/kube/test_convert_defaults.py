"""A hand-written pod has the shape that the real API server would give it."""

import json

import pytest

from nodeherd.kube.convert import Admission, Converter
from nodeherd.kube.kinds import ADMISSION_KINDS
from tests.support.manifests import container, manifest, pod

HOME = {"namespace": "defaults"}
SPECS = {
    "limit range": {"containers": [{"name": "app", "image": "app"}]},
    "limits alone": {"containers": [container(resources={"limits": {"cpu": "1"}})]},
    "init containers": {"cpu": "100m", "initContainers": [{"name": "init", "image": "app"}]},
    "pod-level limits": {"resources": {"limits": {"cpu": "4", "memory": "4Gi"}}},
    "classes": {"priorityClassName": "defaults", "runtimeClassName": "defaults"},
    "host network": {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]},
    "own toleration": {
        "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]
    },
    "label keys": {
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"topologyKey": "zone", "labelSelector": {}, "mismatchLabelKeys": ["app"]}
                ]
            }
        },
        "topologySpreadConstraints": [
            {
                "topologyKey": "zone",
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {},
                "matchLabelKeys": ["app"],
            }
        ],
    },
}


@pytest.fixture(scope="module")
def converter(control_plane):
    limits = [{"type": "Container", "max": {"cpu": "2"}, "min": {"memory": "1Mi"}}]
    runtime = {
        "handler": "vm",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm"}]},
    }
    objects = [
        manifest("LimitRange", "defaults", metadata=HOME, spec={"limits": limits}),
        manifest("PriorityClass", "defaults", "scheduling.k8s.io/v1", value=9),
        manifest("RuntimeClass", "defaults", "node.k8s.io/v1", **runtime),
    ]
    admission, created = Admission(), []
    control_plane.api.request("POST", "/api/v1/namespaces", manifest("Namespace", "defaults"))
    for each in objects:
        kind = ADMISSION_KINDS[each["kind"]]
        path = kind.path_in("defaults") if kind.namespaced else kind.path
        control_plane.api.request("POST", path, each)
        created.append(f"{path}/defaults")
        admission.learn(kind.name, json.dumps(each).encode())
    yield Converter(admission=admission)
    for path in created:
        control_plane.api.request("DELETE", path)


@pytest.mark.parametrize("name", SPECS)
def test_defaults_are_the_api_servers(control_plane, converter, name):
    typed = pod("web-1", metadata=HOME, **SPECS[name])
    path = "/api/v1/namespaces/defaults/pods"
    stored = control_plane.api.request("POST", path, typed, query={"dryRun": "All"})

    ours, _ = converter.convert("Pod", json.dumps(typed).encode()).records
    theirs, _ = Converter().convert("Pod", stored).records
    assert ours == theirs
