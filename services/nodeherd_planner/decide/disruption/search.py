"""Chooses the sets of nodes for which to seek an offer: those that waste most for each eviction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodeherd.model.keys import ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.candidates import Eligible, zone_sizes
from nodeherd_planner.decide.disruption.context import Context
from nodeherd_planner.decide.disruption.offers import Appraiser, Offer
from nodeherd_planner.decide.disruption.proposals import Proposal

# New nodes are paid for until the last old one has drained, so a live offer is limited in size.
_NODES_PER_DRAIN = 10
_MOST_NODES = 50
_MOST_PODS = 1_000
# Each size of set that is tried is this share of the one before.
_STEP = 0.75
# In the appraiser's units, of which 20,000 take about a second.
_LIVE_WORK = 20_000
_PREVIEW_WORK = 100_000


class Search:
    def __init__(self, context: Context) -> None:
        self._context, self._situation = context, context.situation
        self.appraiser = Appraiser(context)
        drains = self._situation.policy.down.max_drain_parallelism
        self._most_nodes = min(_NODES_PER_DRAIN * drains, _MOST_NODES)
        self._most_work = _PREVIEW_WORK if self._situation.preview else _LIVE_WORK
        self._waste: dict[str, float] = {}
        # Nodes of the same groups with the same pods would be declined again.
        self._declined: set[object] = set()
        # By group, and by how many nodes were going when they were counted.
        self._zone_sizes: dict[tuple[str, int], Counter[str | None]] = {}
        # If it runs out of work: where the next search is to go on, and the wasteful nodes left.
        self.cursor = 0
        self.unexamined: list[str] = []

    def offers(self) -> Iterator[Offer]:
        """The caller takes each offer as it comes, or asks for no more."""
        return filter(None, self._offers())

    def requote(self, nodes: Sequence[Eligible]) -> Offer | None:
        """For those that are left of an earlier offer's nodes."""
        return self._quote(self._leaving_zones_even(self._that_can_go(nodes)))

    def _offers(self) -> Iterator[Offer | None]:
        nodes = self.appraiser.examine(self._situation.snapshot.node_names())
        waste = self._waste = self.appraiser.waste(nodes)
        nodes.sort(key=lambda one: (-waste[one.name] / (len(one.pods) or 1), one.name))
        wasteful = [one for one in nodes if waste[one.name] >= 0]
        most, going = self._most_nodes, self._context.mover.vacated
        # A preview shows where a series of live replacements would lead.
        if self._situation.preview and len(wasteful) > most:
            yield self._best_of_first(self._that_can_go(wasteful, at_once=True))
            self._most_work += self.appraiser.work
        # One node that cannot go spoils every set that it is in, so each is also tried alone.
        sets = [nodes[first : first + most] for first in range(0, max(len(wasteful), 1), most)]
        sets += [[one] for one in wasteful]
        start = self._context.memory.replacement_cursor
        start = start if 0 < start < len(sets) else 1
        # The first set is tried in every search, and so is the one at which the last search ended.
        for position in (0, *range(start, len(sets))):
            if position > start and not self._has_work_left:
                left = {one.name for later in sets[position:] for one in later} - going
                self.cursor = position
                self.unexamined = [one.name for one in wasteful if one.name in left]
                return
            staying = self._that_can_go([one for one in sets[position] if one.name not in going])
            yield self._improved(self._best_of_first(staying), staying)

    @property
    def _has_work_left(self) -> bool:
        return self.appraiser.work < self._most_work

    def _that_can_go(self, nodes: Sequence[Eligible], *, at_once: bool = False) -> list[Eligible]:
        """Those that minimums and budgets let go together.

        With `at_once`, each PodDisruptionBudget must allow all of their pods at the same time.
        """
        budgets, pods = self.appraiser.budgets.copy(), 0
        allowed: list[Eligible] = []
        for one in nodes:
            saves = budgets.minimums.targets[one.group.name] > one.group.group.prepaid
            too_many = allowed and pods + len(one.pods) > _MOST_PODS and not at_once
            if saves and not (
                too_many
                or budgets.minimums.refuses([one])
                or budgets.overdrawn([one], Cause.REPLACED)
            ):
                budgets.minimums.take([one])
                claim = one if at_once else replace(one, pods=[])
                budgets.spend(Proposal(Cause.REPLACED, NodeReason.REPLACED, "", [claim]))
                allowed.append(one)
                pods += len(one.pods)
        return allowed

    def _best_of_first(self, nodes: Sequence[Eligible]) -> Offer | None:
        """The best offer for the first few. Those after them are left to take in pods."""
        sizes, size = {sum(self._waste[one.name] >= 0 for one in nodes)}, len(nodes)
        while size:
            sizes.add(size)
            size = int(size * _STEP)
        sets = filter(None, (self._leaving_zones_even(nodes[:size]) for size in sorted(sizes)))
        hopes = sorted(((self.appraiser.estimate(one), one) for one in sets), key=lambda h: -h[0])
        best = None
        for tried, (hope, old) in enumerate(hopes):
            if hope >= (best.gain if best else 0) and (self._has_work_left or tried < 2):
                best = _better(best, self._quote(old))
        return best

    def _improved(self, best: Offer | None, nodes: Sequence[Eligible]) -> Offer | None:
        """Adds or drops one node at a time. Those nearest in waste to its last node come first."""
        if best is None:
            return None
        edge = len(best.old) - 0.5
        for _, node in sorted(enumerate(nodes), key=lambda one: abs(one[0] - edge)):
            if not self._has_work_left:
                break
            names = {one.name for one in best.old} ^ {node.name}
            old = self._leaving_zones_even([one for one in nodes if one.name in names])
            if old and self.appraiser.estimate(old) > best.gain:
                best = _better(best, self._quote(old)) or best
        return best

    def _quote(self, old: Sequence[Eligible]) -> Offer | None:
        incoming = self._context.mover.incoming
        pods = Counter(pod.shape for one in old for pod in (*one.pods, *incoming.get(one.name, ())))
        key = tuple(sorted(one.group.name for one in old)), tuple(sorted(pods.items()))
        offer = None if key in self._declined else self.appraiser.quote(old)
        if offer is None:
            self._declined.add(key)
        return offer

    def _leaving_zones_even(self, old: Sequence[Eligible]) -> list[Eligible]:
        """Without the nodes whose going would have AWS end busy machines, to even out the zones."""
        spared: set[str] = set()
        for group in (one for one in {one.group for one in old} if one.spans_zones):
            going = self._context.mover.vacated
            if (key := (group.name, len(going))) not in self._zone_sizes:
                self._zone_sizes[key] = zone_sizes(self._situation, group, going)
            before = self._zone_sizes[key]
            own = [one for one in old if one.group is group]
            after = before - Counter(one.node.labels.get(ZONE) for one in own)
            gap = max(1, max(before.values()) - min(before.values()))
            least = max(after.values(), default=0) - gap
            for one in reversed(own):
                if after[zone := one.node.labels.get(ZONE)] < least:
                    after[zone] += 1
                    spared.add(one.name)
        return [one for one in old if one.name not in spared]


def _better(best: Offer | None, other: Offer | None) -> Offer | None:
    return other if other and (best is None or other.gain > best.gain) else best
