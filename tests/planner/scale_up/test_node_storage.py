"""New nodes bring storage: capacity that a CSI driver reports, and static local disks."""

import pytest

from nodeherd.model.keys import HOSTNAME, ZONE
from nodeherd.model.pod_verdicts import PodReason
from tests.support.devices import (
    ALL_LISTED,
    capacity,
    converted,
    local_volume,
    lvm,
    storage_class,
    with_volume,
)
from tests.support.growing import added, reasons
from tests.support.records import NOW, group, node
from tests.support.shrinking import preview

OWN_LABEL = "topology.topolvm.io/node"
NVME = storage_class("nvme", "kubernetes.io/no-provisioner")


def waiting(count, size, of_class):
    return [one for n in range(count) for one in with_volume(f"db-{n}", size, of_class)]


def planned(nodes, *objects, groups=None):
    return preview(groups or group(), nodes, ALL_LISTED, converted(*lvm(), NVME, *objects))


@pytest.mark.parametrize("key", [HOSTNAME, OWN_LABEL])
def test_a_new_node_has_what_the_others_have_free_and_in_use(key):
    used = [*with_volume("old", "300Gi", "lvm", "n1", key), capacity("n1", "120Gi", key)]
    made = planned(node("n1", labels={key: "n1"}), *used, *waiting(9, "100Gi", "lvm"))
    assert added(made) == {"general": 2}
    assert sum(one.node == "n1" for one in made.pods) == 1


@pytest.mark.parametrize(("largest", "words"), [("50Gi", "has 50Gi free"), (None, "has 90Gi free")])
def test_a_claim_that_no_node_could_hold_buys_none(largest, words):
    limited = capacity("n1", "90Gi", maximumVolumeSize=largest)
    made = planned(node("n1"), limited, *waiting(1, "100Gi", "lvm"))
    assert added(made) == {}
    assert f"its claim db-0 needs 100Gi of lvm, {words}" in made.pods[0].message


def test_only_a_group_whose_nodes_have_the_storage_is_bought():
    used = [*with_volume("old", "400Gi", "lvm", "n1"), capacity("n1", "0")]
    groups = [group(price=1), group("diskless", price=0.1)]
    nodes = [node("n1"), node("n2", "diskless")]
    assert added(planned(nodes, *used, *waiting(1, "9Gi", "lvm"), groups=groups)) == {"general": 1}


def test_a_group_that_never_had_a_node_gets_a_try():
    assert added(planned([], *waiting(1, "100Gi", "lvm"))) == {"general": 1}


def test_a_zones_capacity_does_not_grow_with_its_nodes():
    made = planned(
        [],
        capacity("a", "250Gi", ZONE),
        *waiting(3, "100Gi", "lvm"),
        groups=group(labels={ZONE: "a"}),
    )
    assert added(made) == {"general": 1}
    assert [one.reason for one in made.pods].count(PodReason.NO_GROUP_FITS) == 1


def test_capacity_is_not_checked_where_it_cannot_be_read():
    made = preview(group(), node("n1"), converted(*lvm(), *waiting(1, "100Gi", "lvm")))
    assert reasons(made) == {PodReason.FITS_EXISTING_NODE}


def two_disks(name):
    free = local_volume(f"small-{name}", name, "10Gi", "nvme")
    return [free, *with_volume(f"old-{name}", "100Gi", "nvme", name)]


@pytest.mark.parametrize(("size", "nodes"), [("10Gi", 2), ("50Gi", 5), ("101Gi", None)])
def test_each_disk_of_a_new_node_serves_one_claim(size, nodes):
    made = planned(node("n1"), *two_disks("n1"), *waiting(5, size, "nvme"))
    assert added(made).get("general") == nodes


def test_a_disk_that_one_node_of_several_has_is_not_expected_of_the_next():
    made = planned([node("n1"), node("n2")], *two_disks("n1"), *waiting(1, "50Gi", "nvme"))
    assert (added(made), reasons(made)) == ({}, {PodReason.NO_GROUP_FITS})


@pytest.mark.parametrize("of_class", ["lvm", "nvme"])
def test_a_young_node_is_starting_until_its_storage_shows(of_class):
    old = [*with_volume("old", "100Gi", of_class, "n1"), capacity("n1", "0")]
    nodes = [node("n1"), node("n2", created_at=NOW - 60)]
    made = planned(nodes, *old, *waiting(1, "100Gi", of_class))
    assert (added(made), reasons(made)) == ({}, {PodReason.NODE_ON_ITS_WAY})
