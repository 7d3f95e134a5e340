"""A move is judged by the pod that would come, and a node by all of its GPUs."""

import pytest

from nodeherd.model.keys import ACCELERATOR_LABELS, HOSTNAME, ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.selectors import Taint
from nodeherd_planner.decide.fleet.totals import count_gpus
from tests.support import manifests
from tests.support.devices import (
    capacity,
    converted,
    local_volume,
    lvm,
    storage_class,
    volume_claim,
)
from tests.support.growing import added
from tests.support.records import group, node, pod, resources
from tests.support.shrinking import preview, removed, verdict

STAYS = [node("n2", labels={ZONE: "b"}), pod("base", "2500m", on="n2")]


def owned_by(kind, cpu, template_cpu):
    owner = manifests.workload(kind, "jvm", manifests.template("jvm", template_cpu))
    return converted(owner, manifests.pod("jvm-0", cpu, "n1", kind))


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Job"])
@pytest.mark.parametrize(
    ("cpu", "template_cpu", "moves"),
    [("500m", "3", False), ("500m", "1", True), ("1900m", "1", False)],
)
def test_a_successor_is_as_large_as_the_pod_and_as_its_template(kind, cpu, template_cpu, moves):
    made = preview(group(), node("n1"), STAYS, owned_by(kind, cpu, template_cpu))
    assert removed(made) == ["n1"] * moves


def test_an_interrupted_pod_buys_for_its_successor():
    notice = Taint("aws-node-termination-handler/spot-itn", "NoSchedule")
    made = preview(
        group(), node("n1", taints=(notice,)), STAYS, owned_by("ReplicaSet", "500m", "3")
    )
    assert added(made) == {"general": 1}


def test_a_cheaper_node_must_hold_the_successor():
    groups = [group(price=1), group("tiny", cpu=1, price=0.05), group("fair", cpu=3, price=0.2)]
    made = preview(
        groups, node("n1"), owned_by("ReplicaSet", "500m", "3"), replace_with_cheaper=True
    )
    assert (added(made), removed(made)) == ({"fair": 1}, ["n1"])


def with_scratch(of_class, place, key):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}
    return [
        manifests.pod("w-0", "100m", "n1", volumes=[scratch]),
        volume_claim("w-0-scratch", "10Gi", of_class, "pv"),
        local_volume("pv", place, "10Gi", of_class, "w-0-scratch", key),
    ]


@pytest.mark.parametrize(
    ("objects", "moves"),
    [
        ([storage_class("disk"), *with_scratch("disk", "a", ZONE)], True),
        ([storage_class("disk", mode="Immediate"), *with_scratch("disk", "a", ZONE)], False),
        ([*lvm(), capacity("n2", "10Gi"), *with_scratch("lvm", "n1", HOSTNAME)], True),
        ([*lvm(), capacity("n2", "9Gi"), *with_scratch("lvm", "n1", HOSTNAME)], False),
    ],
)
def test_an_ephemeral_volume_is_made_anew_where_it_can_be(objects, moves):
    made = preview(group(), node("n1", labels={ZONE: "a"}), STAYS, converted(*objects))
    assert removed(made) == ["n1"] * moves
    assert verdict(made, "n1").reason is not NodeReason.LOCAL_STORAGE


@pytest.mark.parametrize(
    ("has", "used", "words"),
    [
        ({"nvidia.com/gpu.shared": 8}, {"nvidia.com/gpu.shared": 6}, "75% of its GPUs"),
        ({"nvidia.com/mig-1g.10gb.shared": 4}, {"nvidia.com/mig-1g.10gb.shared": 3}, "75% of its"),
        (
            {"nvidia.com/mig-4g.20gb": 1, "nvidia.com/mig-1g.5gb": 3},
            {"nvidia.com/mig-4g.20gb": 1},
            "57.1% of its GPUs",
        ),
        ({"aws.amazon.com/neuron": 1}, {"cpu": 3}, "75% of its CPU"),
    ],
)
def test_sliced_gpus_keep_a_node_busy(has, used, words):
    size = resources(cpu=4, memory="16Gi", pods=110, **has)
    sliced = node("n1", labels={ACCELERATOR_LABELS[0]: "a100"}, allocatable=size)
    made = preview(group(), sliced, pod("infer", on="n1", requests=resources(**used)))
    assert words in verdict(made, "n1").message


def test_mig_slices_count_as_the_gpus_that_they_are_cut_from():
    assert (
        count_gpus({"nvidia.com/mig-3g.20gb": 4, "nvidia.com/gpu": 1, "nvidia.com/gpumem": 9}) == 3
    )
