"""Pods with DRA claims get nodes, and their nodes can go."""

import pytest

from nodeherd.model.actions import SetConfig
from nodeherd.model.devices import ResourceSlice
from nodeherd.model.groups import Group
from nodeherd.model.keys import ACCELERATOR_LABELS
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.quantities import GPU
from nodeherd.model.records import Config
from tests.support import manifests
from tests.support.devices import (
    ALL_LISTED,
    DRIVER,
    claim_template,
    converted,
    device,
    device_class,
    from_template,
    request,
    resource_claim,
    resource_slice,
    running_with_device,
    sharing,
)
from tests.support.growing import Cluster, added, intents, reasons
from tests.support.records import group, node, resources
from tests.support.shrinking import preview, removed, verdict

MODEL = f"device.attributes['{DRIVER}'].model"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
PINNED = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}


def waiting(app, count, claims=None, cpu="100m"):
    claims = claims or from_template()
    return [manifests.pod(f"{app}-{n}", cpu, status=REFUSED, **claims) for n in range(count)]


def parts(*objects):
    return [ALL_LISTED, converted(device_class(), claim_template(), *objects)]


def plan_beside_a_full_node(*objects, devices=4):
    """The group's one node shows its devices, and has no CPU left."""
    busy = manifests.pod("busy", "4", "n1")
    return preview(group(), node("n1"), parts(resource_slice("n1", devices), busy, *objects))


def test_free_devices_are_used_before_nodes_are_bought():
    objects = [resource_slice("n1", 4), *running_with_device("old", "n1"), *waiting("t", 12)]
    made = preview(group(), node("n1"), parts(*objects))
    assert added(made) == {"general": 3}
    assert sum(one.node == "n1" for one in made.pods) == 3


def test_pods_that_want_different_numbers_are_packed_together():
    three = claim_template("three", request(count=3))
    made = plan_beside_a_full_node(
        three, *waiting("a", 5, from_template("three")), *waiting("b", 5)
    )
    assert (added(made), made.cost.lower_bound_per_hour) == ({"general": 5}, 1.0)


def test_selectors_divide_a_nodes_devices():
    mixed = [device("d0"), device("d1", "l4"), device("d2", "l4")]
    large = claim_template("large", request(f"{MODEL} == 'a100'"))
    objects = [large, *waiting("a", 3, from_template("large")), *waiting("any", 6)]
    made = plan_beside_a_full_node(*objects, devices=mixed)
    assert (added(made), reasons(made)) == ({"general": 3}, {PodReason.NEEDS_NEW_NODE})


def test_the_group_with_the_right_devices_is_bought():
    slices = [resource_slice("a1", [device("d0", "l4")]), resource_slice("b1")]
    busy = [manifests.pod(f"busy-{name}", "4", name) for name in ("a1", "b1")]
    large = claim_template("gpu", request(f"{MODEL} == 'a100'"))
    groups = [group("a", price=0.1), group("b", price=3), group("plain", price=0.01)]
    nodes = [node("a1", "a"), node("b1", "b")]
    assert added(preview(groups, nodes, parts(large, *slices, *busy, *waiting("t", 2)))) == {"b": 2}


@pytest.mark.parametrize(
    ("wanted", "more", "nodes"),
    [
        (request(allocationMode="All"), {}, 4),
        (request(adminAccess=True), {}, 1),
        (request(count=2), {"constraints": [{"matchAttribute": f"{DRIVER}/model"}]}, 4),
        (request(count=2), {}, 2),
        (
            {
                "name": "gpu",
                "firstAvailable": [
                    request(f"{MODEL} == 'a100'", count=3)["exactly"] | {"name": "best"},
                    request(f"{MODEL} == 'l4'")["exactly"] | {"name": "good"},
                ],
            },
            {},
            2,
        ),
    ],
)
def test_each_way_to_ask(wanted, more, nodes):
    devices = [device("d0"), device("d1"), device("d2"), device("d3", "l4")]
    objects = [claim_template("gpu", wanted, **more), *waiting("t", 4)]
    made = plan_beside_a_full_node(*objects, devices=devices)
    assert (added(made), reasons(made)) == ({"general": nodes}, {PodReason.NEEDS_NEW_NODE})


def test_pods_that_share_a_claim_share_its_device_and_so_a_node():
    objects = [resource_claim(name) for name in "ab"]
    objects += [*waiting("a", 3, sharing("a"), "1"), *waiting("b", 3, sharing("b"), "1")]
    made = plan_beside_a_full_node(*objects)
    assert (added(made), reasons(made)) == ({"general": 2}, {PodReason.NEEDS_NEW_NODE})
    assert len({(one.pod[:-2], one.node) for one in made.pods}) == 2


