"""What it would save to move the pods of some nodes elsewhere: to other nodes, or to new ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.retirement import Cause
from nodeherd.model.selectors import Taint
from nodeherd.model.words import some
from nodeherd_planner.decide.disruption.candidates import Eligible, Screen
from nodeherd_planner.decide.disruption.context import Context
from nodeherd_planner.decide.disruption.moves import Moves
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.scale_up import Purchase, buy, prices_of_shapes
from nodeherd_planner.decide.scale_up.ranking import priority_of

_NAMES_SHOWN = 10
# The most nodes whose free room is packed together with the new nodes.
_MOST_RECEIVERS = 60
# Work is counted in pods that are placed. Packing one takes many times as long, up to a limit.
_WORK_TO_PACK_A_POD = 50
_MOST_WORK_TO_PACK = 8_000
# As a share of the old nodes' price: how far a packing may beat its estimate.
_ESTIMATE_ERROR = 0.02


@dataclass(frozen=True)
class Offer:
    old: Sequence[Eligible]
    moves: Moves
    # What it saves an hour, above the least that would make it worth its evictions.
    gain: float
    purchase: Purchase = field(default_factory=lambda: Purchase([], {}, [], 0.0, 0.0))
    # The groups that it buys from, or of which it keeps an empty node running.
    groups: frozenset[str] = frozenset()
    # Whether it only removes nodes that scale-down would remove by itself.
    happens_anyway: bool = False

    def __str__(self) -> str:
        new = " and ".join(f"{count} of {group}" for group, count in self.purchase.add.items())
        old = some((one.name for one in self.old), _NAMES_SHOWN)
        old += f" ({sum(one.price for one in self.old):.4g}/h)"
        if not new:
            return f"the pods of {old} fit on other nodes"
        return f"{new} ({self.purchase.per_hour:.4g}/h) can replace {old}"


class Appraiser:
    """Only `take` changes the simulation."""

    def __init__(self, context: Context) -> None:
        self._situation, self._mover = context.situation, context.mover
        self._screen, self._policy = Screen(context), self._situation.policy.down
        self.budgets = context.budgets.copy()
        self.work = 0
        # A price that was guessed from a node's size is no ground for moving pods.
        self._priorities = {
            name: priority_of(self._situation, name)
            for name, state in self._situation.fleet.groups.items()
            if state.group.price
        }
        # By shape: the least that one pod can cost on new nodes. `waste` fills it in.
        self._floors: dict[str, float] = {}

    def examine(self, names: Iterable[str]) -> list[Eligible]:
        return [one for one in self._removable(names) if self._load(one) and not one.unready]

    def _load(self, one: Eligible) -> list[Pod]:
        spare = self._mover.spare_room_on(one.name)
        return [*one.pods, *spare] if spare else one.pods

    def waste(self, nodes: Sequence[Eligible]) -> dict[str, float]:
        """By node: the gain from retiring it, if its pods cost their share of the cheapest mix."""
        simulation, pods = self._mover.simulation, [p for one in nodes for p in self._load(one)]
        prices = prices_of_shapes(self._situation, simulation, pods, self._priorities)
        # Prepaid room costs less, and a running pod's rules may close groups that its move opens.
        shape, groups = self._situation.shape, self._situation.fleet.groups
        if not any(one.target < one.group.prepaid for one in groups.values()):
            self._floors = {key: prices[key] for key in prices if simulation.is_simple(shape(key))}
        costs = {
            n.name: sum(prices.get(pod.shape, math.inf) for pod in self._load(n)) for n in nodes
        }
        return {one.name: round(self._gain_if_free([one]) - costs[one.name], 9) for one in nodes}

    def estimate(self, old: Sequence[Eligible]) -> float:
        """About the most that an offer for these nodes could gain. Much quicker than `quote`."""
        if not self._may_go(old):
            return -math.inf
        before = self._mover.simulation.mark()
        stranded = self._move(old).stranded
        self._mover.simulation.rollback(before)
        cost = sum(self._floors.get(pod.shape, 0.0) for pod in stranded)
        return self._gain_if_free(old) - max(cost - _ESTIMATE_ERROR * self._saving(old), 0)

    def quote(self, old: Sequence[Eligible]) -> Offer | None:
        """None if it does not save enough."""
        before = self._mover.simulation.mark()
        offer = self._carry_out(old) if self._may_go(old) else None
        self._mover.simulation.rollback(before)
        if offer is None or offer.gain < 0:
            return None
        # With no purchase, these go as underused nodes, under that budget.
        underused = [one for one in old if not (offer.purchase.nodes or one.utilization.is_busy)]
        return None if self.budgets.over_node_budget(underused, Cause.UNDERUSED) else offer

    def take(self, offer: Offer) -> Offer:
        """Reserves the room for an offer that has just been quoted, and adds its lower bound."""
        taken = self._carry_out(offer.old, with_bound=True)
        assert taken is not None
        self._mover.commit(taken.moves)
        return taken

    def spend(self, proposal: Proposal) -> None:
        self.budgets.minimums.take(proposal.nodes)
        self.budgets.spend(proposal)

    def _may_go(self, old: Sequence[Eligible]) -> bool:
        refusal = self.budgets.minimums.refuses(old) or self.budgets.overdrawn(old, Cause.REPLACED)
        return not refusal and self._saving(old) > 0

    def _removable(self, names: Iterable[str]) -> list[Eligible]:
        nodes, going = self._situation.snapshot.records[Node], self._mover.vacated
        staying = (nodes[name] for name in names if name in nodes and name not in going)
        found = (self._screen.examine(node, even_if_busy=True) for node in staying)
        return [one for one in found if isinstance(one, Eligible) and one.group.group.price]

    def _move(self, old: Sequence[Eligible]) -> Moves:
        self.work += sum(len(one.pods) for one in old)
        spare = [one.name for one in self._spare()]
        return self._mover.attempt([one.name for one in old], repeatable=True, shunning=spare)

    def _carry_out(self, old: Sequence[Eligible], *, with_bound: bool = False) -> Offer | None:
        simulation = self._mover.simulation
        before, moves, gain = simulation.mark(), self._move(old), self._gain_if_free(old)
        if not moves.stranded:
            underused = not any(one.utilization.is_busy for one in old)
            return Offer(old, moves, round(gain, 9), happens_anyway=underused)
        rows = self._receivers(moves) if self._can_steer(old) else None
        if rows is not None:
            simulation.rollback(before)
            moves = Moves(
                moves.nodes, stranded=[*(pod for pod, _ in moves.placed), *moves.stranded]
            )
            for name in moves.nodes:
                simulation.drain(simulation.row_of(name))
        purchase = self._buy(old, moves.stranded, rows or [], with_bound)
        used = set(purchase.placements.values())
        existing = used - {one.name for one in purchase.nodes}
        if purchase.unplaced or not all(map(self._mover.is_usable, existing)):
            return None
        kept = [one for one in self._spare() if one.name in used]
        placed = [*moves.placed, *purchase.placed(moves.stranded)]
        gain = round(gain - purchase.per_hour - self._saving(kept), 9)
        groups = frozenset([*purchase.add, *(one.group.name for one in kept)])
        return Offer(old, Moves(moves.nodes, placed), gain, purchase, groups)

    def _receivers(self, moves: Moves) -> list[int] | None:
        """The rows whose room is to be packed anew. None if the first fit must stand."""
        simulation = self._mover.simulation
        rows = dict.fromkeys(simulation.row_of(name) for _, name in moves.placed)
        if len(rows) > _MOST_RECEIVERS:
            return None
        closed = {*moves.nodes, *self._mover.vacated, *(one.name for one in self._spare())}
        for row in np.argsort(-simulation.free_shares(), kind="stable").tolist():
            if len(rows) == _MOST_RECEIVERS:
                break
            if self._mover.is_usable(name := simulation.node(row).key) and name not in closed:
                rows[row] = None
        return sorted(rows)

    def _buy(
        self, old: Sequence[Eligible], pods: list[Pod], rows: list[int], with_bound: bool
    ) -> Purchase:
        """An empty node that would have gone stands in for a new one, at the same price."""
        self.work += min(_WORK_TO_PACK_A_POD * len(pods), _MOST_WORK_TO_PACK)
        simulation, own = self._mover.simulation, {one.group.name for one in old}
        preferred = max(self._priorities[name] for name in own)
        # Trading a node for its like only packs tighter, which an unsteered scheduler undoes.
        groups = [name for name, level in self._priorities.items() if level >= preferred]
        groups = groups if self._can_steer(old) else [name for name in groups if name not in own]
        spare = defaultdict(list)
        for one in self._spare():
            if one.group.name in groups and one.group.template:
                spare[one.group.name].append(simulation.row_of(one.name))
        return buy(self._situation, simulation, pods, groups, rows, spare, with_bound=with_bound)

    def _can_steer(self, old: Sequence[Eligible]) -> bool:
        """Whether soft taints will keep their pods off the room that is meant for others."""
        shapes = self._situation.snapshot.records[Shape]
        return self._policy.max_bulk_soft_taint_count > 0 and not any(
            toleration.tolerates(Taint(CANDIDATE_TAINT, "PreferNoSchedule"))
            for key in {pod.shape for one in old for pod in one.pods}
            for toleration in shapes[key].tolerations
        )

    def _spare(self) -> list[Eligible]:
        """The empty nodes that scale-down would remove. Their room is not free."""
        return [one for one in self._empty if one.name not in self._mover.incoming]

    @cached_property
    def _empty(self) -> list[Eligible]:
        minimums, found = self.budgets.minimums.copy(), []
        groups = self._situation.fleet.groups.values()
        for one in self._removable(name for group in groups for name in group.idle_nodes):
            if not (one.unready or minimums.refuses([one])):
                minimums.take([one])
                found.append(one)
        return found

    def _gain_if_free(self, old: Sequence[Eligible]) -> float:
        evictions = sum(len(one.pods) for one in old) * self._policy.replace_cost_per_pod
        return self._saving(old) * (1 - self._policy.replace_min_saving) - evictions

    def _saving(self, nodes: Sequence[Eligible]) -> float:
        sizes, leaving = self.budgets.minimums.targets, Counter(one.group for one in nodes)
        return sum(group.cost_of(n, sizes[group.name] - n) for group, n in leaving.items())
