"""Finds sets of nodes whose pods would cost less elsewhere: on other nodes, or on new ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Shape
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.candidates import Eligible, Screen
from nodeherd_planner.decide.disruption.context import Context
from nodeherd_planner.decide.disruption.moves import Moves
from nodeherd_planner.decide.disruption.pods import ends_with_node
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.scale_up import buy, prices_of_shapes
from nodeherd_planner.decide.scale_up.ranking import priority_of

# The most nodes that one live offer retires, and the most pods on them if they are several.
_MOST_NODES = 10
_MOST_PODS = 200
# Work is counted in pods that are placed on nodes. Buying for one takes many times as long.
_WORK_TO_BUY_FOR_A_POD = 50
_LIVE_WORK = 3_000
_PREVIEW_WORK = 30_000


@dataclass(frozen=True)
class Offer:
    old: Sequence[Eligible]
    moves: Moves
    # How many nodes to buy, by group.
    add: dict[str, int]
    per_hour: float
    lower_bound: float
    # The saving, less the price put on moving the pods.
    gain: float

    def __str__(self) -> str:
        new = " and ".join(f"{count} of {group}" for group, count in sorted(self.add.items()))
        names, more = [one.name for one in self.old[:_MOST_NODES]], len(self.old) - _MOST_NODES
        old = ", ".join(names) + f" and {more} more" * (more > 0)
        old += f" ({sum(one.price for one in self.old):.4g}/h)"
        if not new:
            return f"the pods of {old} fit on other nodes"
        return f"{new} ({self.per_hour:.4g}/h) can replace {old}"


class Search:
    def __init__(self, context: Context) -> None:
        self._context, self._situation, self._mover = context, context.situation, context.mover
        self._screen, self._budgets = Screen(context), context.budgets.copy()
        self._policy = self._situation.policy.down
        # A price that was guessed from a node's size is no ground for moving pods.
        groups = self._situation.fleet.groups
        self._priorities = {
            name: priority_of(self._situation, name)
            for name, state in groups.items()
            if state.group.price
        }
        # By shape: the least that one pod can cost on new nodes. `offers` fills it in.
        self._floors: dict[str, float] = {}
        self._declined: set[object] = set()
        self._work = 0
        # If it runs out of work: where the next search is to go on, and the wasteful nodes left.
        self.cursor = 0
        self.unexamined: list[str] = []

    def examine(self, names: Iterable[str]) -> list[Eligible]:
        return [one for one in self._removable(names) if one.pods and not one.unready]

    def offers(self) -> Iterator[Offer]:
        """The most wasteful nodes come first. The caller may take each offer as it comes."""
        dear = self.examine(self._situation.snapshot.node_names())
        waste = self._waste(dear)
        dear.sort(key=lambda one: (-waste[one.name], one.name))
        least = self._policy.replace_min_saving
        wasteful = [one for one in dear if waste[one.name] >= least * one.price]
        return filter(None, self._offers(dear, wasteful))

    def quote(self, old: Sequence[Eligible]) -> Offer | None:
        """None if it does not save enough. Leaves the simulation as it was."""
        incoming = self._mover.incoming
        pods = Counter(pod.shape for one in old for pod in (*one.pods, *incoming.get(one.name, ())))
        key = tuple(sorted(one.group.name for one in old)), tuple(sorted(pods.items()))
        if key in self._declined or self._budgets.overdrawn(old):
            return None
        before = self._mover.simulation.mark()
        offer = self._carry_out(old)
        self._mover.simulation.rollback(before)
        if offer is None:
            self._declined.add(key)
        return offer

    def take(self, offer: Offer, proposal: Proposal) -> None:
        """Reserves the room and the budgets for an offer that has just been quoted."""
        carried_out = self._carry_out(offer.old)
        assert carried_out is not None
        self._mover.commit(carried_out.moves)
        self._budgets.minimums.take(proposal.nodes)
        self._budgets.spend(proposal)

    def _removable(self, names: Iterable[str]) -> list[Eligible]:
        nodes, going = self._situation.snapshot.records[Node], self._mover.vacated
        staying = (nodes[name] for name in names if name in nodes and name not in going)
        found = (self._screen.examine(node, even_if_busy=True) for node in staying)
        return [one for one in found if isinstance(one, Eligible) and one.group.group.price]

    def _waste(self, nodes: Sequence[Eligible]) -> dict[str, float]:
        """By node: what it costs above its pods' share of the cheapest mix, and of moving them."""
        pods = [pod for one in nodes for pod in one.pods]
        simulation, each = self._mover.simulation, self._policy.replace_cost_per_pod
        prices = prices_of_shapes(self._situation, simulation, pods, self._priorities)
        # Prepaid room costs less, and a running pod's rules may close groups that its move opens.
        shapes, groups = self._situation.snapshot.records[Shape], self._situation.fleet.groups
        if not any(one.target < one.group.prepaid for one in groups.values()):
            self._floors = {key: prices[key] for key in prices if simulation.is_simple(shapes[key])}
        costs = {n.name: [prices.get(p.shape, math.inf) + each for p in n.pods] for n in nodes}
        return {one.name: round(self._saving([one]) - sum(costs[one.name]), 9) for one in nodes}

    def _offers(self, dear: list[Eligible], wasteful: list[Eligible]) -> Iterator[Offer | None]:
        """A preview shows where live replacements would lead, so it also takes larger sets."""
        by_group, going = defaultdict(list), self._mover.vacated
        for one in wasteful if self._situation.preview else ():
            by_group[one.group.name].append(one)
        yield from map(self._largest, by_group.values())
        most_work = self._work + (_PREVIEW_WORK if self._situation.preview else _LIVE_WORK)
        start = self._context.memory.replacement_cursor
        for position in range(start if start < len(dear) else 0, len(dear)):
            if self._work >= most_work:
                left = {one.name for one in dear[position:]} - going
                self.cursor = position
                self.unexamined = [one.name for one in wasteful if one.name in left]
                return
            if dear[position].name not in going:
                staying = (one for one in islice(dear, position, None) if one.name not in going)
                yield self._best(list(islice(staying, _MOST_NODES)))

    def _largest(self, nodes: Sequence[Eligible]) -> Offer | None:
        """The offer for as many of these nodes as can go together, to within a half."""
        budgets, allowed = self._budgets.copy(), []
        for one in nodes:
            saves = budgets.minimums.targets[one.group.name] > one.group.group.prepaid
            if saves and not (budgets.minimums.refuses([one]) or budgets.overdrawn([one])):
                budgets.minimums.take([one])
                budgets.spend(Proposal(Cause.REPLACED, NodeReason.REPLACED, "", [one]))
                allowed.append(one)
        while len(allowed) > _MOST_NODES:
            if offer := self.quote(allowed):
                return offer
            del allowed[len(allowed) // 2 :]
        return None

    def _best(self, nodes: Sequence[Eligible]) -> Offer | None:
        """The best offer for the first node, the first two, and so on."""
        pods = accumulate(len(one.pods) for one in nodes)
        sizes = range(1, max(1, sum(total <= _MOST_PODS for total in pods)) + 1)
        offers = [offer for size in sizes if (offer := self.quote(nodes[:size]))]
        if not offers:
            return None
        # One that buys nothing is sure to save, even if the scheduler lets only a part come true.
        best = max(offers, key=lambda offer: (not offer.add, offer.gain))
        # Each node must save enough by itself, whatever the others save.
        share = self._policy.replace_min_saving
        for doubtful in best.old:
            others = [one for one in best.old if one is not doubtful]
            without = self.quote(others) if others else None
            if without and best.gain - without.gain < doubtful.price * share:
                best = without
        return best

    def _carry_out(self, old: Sequence[Eligible]) -> Offer | None:
        """In the simulation."""
        if self._budgets.minimums.refuses(old) or not (saving := self._saving(old)):
            return None
        moved = sum(len(one.pods) for one in old)
        self._work += moved
        moves = self._mover.attempt([one.name for one in old], repeatable=True)
        gain = saving - self._saving(self._would_have_gone(moves))
        gain -= moved * self._policy.replace_cost_per_pod
        least = saving * self._policy.replace_min_saving - 1e-9
        # Packing is slow, and no packing costs less than its pods' prices.
        if gain - sum(self._floors.get(pod.shape, 0.0) for pod in moves.stranded) < least:
            return None
        if not moves.stranded:
            return Offer(old, moves, {}, 0.0, 0.0, round(gain, 9))
        groups = self._groups_to_replace(old)
        self._work += _WORK_TO_BUY_FOR_A_POD * len(moves.stranded)
        purchase = buy(self._situation, self._mover.simulation, moves.stranded, groups)
        if purchase.unplaced or (gain := round(gain - purchase.per_hour, 9)) < least:
            return None
        moves.placed += [(pod, purchase.placements[pod.key]) for pod in moves.stranded]
        return Offer(old, moves, purchase.add, purchase.per_hour, purchase.lower_bound, gain)

    def _groups_to_replace(self, old: Sequence[Eligible]) -> list[str]:
        """Trading a node for its like only packs tighter, and the scheduler undoes that."""
        own = {one.group.name for one in old}
        preferred = max(self._priorities[name] for name in own)
        return [n for n, level in self._priorities.items() if level >= preferred and n not in own]

    def _would_have_gone(self, moves: Moves) -> list[Eligible]:
        """The empty nodes that these moves keep running. Their room is not free."""
        receiving = {name for _, name in moves.placed} - self._mover.incoming.keys()
        idle = (name for name in sorted(receiving) if self._is_idle(name))
        return [one for one in self._removable(idle) if not self._budgets.minimums.refuses([one])]

    def _is_idle(self, node: str) -> bool:
        return all(map(ends_with_node, self._situation.snapshot.unsorted_pods_on(node)))

    def _saving(self, nodes: Sequence[Eligible]) -> float:
        sizes, leaving = self._budgets.minimums.targets, Counter(one.group for one in nodes)
        return sum(group.cost_of(n, sizes[group.name] - n) for group, n in leaving.items())