def test_a_claim_of_its_own_for_each_pod():
    claims = [resource_claim(f"c{n}") for n in range(9)]
    pods = [waiting(f"t{n}", 1, sharing(f"c{n}"))[0] for n in range(9)]
    assert added(plan_beside_a_full_node(*claims, *pods)) == {"general": 3}


def test_no_new_node_helps_a_claim_that_is_allocated_on_a_full_one():
    held = resource_claim("held", on="n1", holds=["d0"])
    made = plan_beside_a_full_node(held, *waiting("t", 1, sharing("held")))
    assert added(made) == {}
    assert "its ResourceClaim held is allocated, and needs metadata.name=n1" in made.pods[0].message


def test_devices_on_the_network_run_out_however_many_nodes_there_are():
    made = preview(group(), parts(resource_slice("", 3, "pool"), *waiting("t", 5, cpu="3")))
    assert added(made) == {"general": 3}
    assert "needs 1 device of the class gpu, has 0 of 3 free" in made.pods[-1].message


def test_a_new_node_does_not_have_the_device_of_a_given_serial_number():
    that_one = claim_template("gpu", request(f"device.attributes['{DRIVER}'].uuid == 'GPU-d0'"))
    assert added(plan_beside_a_full_node(that_one, *waiting("t", 1))) == {}


def test_a_pod_that_has_its_claim_needs_its_template_no_longer():
    status = REFUSED | {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]}
    pod = manifests.pod("t", status=status, **from_template("deleted"))
    assert added(plan_beside_a_full_node(pod, resource_claim("made"))) == {"general": 1}


@pytest.mark.parametrize(
    ("objects", "reason", "words"),
    [
        ([claim_template("gpu", request(of_class="tpu"))], "NoGroupFits", "DeviceClass tpu, which"),
        ([claim_template("gpu", request(count=5))], "NoGroupFits", "5 devices of the class gpu"),
        ([claim_template("gpu", request(f"{MODEL}x == 1"))], "NoGroupFits", "ends in an error"),
        ([claim_template("gpu", request("url('x') == 1"))], "Unsupported", "cannot be evaluated"),
        ([claim_template("gpu", request(capacity={}))], "Unsupported", "consumable capacity"),
        (
            [claim_template("gpu", constraints=[{"distinctAttribute": "a/b"}])],
            "Unsupported",
            "other than matchAttribute",
        ),
        (
            [resource_slice("n1", [device("d0", consumesCounters=[{"counterSet": "a"}])])],
            "Unsupported",
            "partitionable devices",
        ),
    ],
)
def test_what_gets_no_node_is_named_and_affects_no_other_pod(objects, reason, words):
    made = plan_beside_a_full_node(*objects, *waiting("t", 1), manifests.pod("web"))
    assert (made.pods[0].reason, made.pods[1].reason) == (reason, "NeedsNewNode")
    assert words in made.pods[0].message


def test_a_missing_claim_is_named():
    made = plan_beside_a_full_node(*waiting("t", 1, sharing("absent")))
    assert (added(made), made.pods[0].message) == ({}, "its ResourceClaim absent does not exist")


def test_a_claim_has_at_most_256_pods():
    pods = waiting("t", 257, sharing("all"), "1m")
    objects = [resource_slice("", 1, "pool"), resource_claim("all"), *pods]
    assert sum(not one.node for one in preview(group(), parts(*objects)).pods) == 1


def test_without_the_right_to_read_claims_such_pods_are_unsupported():
    listed = [one for one in ALL_LISTED if one.key != "ResourceClaim"]
    objects = converted(device_class(), claim_template(), resource_slice("n1"), *waiting("t", 1))
    (said,) = preview(group(), node("n1"), listed, objects).pods
    assert said.reason is PodReason.UNSUPPORTED
    assert "no ResourceClaim objects could be read" in said.message


def test_a_group_grows_from_zero_and_its_nodes_are_starting_until_their_driver_publishes():
    cluster = Cluster(group(), node("n1"), parts(resource_slice("n1", 2)))
    (saved,) = intents(cluster.plan(), SetConfig)
    cluster.put(Config(saved.name, saved.entries))
    cluster.delete(Node, "n1")
    cluster.delete(ResourceSlice, f"n1-{DRIVER}")

    cluster.put(converted(*waiting("t", 4)))
    assert added(cluster.plan(after=60)) == {"general": 2}
    for name in ("n2", "n3"):
        cluster.join(name, "general")
    cluster.put(converted(resource_slice("n2", 2)))
    made = cluster.plan(after=60)
    assert (added(made), made.groups[0].ready, made.groups[0].on_their_way) == ({}, 1, 1)
    assert reasons(made) == {PodReason.FITS_EXISTING_NODE, PodReason.NODE_ON_ITS_WAY}
    cluster.put(converted(resource_slice("n3", 2)))
    assert reasons(cluster.plan(after=1)) == {PodReason.FITS_EXISTING_NODE}
    assert cluster.snapshot.records[Group]["general"].target_size == 2


