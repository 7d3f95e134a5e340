"""How many more nodes may be bought, of each group and in all."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from nodeherd.model.policy.scale_up import GPUS_OF_TYPE
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.bill.machines import lasting_machines
from nodeherd_planner.decide.fleet import Fleet, share_of_totals
from nodeherd_planner.decide.fleet.groups import HeldBack, all_of
from nodeherd_planner.decide.situation import Situation

_NODES = "nodes"
THIS_PLAN = "nodes in this plan"
# Counted in millionths, so that three nodes of 0.2 fit a cap of 0.6.
PRICE = "price an hour"
_FLAGS = {
    _NODES: "--max-nodes-total",
    THIS_PLAN: "--max-nodes-per-scaleup",
    CPU: "--cores-total",
    MEMORY: "--memory-total",
}
_OTHER_REMEDIES = {
    THIS_PLAN: "Wait: the next plan buys more.",
    PRICE: "Raise --max-price-per-hour. `nodeherd cost` shows who spends it.",
}


@dataclass(frozen=True)
class Allowance:
    fleet: Fleet
    rooms: dict[str, int]
    # What is left of each limit that the groups share.
    shared: dict[str, int]
    _uses: dict[str, Counter[str]] = field(default_factory=dict)
    # Under a price cap, by group: the prepaid nodes less the machines that it has.
    _unused_prepaid: dict[str, int] = field(default_factory=dict)
    _cap_in_words: str = ""

    @classmethod
    def of(cls, situation: Situation, groups: Collection[str] | None) -> "Allowance":
        fleet, policy = situation.fleet, situation.policy.up
        shared = {
            resource: max(0, bounds.high - fleet.expected_totals.get(resource, 0))
            for resource, bounds in policy.total_bounds().items()
        }
        if policy.max_nodes_total:
            shared[_NODES] = max(0, policy.max_nodes_total - fleet.size)
        if policy.max_nodes_per_scaleup:
            shared[THIS_PLAN] = policy.max_nodes_per_scaleup
        rooms = {
            name: state.room if groups is None or name in groups else 0
            for name, state in fleet.groups.items()
        }
        return cls(fleet, rooms, shared)

    def under_price_cap(self, situation: Situation, leaving: Iterable[str] = ()) -> "Allowance":
        """For a scale-up. A replacement needs no cap: it costs no more than what it retires.

        `leaving` are nodes that this very plan retires.
        """
        if (cap := situation.policy.up.max_price_per_hour) is None:
            return self
        groups, machines = self.fleet.groups, lasting_machines(situation, leaving)
        for name, state in groups.items():
            machines[name] += state.room - self.rooms[name]  # What this plan has bought already.
        paid = {name: max(machines[name], state.group.prepaid) for name, state in groups.items()}
        spent = sum(self.uses(name)[PRICE] * count for name, count in paid.items())
        guessed = any(groups[name].price.estimated for name in groups)
        return replace(
            self.copy(),
            # It comes last, so that it is named only when nothing else is in the way.
            shared=self.shared | {PRICE: max(0, math.floor(_millionths(cap)) - spent)},
            _unused_prepaid={name: groups[name].group.prepaid - machines[name] for name in groups},
            _cap_in_words=f"--max-price-per-hour={cap:.12g}" + ", at estimated prices" * guessed,
        )

    def copy(self) -> "Allowance":
        return replace(
            self,
            rooms=dict(self.rooms),
            shared=dict(self.shared),
            _unused_prepaid=dict(self._unused_prepaid),
        )

    def uses(self, group: str) -> Counter[str]:
        """What one node takes of the shared limits, unless it is prepaid."""
        if group not in self._uses:
            state = self.fleet.groups[group]
            share = share_of_totals(state.template.node) if state.template else {}
            price = math.ceil(_millionths(state.price.per_hour))
            self._uses[group] = Counter(share | {_NODES: 1, THIS_PLAN: 1, PRICE: price})
        return self._uses[group]

    def spend(self, group: str, nodes: int = 1) -> None:
        self.rooms[group] -= nodes
        for limit in self.shared:
            self.shared[limit] -= self._taken(group, nodes, limit)
        if group in self._unused_prepaid:
            self._unused_prepaid[group] -= nodes

    def allows(self, group: str, nodes: int = 1) -> bool:
        return self.rooms[group] >= nodes and not self._passed_limit(group, nodes)

    def why_not(self, group: str, nodes: int = 1) -> str:
        """Empty if the group may add that many nodes."""
        held_back = self.held_back(group, nodes)
        return held_back.message if held_back else ""

    def held_back(self, group: str, nodes: int = 1) -> HeldBack | None:
        state, causes = self.fleet.groups[group], []
        if self.rooms[group] <= 0:
            causes.append(state.held_back or state.at_its_maximum)
        elif self.rooms[group] < nodes:
            message = f"they would pass its maximum size of {state.group.max_size}"
            causes.append(state.at_its_maximum._replace(message=message))
        if limit := self._passed_limit(group, nodes):
            flag = flag_of(limit)
            passed = self._cap_in_words if limit == PRICE else flag
            message = f"{'another node' if nodes == 1 else 'they'} would pass {passed}"
            causes.append(HeldBack(message, _OTHER_REMEDIES.get(limit, f"Raise {flag}.")))
        return all_of(causes)

    def only_lacks_money(self, group: str) -> bool:
        return self.rooms[group] > 0 and self._passed_limit(group, 1) == PRICE

    def _passed_limit(self, group: str, nodes: int) -> str:
        limits = self.shared.items()
        return next((name for name, left in limits if self._taken(group, nodes, name) > left), "")

    def _taken(self, group: str, nodes: int, limit: str) -> int:
        """Negative for nodes that are given back."""
        if limit == PRICE:
            unused = self._unused_prepaid[group]
            nodes = max(0, nodes - unused) - max(0, -unused)
        return self.uses(group)[limit] * nodes


def flag_of(limit: str) -> str:
    return _FLAGS.get(limit) or f"--gpu-total for {limit.removeprefix(GPUS_OF_TYPE)}"


def _millionths(amount: float) -> float:
    return round(amount * 1e6, 3)
