"""`helm upgrade` from the chart and image of the first release, in the middle of a drain."""

import json
from importlib.metadata import version

import pytest

from nodeherd.model.keys import HOSTNAME, RETIREMENT_MARK
from nodeherd_lab.workloads import (
    PODS,
    create_workload,
    events,
    is_ready,
    pod_template,
    pods_of,
    ready_pods,
)
from tests.real import images
from tests.real.node import NODE_NAME
from tests.real.release import PATIENCE, container_of, image, name_of
from tests.real.workloads import IN_THE_POOL, apart_from
from tests.support.lab_clients import create_budget, create_pod, nodes_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.real

SHOP = "/apis/apps/v1/namespaces/default/replicasets/shop"
# The released chart takes this image only as a string.
SAME_FOR_BOTH = {
    "redis": {"image": images.reference("redis")},
    "flags": {"max_pod_eviction_time": "30m"},
}


def test_an_upgrade_finishes_the_drain_that_the_old_release_began(lab, release):
    api = lab.api
    earlier = len(lab.aws.terminations)
    release.install(
        images.RELEASED_SOURCE / "k8s", image=image("nodeherd-released"), **SAME_FOR_BOTH
    )
    assert running_releases(release) == {"0.1.0"}
    drained, kept = begin_a_drain_that_stalls(api)
    began = retirement_of(api, drained)["tainted_at"]

    release.install(**SAME_FOR_BOTH)
    wait_for(lambda: running_releases(release) == {version("nodeherd")}, "only the new release")
    # A new epoch adopts it under a new action id. Had it been undone and redone, it would be newer.
    assert retirement_of(api, drained)["tainted_at"] == began
    assert nodes_with_shop(api) == sorted([drained, kept])

    start_new_pods_ready(api, True)
    (unready,) = (pod for pod in pods_of(api, "shop") if not is_ready(pod))
    api.request("DELETE", f"{PODS}/{name_of(unready)}")
    wait_for(lambda: drained not in nodes_of(api), "the drain to finish", PATIENCE)
    wait_for(lambda: len(ready_pods(api, "shop")) == 2, "both pods to run again")
    wait_for(lambda: not release.status()["actions"], "no action to be left open")

    assert nodes_of(api).keys() == {NODE_NAME, kept}
    assert [machine.name for machine in lab.datacenter.machines()] == [kept]
    assert lab.aws.desired("general") == 1
    assert [(end.chosen_by, end.pods) for end in lab.aws.terminations[earlier:]] == [("caller", ())]
    assert events(api, "ScaleDownFailed") == []
    assert {container_of(pod)["restartCount"] for pod in release.pods()} == {0}


def begin_a_drain_that_stalls(api):
    """Of two pods, one is evicted. The other waits for its budget, as the new one is not Ready."""
    create_workload(api, "replicasets", "shop", 2, pod_template("shop", cpu="500m", **IN_THE_POOL))
    create_budget(api, "shop", maxUnavailable=1)
    wait_for(lambda: len(ready_pods(api, "shop")) == 2, "a first node", PATIENCE)
    (drained,) = set(nodes_with_shop(api))
    start_new_pods_ready(api, False)

    # The blocker forces the anchor onto a second node, which has room for the shop's pods.
    # Neither has a controller, so each keeps its node for as long as it is there.
    create_pod(api, "blocker", nodeName=drained)
    create_pod(api, "anchor", affinity=apart_from("blocker", HOSTNAME), **IN_THE_POOL)
    (anchor,) = wait_for(lambda: ready_pods(api, "anchor"), "a second node", PATIENCE)
    kept = anchor["spec"]["nodeName"]
    api.request("DELETE", f"{PODS}/blocker")
    wait_for(lambda: nodes_with_shop(api) == sorted([drained, kept]), "an eviction", PATIENCE)
    return drained, kept


def start_new_pods_ready(api, ready):
    annotations = {"lab.nodeherd/ready": str(ready).lower()}
    api.patch(SHOP, {"spec": {"template": {"metadata": {"annotations": annotations}}}})


def nodes_with_shop(api):
    return sorted(pod["spec"].get("nodeName", "") for pod in pods_of(api, "shop"))


def retirement_of(api, node):
    return json.loads(nodes_of(api)[node]["metadata"]["annotations"][RETIREMENT_MARK])


def running_releases(release):
    return {one["release"] for one in release.status()["services"] if one["state"] == "running"}
