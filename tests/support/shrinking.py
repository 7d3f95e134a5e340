"""Short ways to plan removals, and a small world in which to play such plans out."""

from itertools import count

import msgspec
from msgspec.structs import replace

from nodeherd.model.actions import Action, Grow, Outcome, SetConfig, SoftTaint
from nodeherd.model.cycling_actions import Annotate
from nodeherd.model.cycling_spec import CycleRules
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.keys import DISRUPTION_MARK, HOSTNAME, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.ledger import LedgerView
from nodeherd.model.node_verdicts import NodeOutcome
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.policy import Policy
from nodeherd.model.records import Config, Listed
from nodeherd.model.retirement import Cause, DrainRules, Retire, RetirementMark
from nodeherd.model.selectors import Requirement, Taint
from nodeherd.model.workloads import PodDisruptionBudget
from nodeherd.runtime.flags import load_settings
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.cycling import request_spec
from tests.support.records import LONG_AGO, NOW, node, records_of

NO_MEMORY = Memory()


def policy_of(**flags):
    given = {name: v if isinstance(v, list) else [str(v)] for name, v in flags.items()}
    return load_settings(Policy, given, {})


def preview(*parts, **flags):
    return plan(Snapshot(records_of(*parts)), NO_MEMORY, policy_of(**flags), NOW, Scope.PREVIEW)


def disrupt(*parts, now=NOW, memory=NO_MEMORY, ledger=None, **flags):
    """A live plan. Unless the flags say otherwise, an unneeded node goes at once."""
    view = LedgerView(**{"epoch_started_at": LONG_AGO, "fresh_at": now} | (ledger or {}))
    records = records_of(CloudPoll(now), Listed("Pod"), *parts)
    policy = policy_of(**{"scale_down_unneeded_time": "0s", "max_bulk_soft_taint_count": 0} | flags)
    return plan(Snapshot(records, view), memory, policy, now, Scope.DISRUPT)


def removed(made):
    return [verdict.node for verdict in made.nodes if verdict.outcome is NodeOutcome.REMOVE]


def verdict(made, name):
    return next(verdict for verdict in made.nodes if verdict.node == name)


def intents(made, kind):
    return [intent for intent in made.intents if isinstance(intent, kind)]


def pdb(app, allowed, name="", namespace="default", **fields):
    selector = (Requirement("app", "In", (app,)),)
    return PodDisruptionBudget(f"{namespace}/{name or app}", selector, allowed, **fields)


def marked(target, intent, action, tainted_at, terminating=False):
    mark = RetirementMark(1, action, intent, tainted_at, True, terminating)
    return replace(
        target,
        annotations=target.annotations | {RETIREMENT_MARK: msgspec.json.encode(mark).decode()},
        taints=(*target.taints, Taint(RETIRING_TAINT, "NoSchedule")),
        cordoned=True,
    )


def annotated(target, intent):
    annotations = target.annotations | {DISRUPTION_MARK: intent.marks[target.key]}
    return replace(target, annotations={key: text for key, text in annotations.items() if text})


def retiring(name, cause=Cause.UNDERUSED, terminating=False, **fields):
    """A node that was tainted ten seconds ago, and its action, whose id is the node's name."""
    target = node(name, **fields)
    rules = DrainRules(eviction_timeout=120)
    intent = Retire(name, target.uid, "", target.labels["pool"], cause, "test", rules)
    if cause is Cause.CYCLED:
        intent = replace(
            intent, cycle=CycleRules("kube-system/r", "uid-r", request_spec().cycle_settings)
        )
    return marked(target, intent, name, NOW - 10, terminating), Action(name, intent, "", NOW - 10)