def test_a_group_that_never_had_a_node_says_why_its_devices_are_unknown():
    (said,) = preview(group(), parts(*waiting("t", 1))).pods
    assert "known once one of its nodes has had them" in said.message


def two_nodes(*objects, spare=4, labels=None):
    """n2 stays, and has so many devices."""
    anchor = manifests.pod("anchor", "100m", "n2", metadata=PINNED)
    slices = [resource_slice("n1", 4), resource_slice("n2", spare)]
    nodes = [node(name, labels=labels) for name in ("n1", "n2")]
    return preview(group(), nodes, parts(anchor, *slices, *objects))


@pytest.mark.parametrize("labels", [None, {ACCELERATOR_LABELS[0]: "a100"}])
def test_a_pod_moves_only_to_a_free_device(labels):
    mover = running_with_device("t", "n1")
    assert removed(two_nodes(*mover, spare=1, labels=labels)) == ["n1"]
    full = two_nodes(*mover, *running_with_device("other", "n2"), spare=1, labels=labels)
    assert removed(full) == []
    assert "has 0 of 1 free" in verdict(full, "n1").message


@pytest.mark.parametrize("labels", [None, {ACCELERATOR_LABELS[0]: "a100"}])
def test_a_node_whose_devices_are_mostly_in_use_is_busy(labels):
    pods = [one for n in range(3) for one in running_with_device(f"t-{n}", "n1", f"d{n}")]
    assert "75% of its" in verdict(two_nodes(*pods, labels=labels), "n1").message


A100 = {ACCELERATOR_LABELS[0]: "a100"}
# Two GPUs, each cut into two.
SLICED = [device(f"d{n}", attributes={"parentUUID": {"string": f"GPU-{n // 2}"}}) for n in range(4)]


@pytest.mark.parametrize(
    ("devices", "advertised", "on_its_way", "bought"),
    [(4, 0, 0, 2), (4, 0, 1, 1), (SLICED, 0, 0, 5), (4, 4, 0, 2)],
)
def test_gpus_that_come_by_dra_count_once_towards_the_most(devices, advertised, on_its_way, bought):
    size = resources(cpu=4, memory="16Gi") | ({GPU: advertised} if advertised else {})
    objects = [resource_slice("n1", devices), manifests.pod("busy", "4", "n1"), *waiting("t", 40)]
    nodes = node("n1", labels=A100, allocatable=size)
    made = preview(
        group(labels=A100, target_size=1 + on_its_way),
        nodes,
        parts(*objects),
        gpu_total="a100:0:12",
    )
    assert added(made) == {"general": bought}
    assert any("--gpu-total for a100" in one.message for one in made.pods)


def test_gpus_that_come_by_dra_count_towards_the_fewest():
    nodes = [node(f"n{n}", labels=A100) for n in range(3)]
    slices = [resource_slice(one.key, 4) for one in nodes]
    assert len(removed(preview(group(), nodes, parts(*slices), gpu_total="a100:5:99"))) == 1


def test_gpus_that_come_by_dra_are_in_an_estimated_price():
    made = preview(group(price=None), node("n1"), parts(resource_slice("n1", 2)))
    assert made.groups[0].price.per_hour == pytest.approx(0.192 + 2 * 0.7)


def test_a_shared_claim_moves_with_all_its_pods_unless_something_else_holds_it():
    claim = resource_claim("shared", on="n1", holds=["d0"])
    pods = [manifests.pod(f"t-{n}", "100m", "n1", **sharing("shared")) for n in range(3)]
    assert removed(two_nodes(claim, *pods, spare=1)) == ["n1"]
    claim["status"]["reservedFor"] = [{"resource": "gadgets", "name": "g"}]
    assert removed(two_nodes(claim, *pods, spare=1)) == []


def test_a_pod_stays_if_its_successor_could_get_no_claim():
    made = two_nodes(*running_with_device("t", "n1", template="deleted"))
    assert "ResourceClaimTemplate deleted does not exist" in verdict(made, "n1").message


def test_a_pod_that_cannot_be_simulated_pins_its_node():
    odd = claim_template("gpu", request(capacity={}))
    made = two_nodes(odd, *running_with_device("t", "n1"))
    assert verdict(made, "n1").reason is NodeReason.UNSUPPORTED_POD
