"""Which pods leave by a restart of their Deployment, in place of an eviction.

With `maxUnavailable` at 0, the Deployment's controller stops an old pod only once a new one is
available. No PodDisruptionBudget is asked, and none needs to be.
"""

from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from nodeherd.model.actions import RESTART_REFUSED
from nodeherd.model.deployments import Deployment
from nodeherd.model.keys import HOSTNAME, OWN_PODS, ZONE
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.selectors import selects
from nodeherd.model.storage import Claim
from nodeherd_planner.decide.displaced import deployment_of, is_restarted
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scheduling import runs_on
from nodeherd_planner.decide.situation import Situation

_SHARED_ACCESS = ("ReadWriteMany", "ReadOnlyMany")


class Surges:
    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._is_on = situation.policy.disruption.surge_lone_replicas

    def deployment_for(self, pod: Pod) -> Deployment | None:
        """The Deployment that is to start the pod's successor first, or is doing so."""
        deployment = deployment_of(self._situation, pod) if self._is_on else None
        if deployment and is_restarted(self._situation, pod):
            return deployment
        if deployment and self._is_lone(pod) and not self._obstacle(deployment, pod):
            return deployment
        return None

    def why_not(self, pod: Pod) -> str:
        """For a lone replica that must be evicted all the same."""
        deployment = deployment_of(self._situation, pod) if self._is_on else None
        if not deployment or self.deployment_for(pod) or not self._is_lone(pod):
            return ""
        fact = self._obstacle(deployment, pod)
        return f"its successor cannot start first, as Deployment {deployment.key} {fact}"

    def is_last_ready(self, pod: Pod) -> bool:
        """Whether its Deployment has replicas that stay, and none of those is Ready."""
        deployment = deployment_of(self._situation, pod) if self._is_on and pod.ready else None
        if not deployment or deployment.opted_out or deployment.rolling or self._is_lone(pod):
            return False
        return (pod.namespace, pod.owner) not in self._served_elsewhere

    def replicas_beside(self, pod: Pod) -> list[Pod]:
        """The pods of its ReplicaSet on its own node, and on those that are leaving."""
        snapshot, workload = self._situation.snapshot, (pod.namespace, pod.owner)
        here = (p for p in snapshot.unsorted_pods_on(pod.node) if p.owner == pod.owner)
        found = {p.key: p for p in (*here, *self._leaving.get(workload, ()))}
        return [
            one
            for _, one in sorted(found.items())
            if one.namespace == pod.namespace and one.deleted_at is None
        ]

    def _is_lone(self, pod: Pod) -> bool:
        """With no replica Ready, there is nothing to keep up."""
        assert pod.owner is not None
        replicas = self.replicas_beside(pod)
        are_all = len(replicas) == self._situation.snapshot.pods_of(pod.namespace, pod.owner)
        return are_all and any(one.ready for one in replicas)

    def _obstacle(self, deployment: Deployment, pod: Pod) -> str:
        snapshot = self._situation.snapshot
        if fact := deployment.why_not_restart:
            return fact
        if RESTART_REFUSED + deployment.key in self._stages:
            return "could not be patched"
        if OWN_PODS in (shape := snapshot.shape_of(pod)).labels.items():
            return "is nodeherd's own"
        # The claims of ephemeral volumes are named after the pod, and so are not the template's.
        for name in (one for one in shape.claims if one in deployment.shape.claims):
            claim = snapshot.records[Claim].get(f"{pod.namespace}/{name}")
            if not claim or not any(mode in _SHARED_ACCESS for mode in claim.access_modes):
                return f"has the claim {name}, whose volume one node must hold"
        if shape.inline_disks:
            return "has a disk that one node must hold"
        shut_out = self._shuts_out_a_copy(shape, deployment.replicas)
        return "keeps a second copy away by anti-affinity" * shut_out

    def _shuts_out_a_copy(self, shape: Shape, replicas: int) -> bool:
        """Whether its old pods take up every zone, or the like, in which it could run."""
        terms = (one for one in shape.anti_affinity if selects(one.selector, shape.labels))
        keys = {term.topology_key for term in terms} - {HOSTNAME}
        hosts = [host.labels for host in self._hosts if runs_on(shape, host)] if keys else []
        return any(0 < len({one[key] for one in hosts if key in one}) <= replicas for key in keys)

    @cached_property
    def _hosts(self) -> list[Node | NodeTemplate]:
        """The nodes that there are, and those that could be bought."""
        hosts: list[Node | NodeTemplate] = [*self._situation.snapshot.records[Node].values()]
        for state in self._situation.fleet.groups.values():
            if state.template and state.room:
                new = state.template.node
                hosts += [
                    replace(new, labels=new.labels | {ZONE: one}) for one in state.group.zones
                ] or [new]
        return hosts

    @cached_property
    def _served_elsewhere(self) -> set[object]:
        """The workloads that have a Ready pod on a node that stays."""
        pods, states = self._situation.snapshot.records[Pod].values(), self._situation.fleet.states
        serving = (p for p in pods if p.ready and p.deleted_at is None and p.node not in states)
        return {(pod.namespace, pod.owner) for pod in serving}

    @cached_property
    def _leaving(self) -> dict[object, list[Pod]]:
        by_workload: dict[object, list[Pod]] = defaultdict(list)
        for name, state in self._situation.fleet.states.items():
            if state in (NodeState.LEAVING, NodeState.INTERRUPTED):
                for pod in self._situation.snapshot.unsorted_pods_on(name):
                    by_workload[pod.namespace, pod.owner].append(pod)
        return by_workload

    @cached_property
    def _stages(self) -> set[str]:
        """The ledger keeps an ended action for an hour, so a refused restart waits that long."""
        ledger = self._situation.snapshot.ledger
        return {stage for action in (*ledger.actions, *ledger.ended) for stage in action.stages}
