"""The one disruption budget: how many more nodes may be retired just now."""

from collections import Counter
from collections.abc import Iterable, Sequence

from nodeherd.model.disruption_budgets import EACH_GROUP, DisruptionBudget
from nodeherd.model.node_verdicts import NodeReason
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.situation import Situation


class NodeBudget:
    def __init__(self, situation: Situation, retiring_from: Iterable[str]) -> None:
        """`retiring_from` has the group of each retirement under way."""
        now = situation.now
        self._sizes = {name: len(state.nodes) for name, state in situation.fleet.groups.items()}
        self._taken = Counter(retiring_from)
        self._in_force = [
            (budget, budget.window.next_change(now) if budget.window else None)
            for budget in situation.policy.disruption.disruption_budget
            if budget.window is None or budget.window.is_open(now)
        ]

    def refuses(self, groups: Sequence[str]) -> Keep | None:
        """Why there is no budget for one more node from each of these groups."""
        for budget, until in self._in_force:
            for group in groups:
                if budget.group in ("", EACH_GROUP, group):
                    scope = budget.group and group
                    wanted = groups.count(group) if scope else len(groups)
                    if keep := self._overdrawn(budget, scope, wanted, until):
                        return keep
        return None

    def take(self, group: str) -> None:
        self._taken[group] += 1

    def _overdrawn(
        self, budget: DisruptionBudget, group: str, wanted: int, until: float | None
    ) -> Keep | None:
        allowed = budget.allows(self._sizes.get(group, 0) if group else sum(self._sizes.values()))
        taken = self._taken[group] if group else self._taken.total()
        if taken + wanted <= allowed:
            return None
        name = f"disruption budget {budget}"
        where = f"group {group}" if group else "the cluster"
        message = f"{name} allows {allowed} at once in {where}, with {taken} leaving"
        return Keep(NodeReason.DISRUPTION_BUDGET, message, name, until)
