"""PodDisruptionBudgets, counted as the Eviction API counts them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import copy

from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pods import Pod
from nodeherd.model.selectors import selects
from nodeherd.model.workloads import PodDisruptionBudget
from nodeherd_planner.decide.disruption.keep import Keep, kept_by
from nodeherd_planner.decide.disruption.surge import Surges
from nodeherd_planner.decide.situation import Situation

_UNHEALTHY_POLICIES = ("IfHealthyBudget", "AlwaysAllow")
_OTHERS_END = "The evictions ahead of it end."

_Label = tuple[str, str] | None


class PodBudgets:
    """What each budget allows, and how much of that other drains have a claim on."""

    def __init__(self, situation: Situation) -> None:
        self._snapshot = snapshot = situation.snapshot
        self.surges = Surges(situation)
        # By namespace and a label that its pods must have, so that few selectors are tried.
        self._by_label: dict[tuple[str, _Label], list[PodDisruptionBudget]] = defaultdict(list)
        for key, budget in snapshot.records[PodDisruptionBudget].items():
            for label in _index_labels(budget):
                self._by_label[key.partition("/")[0], label].append(budget)
        self._by_shape: dict[str, list[PodDisruptionBudget]] = {}
        self._claimed: Counter[str] = Counter()

    def copy(self) -> "PodBudgets":
        other = copy(self)
        other._claimed = self._claimed.copy()
        return other

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        if pod.shape not in self._by_shape:
            labels = self._snapshot.shape_of(pod).labels
            found = (
                budget
                for label in (None, *labels.items())
                for budget in self._by_label.get((pod.namespace, label), ())
                if selects(budget.selector, labels)
            )
            self._by_shape[pod.shape] = sorted(found, key=lambda budget: budget.key)
        return self._by_shape[pod.shape]

    def forbids(self, pod: Pod) -> Keep | None:
        """Why the API would refuse to evict this pod, however much its budgets allow."""
        budgets = self._guarding(pod)
        if len(budgets) > 1:
            names = " and ".join(budget.key for budget in budgets)
            fact = f"is under PodDisruptionBudgets {names}; a pod under several cannot be evicted"
            return kept_by(pod, NodeReason.OVERLAPPING_PDBS, fact)
        if budgets and not pod.ready and budgets[0].unhealthy_policy not in _UNHEALTHY_POLICIES:
            fact = f"has an unknown unhealthyPodEvictionPolicy, and pod {pod.key} is not Ready"
            return _kept_by_budget(budgets[0], fact, "That pod becomes Ready.")
        return None

    def charged_for(self, pod: Pod) -> PodDisruptionBudget | None:
        """The budget that moving this pod spends."""
        budgets = self._guarding(pod)
        if not budgets or self.surges.deployment_for(pod):
            return None
        budget = budgets[0]
        spares_unready = (
            budget.unhealthy_policy == "AlwaysAllow"
            or budget.current_healthy >= budget.desired_healthy > 0
        )
        return None if spares_unready and not pod.ready else budget

    def exhausted(self, pods: Iterable[Pod]) -> Keep | None:
        """Why a drain of these pods could not even begin."""
        return next(self.all_exhausted(pods), None)

    def all_exhausted(self, pods: Iterable[Pod]) -> Iterator[Keep]:
        for pod, budget in self._charges(pods):
            if budget.disruptions_allowed < 1:
                facts = f"allows no disruption, and covers pod {pod.key}", self.surges.why_not(pod)
                yield _kept_by_budget(budget, "; ".join(filter(None, facts)), _remedy(budget))

    def contested(self, pods: Iterable[Pod]) -> Keep | None:
        """Why these pods cannot be drained beside those that have claimed their share.

        A drain that has a budget to itself may need more than it allows: its pods go in turn.
        """
        needed: Counter[str] = Counter()
        for pod, budget in self._charges(pods):
            needed[budget.key] += 1
            claimed, allowed = self._claimed[budget.key], budget.disruptions_allowed
            if claimed and claimed + needed[budget.key] > allowed:
                fact = f"allows {allowed} at once, and other removals take {claimed}"
                return _kept_by_budget(budget, f"{fact}, so pod {pod.key} must wait", _OTHERS_END)
        return None

    def claim(self, pods: Iterable[Pod]) -> None:
        self._claimed.update(budget.key for _, budget in self._charges(pods))

    def _charges(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, PodDisruptionBudget]]:
        for pod in pods if self._by_label else ():
            if budget := self.charged_for(pod):
                yield pod, budget

    def _guarding(self, pod: Pod) -> list[PodDisruptionBudget]:
        return self.covering(pod) if pod.running and pod.deleted_at is None else []


def _index_labels(budget: PodDisruptionBudget) -> set[_Label]:
    """Each pod that it covers has exactly one of these. None stands for any pod."""
    for requirement in budget.selector or ():
        if requirement.operator == "In":
            return {(requirement.key, value) for value in requirement.values}
    return {None}


def _kept_by_budget(budget: PodDisruptionBudget, fact: str, remedy: str) -> Keep:
    name = f"PodDisruptionBudget {budget.key}"
    return Keep(NodeReason.NOT_ENOUGH_PDB, f"{name} {fact}", name, remedy=remedy)


def refusing(budget: PodDisruptionBudget, pod: Pod) -> Keep:
    """What a drain waits for, while the budget has nothing left."""
    name = f"PodDisruptionBudget {budget.key}"
    never = ", which it never will, since it needs all of its pods" * budget.never_allows
    message = f"{name} to let pod {pod.key} go{never}"
    return Keep(NodeReason.NOT_ENOUGH_PDB, message, name, remedy=_remedy(budget))


def _remedy(budget: PodDisruptionBudget) -> str:
    if budget.never_allows:
        return f"Loosen PodDisruptionBudget {budget.key}, which can never allow an eviction."
    if budget.current_healthy < budget.expected_pods:
        ready = f"{budget.current_healthy} of {budget.expected_pods} are"
        return f"More of the pods of PodDisruptionBudget {budget.key} become Ready: {ready}."
    return _OTHERS_END if budget.disruptions_allowed else ""
