"""Buys cheaper nodes to retire dearer ones.

Live, one replacement runs at a time. It is found, stands for the unneeded time, and is bought; the
old nodes go once the new ones are Ready. If it is forgotten, the new nodes leave as empty ones.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.model.actions import Grow
from nodeherd.model.disrupt_memory import DisruptMemory, LastChanges, Replacement
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Cost
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.disruption.retirements import drain_rules
from nodeherd_planner.decide.scale_down.candidates import Candidate, Screen
from nodeherd_planner.decide.scale_down.delays import cooling_down
from nodeherd_planner.decide.scale_down.floors import Floors
from nodeherd_planner.decide.scale_down.offers import MOST_NODES, Offer, Shop
from nodeherd_planner.decide.scale_down.search import Search

# Once a minute by default, and more often where nodes may go sooner.
_SEARCHES_PER_UNNEEDED_TIME = 10
_SEARCH_INTERVALS = (1.0, 60.0)
# After a replacement that was bought in vain: an hour by default.
_BACKOFF_IN_UNNEEDED_TIMES = 6
_SHORTEST_BACKOFF = 20.0
# A node's creation time comes from another clock.
_CLOCK_SKEW = 60.0
_LIVE_TRIES = 20
_PREVIEW_TRIES = 600
_PASSING = (NodeReason.NOT_ENOUGH_PDB, NodeReason.STALE_VIEW, NodeReason.RECEIVES_PODS)


class Replacer:
    def __init__(
        self, oversight: Oversight, screen: Screen, floors: Floors, last: LastChanges
    ) -> None:
        self._oversight, self._screen, self._floors, self._last = oversight, screen, floors, last
        self._situation = situation = oversight.situation
        self._nodes = situation.snapshot.records[Node]
        self._shop = Shop(oversight, floors)
        self._enabled = situation.policy.down.replace_with_cheaper
        memory = situation.memory.disrupt
        self._current = memory.replacement if self._enabled and not situation.preview else None
        self._search_at, self._cursor = memory.next_replacement_search_at, memory.replacement_cursor
        self._bought: list[Offer] = []
        # By node: why it can go now, and why it cannot yet.
        self.replaced: dict[str, str] = {}
        self.kept: dict[str, Keep] = {}

    def replace_all(self, search: Search, *, only_purchases: bool = False) -> None:
        """For a preview: every replacement that can happen beside the removals so far."""
        remaining = self._dear_nodes(search) if self._enabled else []
        while remaining and self._shop.tries < _PREVIEW_TRIES:
            quoted = self._shop.best(remaining)
            wanted = quoted and (quoted.add or not only_purchases)
            if not quoted or not wanted or (offer := self._shop.take(quoted.old)) is None:
                del remaining[0]
                continue
            self._oversight.mover.commit(offer.moves)
            self._bought.append(offer)
            for candidate in offer.old:
                self.replaced[candidate.name] = str(offer)
                search.accept(candidate)
            remaining = [one for one in remaining if one.name not in self.replaced]

    def follow_up(self, search: Search) -> None:
        """Hands the old nodes over for removal once the nodes that were bought are Ready."""
        current, now = self._current, self._situation.now
        if current is None or current.bought_at is None:
            return
        old = [
            n for n in current.nodes if n in self._nodes and n not in self._oversight.retirements
        ]
        if not old:
            self._current = None
        elif now >= self._deadline(current, current.bought_at) or not self._proceed(
            current, old, search
        ):
            unneeded_time = self._situation.policy.down.scale_down_unneeded_time
            backoff = max(_BACKOFF_IN_UNNEEDED_TIMES * unneeded_time, _SHORTEST_BACKOFF)
            self._current, self._search_at = None, now + backoff
        else:
            self._current = replace(current, nodes=tuple(old))
            self._spare_new_nodes(current, current.bought_at)

    def look_ahead(self, search: Search) -> None:
        """Looks for the next replacement, and buys it once it has stood long enough."""
        situation, oversight = self._situation, self._oversight
        if not self._enabled or (self._current and self._current.bought_at is not None):
            return
        calm = not (oversight.doubt or oversight.hold or oversight.retirements)
        if calm and self._current is None and situation.now >= self._search_at:
            self._find(search)
        if self._current is None:
            return
        old = self._examined(self._current.nodes, search)
        if len(old) < len(self._current.nodes):
            self._current = None
            return
        waits = [cooling_down(situation, self._last, one.group.name) for one in old]
        due = max(
            self._current.found_at + max(one.patience for one in old),
            *(keep.until or 0.0 if keep else 0.0 for keep in waits),
        )
        if situation.now < due or not calm:
            message = f"{self._current.message}, if that stays so"
            keep = Keep(NodeReason.NOT_UNNEEDED_LONG_ENOUGH, message, until=due)
            self.kept |= dict.fromkeys(self._current.nodes, keep)
        elif offer := self._shop.quote(old):
            self._bought.append(offer)
            self._current = replace(
                self._current, add=offer.add, message=str(offer), bought_at=situation.now
            )
            self.kept |= dict.fromkeys(self._current.nodes, _awaiting(self._current))
        else:
            self._current = None

    def grows(self) -> list[Grow]:
        add = sum((Counter(offer.add) for offer in self._bought), Counter[str]())
        groups = self._situation.fleet.groups
        return [Grow(name, n, groups[name].target + n) for name, n in sorted(add.items())]

    def cost(self) -> Cost:
        groups = self._situation.fleet.groups
        return Cost(
            added_per_hour=round(sum(offer.per_hour for offer in self._bought), 6),
            lower_bound_per_hour=round(sum(offer.lower_bound for offer in self._bought), 6),
            estimated=any(groups[grow.group].price.estimated for grow in self.grows()),
        )

    def wake_times(self) -> list[float]:
        current = self._current
        if current and current.bought_at is not None:
            # One that buys nothing causes no event.
            return [current.bought_at + 1, self._deadline(current, current.bought_at)]
        return [self._search_at] if self._enabled else []

    def remember(self, memory: DisruptMemory) -> DisruptMemory:
        return replace(
            memory,
            replacement=self._current,
            next_replacement_search_at=self._search_at,
            replacement_cursor=self._cursor,
        )

    def _find(self, search: Search) -> None:
        dear, now = self._dear_nodes(search), self._situation.now
        shortest, longest = _SEARCH_INTERVALS
        unneeded_time = self._situation.policy.down.scale_down_unneeded_time
        interval = unneeded_time / _SEARCHES_PER_UNNEEDED_TIME
        self._search_at = now + min(max(interval, shortest), longest)
        start = self._cursor if self._cursor < len(dear) else 0
        self._cursor = 0
        for position in range(start, len(dear)):
            if self._shop.tries >= _LIVE_TRIES:
                self._cursor = position
                return
            if offer := self._shop.best(dear[position : position + MOST_NODES]):
                nodes = tuple(one.name for one in offer.old)
                self._current = Replacement(nodes, offer.add, str(offer), now)
                return

    def _proceed(self, current: Replacement, old: list[str], search: Search) -> bool:
        """False if the replacement has come to nothing."""
        groups, mover = self._situation.fleet.groups, self._oversight.mover
        if any(groups[g].on_their_way or groups[g].starting for g in current.add if g in groups):
            self.kept |= dict.fromkeys(old, _awaiting(current))
            return True
        for name in old:
            found = self._screen.examine(self._nodes[name], even_if_busy=True)
            if isinstance(found, Keep):
                if found.reason in _PASSING:
                    self.kept[name] = found
            elif not self._floors.refuses([found]):
                before = mover.simulation.mark()
                for other in old:
                    mover.simulation.close(mover.simulation.row_of(other))
                moves = mover.attempt([name], give_up_early=True)
                if moves.stranded:
                    mover.simulation.rollback(before)
                else:
                    mover.commit(moves, under_way=True)
                    self.replaced[name] = current.message
                    search.accept(found)
        return bool(self.kept or self.replaced)

    def _spare_new_nodes(self, current: Replacement, bought_at: float) -> None:
        keep = Keep(NodeReason.SPARED, f"it was bought to replace {', '.join(current.nodes)}")
        groups = self._situation.fleet.groups
        for name in (n for group in current.add if group in groups for n in groups[group].nodes):
            is_new = self._nodes[name].created_at >= bought_at - _CLOCK_SKEW
            if is_new and name not in current.nodes and name not in self._oversight.retirements:
                self.kept[name] = keep

    def _deadline(self, current: Replacement, bought_at: float) -> float:
        drains = len(current.nodes) * drain_rules(self._situation, empty=False).timeout
        return bought_at + self._situation.policy.health.max_node_provision_time + drains

    def _dear_nodes(self, search: Search) -> list[Candidate]:
        """Those that waste the most money first."""
        nodes = self._examined(self._situation.snapshot.node_names(), search)
        return sorted(nodes, key=lambda one: (-one.price * (1 - one.utilization.share), one.name))

    def _examined(self, names: Iterable[str], search: Search) -> list[Candidate]:
        going = {*self._oversight.retirements, *(one.name for one in search.unneeded)}
        staying = (self._nodes[name] for name in names if name in self._nodes and name not in going)
        found = (self._screen.examine(node, even_if_busy=True) for node in staying)
        return [
            one
            for one in found
            if isinstance(one, Candidate) and one.cause is Cause.UNDERUSED and one.group.group.price
        ]


def _awaiting(replacement: Replacement) -> Keep:
    message = f"{replacement.message}; the new nodes must be Ready first"
    return Keep(NodeReason.AWAITING_REPLACEMENT, message)