class World:
    """Carries plans out at once. Its scheduler spreads pods by CPU and heeds soft taints."""

    def __init__(self, *parts, **flags):
        self.records = records_of(Listed("Pod"), *parts)
        self.policy, self.memory, self.now = policy_of(**flags), Memory(), NOW
        self.actions, self.ended, self.approvals = {}, [], {}
        self.history, self.evictions = [], 0
        self._ids = count(1)

    def run(self, seconds, step=20):
        for _ in range(seconds // step):
            self.step(step)

    def step(self, seconds):
        self.now += seconds
        self._refresh_budgets()
        made = self._plan(Scope.DISRUPT)
        self.memory = replace(self.memory, disrupt=made.memory.disrupt)
        self.approvals |= made.approvals
        self._carry_out(made)
        self._schedule()
        if any(not pod.node for pod in self.records[Pod].values()):
            made = self._plan(Scope.GROW)
            self.memory = replace(self.memory, grow=made.memory.grow)
            self._carry_out(made)
        # Last, so that the next plan sees the successors of evicted pods still pending.
        for action in list(self.actions.values()):
            self._drain(action)

    def did(self, kind):
        return [intent for intent in self.history if isinstance(intent, kind)]

    def _plan(self, scope):
        self.records[CloudPoll]["cloud"] = CloudPoll(self.now)
        view = LedgerView(
            LONG_AGO, self.now, tuple(self.actions.values()), tuple(self.ended), self.approvals
        )
        return plan(Snapshot(self.records, view), self.memory, self.policy, self.now, scope)

    def _carry_out(self, made):
        nodes = self.records[Node]
        for intent in made.intents:
            self.history.append(intent)
            action = Action(f"a{next(self._ids)}", intent, "", self.now)
            match intent:
                case Retire():
                    self.actions[action.id] = action
                    nodes[intent.node] = marked(nodes[intent.node], intent, action.id, self.now)
                case SoftTaint():
                    for name in (*intent.on, *intent.off):
                        taints = (intent.taint,) if name in intent.on else ()
                        nodes[name] = replace(nodes[name], taints=taints)
                case Annotate():
                    nodes |= {name: annotated(nodes[name], intent) for name in intent.marks}
                case Grow():
                    self._grow(intent)
                    self.ended.append(replace(action, outcome=Outcome.DONE, ended_at=self.now))
                case SetConfig():
                    self.records[Config][intent.name] = Config(intent.name, intent.entries)

    def _grow(self, grow):
        template = self.records[Group][grow.group].template
        for _ in range(grow.add):
            name = f"{grow.group}-{next(self._ids)}"
            self.records[Node][name] = node(
                name,
                provider_id=f"test:///{name}",
                labels=template.labels | {HOSTNAME: name},
                allocatable=template.allocatable,
                capacity=template.allocatable,
                created_at=self.now,
            )

    def _drain(self, action):
        name, approval = action.intent.node, self.approvals.get(action.id)
        pods = [pod for pod in self.records[Pod].values() if pod.node == name]
        if approval is None:
            return
        if approval.abort_reason:
            self.records[Node][name] = replace(
                self.records[Node][name], annotations={}, taints=(), cordoned=False
            )
        elif not pods:
            del self.records[Node][name]
        else:
            for pod in pods:
                if pod.uid in approval.approved:
                    self._evict(pod)
            return
        outcome = Outcome.UNDONE if approval.abort_reason else Outcome.DONE
        self.ended.append(replace(self.actions.pop(action.id), outcome=outcome, ended_at=self.now))

    def _evict(self, pod):
        self.evictions += 1
        del self.records[Pod][pod.key]
        key = f"{pod.key.partition('.')[0]}.{next(self._ids)}"
        self.records[Pod][key] = replace(
            pod,
            key=key,
            uid=key,
            node="",
            running=False,
            ready=False,
            created_at=self.now,
            unschedulable="no room",
        )
        self._refresh_budgets()

    def _refresh_budgets(self):
        """Each budget is taken to cover every pod."""
        healthy = sum(pod.ready for pod in self.records[Pod].values())
        for key, budget in self.records[PodDisruptionBudget].items():
            assert healthy >= budget.desired_healthy, f"{key} is broken"
            allowed = healthy - budget.desired_healthy
            self.records[PodDisruptionBudget][key] = replace(
                budget, current_healthy=healthy, disruptions_allowed=allowed
            )

    def _schedule(self):
        pods = self.records[Pod]
        for pod in [pod for pod in pods.values() if not pod.node]:
            choices = [
                (bool(one.taints), -self._free(one) / one.allocatable["cpu"], one.key)
                for one in self.records[Node].values()
                if not one.cordoned and self._free(one) >= self._cpu(pod)
            ]
            if choices:
                pods[pod.key] = replace(
                    pod, node=min(choices)[2], running=True, ready=True, unschedulable=None
                )

    def _free(self, target):
        pods = self.records[Pod].values()
        return target.allocatable["cpu"] - sum(self._cpu(p) for p in pods if p.node == target.key)

    def _cpu(self, pod):
        return self.records[Shape][pod.shape].requests["cpu"]
