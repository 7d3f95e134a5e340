"""The simulator's cluster with a story's apps, and a record of what the guarantees need."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.kube.pod_budgets import BudgetSpec
from nodeherd.model.deployments import Deployment
from nodeherd.model.errors import Forbidden
from nodeherd.model.keys import AUTOSCALER, RESTART_MARKER
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.quantities import CPU
from nodeherd.model.retirement import retirement_mark
from nodeherd.model.selectors import Requirement
from nodeherd.model.workloads import PodDisruptionBudget
from nodeherd_planner.decide.fleet.node_states import is_terminating
from nodeherd_simulator.cluster import ModelCluster
from nodeherd_simulator.controllers import Workload

PINNED = {AUTOSCALER + "safe-to-evict": "false"}
GRACE = 4


@dataclass
class App:
    """A story changes these at any time, and the cluster follows when it next advances."""

    name: str
    replicas: int = 0
    pinned: bool = False
    most_unavailable: int | None = None
    # Fields of its Shape. Without any, a pod asks for one CPU and runs anywhere.
    needs: dict = field(default_factory=dict)

    def __post_init__(self):
        shape = Shape(labels={"app": self.name}, **{"requests": {CPU: 1000}} | self.needs).keyed()
        template = Pod(
            f"default/{self.name}",
            "",
            shape.key,
            owner=Owner("ReplicaSet", self.name),
            grace_period=GRACE,
            annotations=PINNED if self.pinned else {},
        )
        self.workload = Workload(template, shape)
        self.budgeted = None


class LoneReplica:
    """A Deployment of one pod under a budget that allows no eviction, and its controller."""

    KEY = "default/lone"

    def __init__(self, cluster):
        self._cluster = cluster
        self.workload = App("lone").workload
        self.workload.template = replace(
            self.workload.template, owner=Owner("ReplicaSet", "lone-1")
        )
        selector = (Requirement("app", "In", ("lone",)),)
        cluster.put(Deployment(self.KEY, self.workload.shape, selector))
        cluster.budgets.put(PodDisruptionBudget(self.KEY, selector), BudgetSpec(min_available="1"))
        # While set, no successor counts as available, and its rollout is past its deadline.
        self.successors_fail = False

    def reconcile(self):
        cluster, workload = self._cluster, self.workload
        deployment = cluster.records[Deployment][self.KEY]
        token = {RESTART_MARKER: deployment.restarted_for} if deployment.restarted_for else {}
        workload.template = replace(workload.template, annotations=token)
        pods = list(workload.pods.values())
        old = [
            pod for pod in pods if pod.annotations.get(RESTART_MARKER) != token.get(RESTART_MARKER)
        ]
        failing = self.successors_fail and bool(token and old)
        if any(pod.ready for pod in pods if pod not in old) and not failing:
            while old:
                cluster.put(replace(old.pop(), deleted_at=cluster.clock() + GRACE))
        cluster.workloads.scale(workload, 1 + len(old))
        cluster.put(replace(deployment, rolling=bool(old), stalled=failing and len(pods) > 1))


class StoryCluster(ModelCluster):
    def __init__(self, datacenter):
        super().__init__(datacenter.clock)
        self.datacenter = datacenter
        self.apps = {
            "web": App("web"),
            "db": App("db", most_unavailable=1),
            "batch": App("batch", pinned=True),
        }
        # Records of other kinds, which a story adds and removes under names of its own.
        self.others = {}
        self._others_put = []
        self.events = {}
        self.late_bindings = 0
        # By kind of write: until when the API server refuses it.
        self.refused_until = {}
        # Every phase written to a request, in order.
        self.phases = []
        self.created = Counter()
        # By uid: when each request was made and how it ended, which outlast its deletion.
        self.opened_at = {}
        self.endings = {}
        self.lone = None
        # The nodes that were not Ready when they were marked as terminating.
        self.down_at_the_end = set()

    put_node = ModelCluster.put

    def advance(self):
        for machine in self.datacenter.machines(terminated=True):
            self.kubelets.report(machine)
        for app in self.apps.values():
            self._follow(app)
        if self.lone:
            self.lone.reconcile()
        for record in self._others_put:
            if record not in self.others.values():
                self.delete(type(record), record.key)
        self._others_put = list(self.others.values())
        for record in self._others_put:
            self.put(record)
        super().advance()
        for machine in self.datacenter.machines():
            pods = self.snapshot.unsorted_pods_on(machine.name)
            machine.pods = {pod.key for pod in pods if not pod.daemon}

    def edit_node(self, live, edit):
        self._admit("node patch")
        edited = super().edit_node(live, edit)
        if (mark := retirement_mark(edited.node)) and mark.terminating and not live.node.ready:
            self.down_at_the_end.add(live.node.key)
        return edited

    def set_restarted_for(self, live, token):
        self._admit("Deployment patch")
        super().set_restarted_for(live, token)

    def set_config(self, *arguments, **keywords):
        self._admit("ConfigMap")
        super().set_config(*arguments, **keywords)

    def evict(self, pod, grace_period):
        self._admit("eviction")
        evictions = len(self.evicted)
        refusal = super().evict(pod, grace_period)
        # One that lands after the terminating mark is a known race, which the docs state.
        too_late = (node := self.nodes.get(pod.node)) and is_terminating(node)
        if self.late_bindings and len(self.evicted) > evictions and not too_late:
            self.late_bindings -= 1
            self.land_pinned_pod(pod.node)
        return refusal

    def land_pinned_pod(self, node):
        app = self.apps["batch"]
        app.replicas += 1
        landed = replace(app.workload.template, node=node, running=True, ready=True)
        self.workloads.create(app.workload, landed)

    def record(self, notice, event_id, now):
        self.events[event_id] = notice

    def create_request(self, request):
        super().create_request(request)
        self.created[request.origin] += 1
        self.opened_at[self.requests[f"{request.namespace}/{request.name}"].uid] = self.clock()

    def update_request(self, live, standing):
        self._admit("request update")
        super().update_request(live, standing)
        self.phases.append(standing.phase)
        if standing.phase.is_final:
            self.endings[live.uid] = standing

    def _admit(self, write):
        if self.clock() < self.refused_until.get(write, 0):
            raise Forbidden(f"an admission webhook denied the {write}")

    def _follow(self, app):
        # One replica at a time leaves pods on every node, and so gives drains their work.
        for replicas in range(len(app.workload.pods) - 1, app.replicas - 1, -1):
            self.workloads.scale(app.workload, replicas)
            self.workloads.reconcile()
        if not app.replicas == app.workload.wanted == len(app.workload.pods):
            self.workloads.scale(app.workload, app.replicas)
        if app.most_unavailable != app.budgeted:
            app.budgeted = app.most_unavailable
            budget = PodDisruptionBudget(
                f"default/{app.name}", (Requirement("app", "In", (app.name,)),)
            )
            self.budgets.put(budget, BudgetSpec(max_unavailable=str(app.most_unavailable)))
