"""Settings that are valid, and have no effect because they name nothing that exists."""

from collections.abc import Collection
from difflib import get_close_matches

from nodeherd.model.disruption_budgets import EACH_GROUP
from nodeherd.model.policy import Policy
from nodeherd.model.policy.cycling import ALL_GROUPS


def unmatched_settings(policy: Policy, groups: Collection[str]) -> list[str]:
    """With no groups known, nothing can be said yet."""
    budgets, cycled = policy.disruption.disruption_budget, policy.cycle.observers.cycle_groups
    named = [
        (f"--disruption-budget {one}", one.group) for one in budgets if one.group != EACH_GROUP
    ]
    named += [("--cycle-groups", name) for name in cycled if name != ALL_GROUPS]
    found = [
        f"{setting} has no effect on {name}, which is no group; the nearest is {nearest}"
        for setting, name in named
        if name and name not in groups
        for nearest in get_close_matches(name, sorted(groups), 1, cutoff=0)
    ]
    if cycled and not policy.cycle.cycling:
        found.append("--cycle-groups has no effect with --cycling=false")
    return found
