"""Sells the lab's machines to Karpenter, through its kwok provider.

That provider creates a bare Node for each NodeClaim. Here each NodeClaim also becomes a machine in
the lab's datacenter, whose kubelet finds the Node, turns it Ready and runs its pods.
"""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle

from nodeherd.model import keys
from nodeherd.model.quantities import CPU, MEMORY, exact_quantities
from nodeherd.model.selectors import Taint
from nodeherd_lab.datacenter import Chooser
from tests.support.meter import conditions_of, watching

_TOUCH_EVERY = 10
NODE_POOL = "/apis/karpenter.sh/v1/nodepools/default"
_NODE_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
_NODE_CLASSES = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"
_CAPACITY_TYPE = "karpenter.sh/capacity-type"
# The provider takes this off every instance type's resources.
_RESERVED = {CPU: 100, MEMORY: 10 * 2**20}
# A bare Node has no Ready condition, so Kubernetes would let pods onto it while it boots.
_BOOTING = Taint("lab.nodeherd/booting", "NoSchedule")


def instance_types(lab):
    """One for each group, under the group's name."""
    return [_instance_type(group) for group in lab.aws.account.groups.values()]


def _instance_type(group):
    node = group.hardware.node
    labels = {key: value for key, value in node.labels.items() if "/" not in key}
    labels |= {_CAPACITY_TYPE: "on-demand", keys.ZONE: group.zones[0]}
    offering = {
        "Price": float(group.tags.get("nodeherd/price-per-hour", 1)),
        "Requirements": [_one_of(key, value) for key, value in labels.items()],
    }
    return {
        "name": group.name,
        "offerings": [offering],
        "architecture": node.labels[keys.ARCH],
        "operatingSystems": [node.labels[keys.OS]],
        "resources": exact_quantities(Counter(node.allocatable) + Counter(_RESERVED)),
    }


def _one_of(key, *values):
    return {"key": key, "operator": "In", "values": values}


def create_node_pool(lab, disruption):
    # As on the lab's own clouds, a Node appears halfway through its machine's boot.
    delay = f"{lab.datacenter.boot_time / 2:.0f}s"
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    template = {
        "nodeClassRef": node_class,
        # If spot is allowed, a replacement asks for spot alone, and no such machine is on offer.
        "requirements": [_one_of(keys.OS, "linux"), _one_of(_CAPACITY_TYPE, "on-demand")],
        "startupTaints": [{"key": _BOOTING.key, "effect": _BOOTING.effect}],
    }
    _create(lab, _NODE_CLASSES, "KWOKNodeClass", {"nodeRegistrationDelay": delay})
    pools = NODE_POOL.removesuffix("/default")
    _create(lab, pools, "NodePool", {"template": {"spec": template}, "disruption": disruption})


@contextmanager
def kept_looking(lab):
    """Once Karpenter has found nothing to consolidate, it may not look again for five minutes.

    Any change to a NodePool ends that wait, and the weight of a lone pool has no other effect.
    """
    over = threading.Event()

    def touch():
        weights = cycle((1, 2))
        while not over.wait(_TOUCH_EVERY):
            lab.api.patch(NODE_POOL, {"spec": {"weight": next(weights)}})

    with ThreadPoolExecutor(1) as pool:
        touching = pool.submit(touch)
        try:
            yield
        finally:
            over.set()
        touching.result()


def _create(lab, path, kind, spec):
    version = path.removeprefix("/apis/").rpartition("/")[0]
    document = {"apiVersion": version, "kind": kind, "metadata": {"name": "default"}, "spec": spec}
    lab.api.request("POST", path, document)


def machines_for_node_claims(lab):
    """A context manager."""
    return watching(lab.api, _NODE_CLAIMS, partial(_follow_claim, lab, {}))


def _follow_claim(lab, machines, claim, is_deleted):
    provider_id = claim.get("status", {}).get("providerID")
    if not provider_id:
        return
    if provider_id not in machines:
        group = lab.aws.account.group(claim["metadata"]["labels"][keys.INSTANCE_TYPE])
        machines[provider_id] = _launch(lab.datacenter, group, provider_id)
    machine, conditions = machines[provider_id], conditions_of(claim)
    # Until Karpenter has put the start-up taint on the Node, the kubelet could not lift it.
    machine.registers = "Registered" in conditions
    if is_deleted or "InstanceTerminating" in conditions:
        lab.datacenter.terminate(machine, Chooser.CALLER, "its NodeClaim was deleted")


def _launch(datacenter, group, provider_id):
    with datacenter.lock:
        machine = datacenter.launch(
            provider_id.removeprefix("kwok://"),
            provider_id,
            group=group.name,
            zone=group.zones[0],
            image="kwok",
            hardware=group.hardware,
            at=time.time(),
        )
    machine.startup_taints[_BOOTING] = machine.ready_at
    return machine
