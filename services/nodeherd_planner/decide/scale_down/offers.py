"""What it would cost to run the pods of some nodes on others, new ones included."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from nodeherd_planner.decide.disruption.moves import Moves
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.scale_down.candidates import Candidate
from nodeherd_planner.decide.scale_down.floors import Floors
from nodeherd_planner.decide.scale_down.search import budget_refusal
from nodeherd_planner.decide.scale_up import buy

# The most nodes that one replacement retires.
MOST_NODES = 10
# Several nodes are replaced together only if they have no more pods than this.
_MOST_PODS = 200
# Placing this many pods takes about as long as pricing a purchase.
_PODS_PER_TRY = 20


@dataclass(frozen=True)
class Offer:
    old: Sequence[Candidate]
    moves: Moves
    # How many nodes to buy, by group.
    add: dict[str, int]
    per_hour: float
    lower_bound: float
    # The saving, less the price put on moving the pods.
    gain: float

    def __str__(self) -> str:
        new = " and ".join(f"{count} of {group}" for group, count in sorted(self.add.items()))
        old = f"{', '.join(one.name for one in self.old)} ({_price(self.old):.4g}/h)"
        if not new:
            return f"the pods of {old} fit on other nodes"
        return f"{new} ({self.per_hour:.4g}/h) can replace {old}"


class Shop:
    def __init__(self, oversight: Oversight, floors: Floors) -> None:
        self._oversight, self._floors = oversight, floors
        self._situation, self._mover = oversight.situation, oversight.mover
        # A price that was guessed from a node's size is no ground for moving pods.
        groups = self._situation.fleet.groups
        self._priced = [name for name, state in groups.items() if state.group.price]
        self._declined: set[object] = set()
        # Sets of nodes priced so far: the measure of work.
        self.tries = 0

    def best(self, candidates: Sequence[Candidate]) -> Offer | None:
        """The best offer for the first node, the first two, and so on. Leaves no trace."""
        pods = accumulate(len(one.pods) for one in candidates[:MOST_NODES])
        sizes = range(1, max(1, sum(total <= _MOST_PODS for total in pods)) + 1)
        offers = [offer for size in sizes if (offer := self.quote(candidates[:size]))]
        if not offers:
            return None
        # One that buys nothing is sure to save, even if the scheduler lets only a part come true.
        best = max(offers, key=lambda offer: (not offer.add, offer.gain))
        # Each node must earn its own place, and not ride on what the others save.
        share = self._situation.policy.down.replace_min_saving
        for passenger in best.old:
            others = [one for one in best.old if one is not passenger]
            without = self.quote(others) if others else None
            if without and best.gain - without.gain < passenger.price * share:
                best = without
        return best

    def quote(self, old: Sequence[Candidate]) -> Offer | None:
        likeness = self._likeness(old)
        if likeness in self._declined or budget_refusal(self._oversight, old):
            return None
        before = self._mover.simulation.mark()
        offer = self.take(old)
        self._mover.simulation.rollback(before)
        if offer is None:
            self._declined.add(likeness)
        return offer

    def take(self, old: Sequence[Candidate]) -> Offer | None:
        """Carries the replacement out in the simulation. None if it does not save enough."""
        if self._floors.refuses(old):
            return None
        moved = sum(len(one.pods) for one in old)
        self.tries += 1 + moved // _PODS_PER_TRY
        policy = self._situation.policy.down
        moves = self._mover.attempt([one.name for one in old])
        add: dict[str, int] = {}
        per_hour = lower_bound = 0.0
        if moves.stranded:
            purchase = buy(self._situation, self._mover.simulation, moves.stranded, self._priced)
            # Trading a node for its like only packs tighter, and the scheduler undoes that.
            if purchase.unplaced or any(one.group.name in purchase.add for one in old):
                return None
            add, per_hour, lower_bound = purchase.add, purchase.per_hour, purchase.lower_bound
            moves.placed += [(pod, purchase.seats[pod.key]) for pod in moves.stranded]
        gain = round(_price(old) - per_hour - moved * policy.replace_cost_per_pod, 9)
        if gain <= 0 or gain < _price(old) * policy.replace_min_saving:
            return None
        return Offer(old, moves, add, per_hour, lower_bound, gain)

    def _likeness(self, old: Sequence[Candidate]) -> object:
        """Equal for sets of nodes that would get the same offer."""
        guests = self._mover.guests
        shapes = Counter(pod.shape for one in old for pod in (*one.pods, *guests.get(one.name, ())))
        return tuple(sorted(one.group.name for one in old)), tuple(sorted(shapes.items()))


def _price(nodes: Sequence[Candidate]) -> float:
    return sum(one.price for one in nodes)
