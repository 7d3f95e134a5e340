"""Buys cheaper nodes to retire dearer ones.

An offer is found, must stand for the unneeded time, and is then proposed. Live, one runs at a time.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace as replace_fields
from itertools import takewhile

from msgspec.structs import replace

from nodeherd.model.cycling import Replacement, Stage
from nodeherd.model.disrupt_memory import (
    DisruptMemory,
    FruitlessSearch,
    PlannedMoves,
    StandingOffer,
)
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.candidates import Eligible, Screen
from nodeherd_planner.decide.disruption.context import (
    Context,
    Disruption,
    Failure,
    Method,
    Output,
    ReplacePolicy,
)
from nodeherd_planner.decide.disruption.drains import drain_rules
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.machine import new_replacement
from nodeherd_planner.decide.disruption.marks import awaited_marks
from nodeherd_planner.decide.disruption.methods.unneeded import removal
from nodeherd_planner.decide.disruption.offers import Appraiser, Offer
from nodeherd_planner.decide.disruption.planned_moves import follow_moves, plan_moves
from nodeherd_planner.decide.disruption.pods import reschedulable_pods
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.disruption.search import Search
from nodeherd_planner.decide.disruption.stops import cooling_down, look_again_after
from nodeherd_planner.decide.situation import Situation

# A cluster that has not changed is searched once in an unneeded time, and no more often than this.
_SEARCH_INTERVAL_AT_REST = 60.0
# After a replacement that was bought in vain: an hour by default.
_BACKOFF_IN_UNNEEDED_TIMES = 6
_SHORTEST_BACKOFF = 20.0
# An offer that has had to wait this long, as for scale-ups to end, is sought anew.
_LIFE_IN_UNNEEDED_TIMES = 3
_SHORTEST_LIFE = 600.0
# An offer that was found while the load was still falling gives way to one of twice its gain.
_OUTBID = 2
_WORTH_WAITING_FOR = (NodeReason.NOT_ENOUGH_PDB, NodeReason.STALE_VIEW, NodeReason.RECEIVES_PODS)


def propose(context: Context) -> Output:
    situation, now = context.situation, context.situation.now
    own = [one for one in context.disruptions.values() if one.cause is Cause.REPLACED]
    context = replace_fields(context, memory=follow_moves(context, own))
    memory = context.memory
    if not situation.policy.down.replace_with_cheaper or own:
        return _stand_by(context, failed=any(one.progress.failure for one in own))
    moving = memory.moves or any(reschedulable_pods(situation, name) for name in context.drains)
    # Pending pods would take the room of a replacement that is Ready before their own nodes are.
    moving = moving or any(group.growing for group in situation.fleet.groups.values())
    calm = situation.preview or not (context.blocked or moving or awaited_marks(situation))
    if memory.offer is None and not (calm and now >= memory.next_replacement_search_at):
        return Output(wake_times=[memory.next_replacement_search_at], memory=memory)
    if memory.offer and memory.offer.bought_at is not None:
        # After an upgrade, the last release's watcher holds the Lease for a while.
        ours = not (context.blocked or awaited_marks(situation) or situation.fleet.not_leader)
        return _take_over(context, memory.offer, memory.offer.bought_at) if ours else Output()
    search = Search(context)
    if situation.preview:
        # Scale-down tells of the rest in its own words. Live, their pods need steering too.
        offers = takewhile(lambda offer: not offer.happens_anyway, search.offers())
        proposals = [_take(context, search, offer)[0] for offer in offers]
        stopped = Keep(NodeReason.NOT_EXAMINED, "the search for cheaper nodes stopped before it")
        return Output(proposals, dict.fromkeys(search.unexamined, stopped))
    memory = memory if memory.offer else _look_for_offer(context, search)
    return _follow(context, search, memory, calm)


def _look_for_offer(context: Context, search: Search) -> DisruptMemory:
    situation, memory, now = context.situation, context.memory, context.situation.now
    layout, last = situation.snapshot.layout(), memory.fruitless_search
    memory = replace(memory, next_replacement_search_at=now + look_again_after(situation))
    at_rest = max(situation.policy.down.scale_down_unneeded_time, _SEARCH_INTERVAL_AT_REST)
    if last and last.layout == layout and now < last.at + at_rest:
        return memory
    found = next(search.offers(), None)
    return replace(
        memory,
        offer=found and _standing(found, situation),
        replacement_cursor=0 if found else search.cursor,
        fruitless_search=None if found or search.cursor else FruitlessSearch(layout, now),
    )


def _follow(context: Context, search: Search, memory: DisruptMemory, calm: bool) -> Output:
    """Proposes the offer in `memory` once it has stood for long enough.

    The wait starts again if it now counts on another group, or a far better offer has come up.
    """
    standing, now = memory.offer, context.situation.now
    over = Output(
        wake_times=[memory.next_replacement_search_at], memory=replace(memory, offer=None)
    )
    if standing is None or not (old := search.appraiser.examine(standing.nodes)):
        return over
    standing = replace(standing, nodes=tuple(one.name for one in old))
    if calm and now >= _due_at(context, old, standing.found_at):
        if (offer := search.requote(old)) is None:
            return over
        changed = context.situation.snapshot.layout() != standing.layout
        if changed and (best := next(search.offers(), None)) and best.gain > _OUTBID * offer.gain:
            standing = _standing(best, context.situation)
        elif not offer.groups.issubset(standing.add):
            standing = _standing(offer, context.situation, standing.add)
        if now >= _due_at(context, old, standing.found_at):
            proposal, moves = _take(context, search, offer)
            return Output([proposal], memory=replace(memory, offer=None, moves=moves))
    elif now >= standing.found_at + max(_LIFE_IN_UNNEEDED_TIMES * old[0].wait, _SHORTEST_LIFE):
        return over
    message, due = f"{standing.message}, if that stays so", _due_at(context, old, standing.found_at)
    keep = Keep(NodeReason.NOT_UNNEEDED_LONG_ENOUGH, message, until=due)
    return Output(kept=dict.fromkeys(standing.nodes, keep), memory=replace(memory, offer=standing))


def _standing(
    offer: Offer, situation: Situation, earlier_groups: Iterable[str] = ()
) -> StandingOffer:
    add = dict.fromkeys(sorted(offer.groups.union(earlier_groups)), 0) | offer.purchase.add
    nodes, layout = tuple(one.name for one in offer.old), situation.snapshot.layout()
    return StandingOffer(nodes, add, str(offer), situation.now, layout=layout)


def _take(context: Context, search: Search, offer: Offer) -> tuple[Proposal, PlannedMoves]:
    situation, offer = context.situation, search.appraiser.take(offer)
    launches = _launches(situation, offer.old, offer.purchase.add)
    why = Cause.REPLACED, NodeReason.REPLACED, str(offer)
    proposal = Proposal(*why, offer.old, launches, lower_bound=offer.purchase.lower_bound)
    if offer.happens_anyway and proposal.drains_at_once:
        proposal = removal(offer.old[0])
    search.appraiser.spend(proposal)
    return proposal, plan_moves(context, offer)


def _stand_by(context: Context, *, failed: bool) -> Output:
    search_at = context.memory.next_replacement_search_at
    if failed:
        unneeded_time = context.situation.policy.down.scale_down_unneeded_time
        backoff = max(_BACKOFF_IN_UNNEEDED_TIMES * unneeded_time, _SHORTEST_BACKOFF)
        search_at = context.situation.now + backoff
    return Output(memory=replace(context.memory, offer=None, next_replacement_search_at=search_at))


def _take_over(context: Context, offer: StandingOffer, bought_at: float) -> Output:
    """For a purchase of release 0.1.0, which noted it only in its memory."""
    memory = replace(context.memory, offer=None)
    if len(old := Appraiser(context).examine(offer.nodes)) < len(offer.nodes):
        return Output(memory=memory)
    # A Node's creation time is cut to the second.
    bought = {"stage": Stage.BOUGHT, "newer_than": bought_at - 1}
    launches = [replace(one, **bought) for one in _launches(context.situation, old, offer.add)]
    proposal = Proposal(Cause.REPLACED, NodeReason.REPLACED, offer.message, old, launches)
    return Output([proposal], memory=memory)


def _launches(
    situation: Situation, old: Sequence[Eligible], add: dict[str, int]
) -> list[Replacement]:
    groups = sorted(Counter(add).elements())
    return [new_replacement(situation, old[0], *one) for one in enumerate(groups)]


def _due_at(context: Context, old: Sequence[Eligible], found_at: float) -> float:
    delays = (cooling_down(context.situation, context.memory.last, one.group.name) for one in old)
    due = context.situation.deadline(found_at, max(one.wait for one in old))
    return max([due, *(keep.until for keep in delays if keep and keep.until)])


def _propose_drain(context: Context, disruption: Disruption, node: Node) -> Proposal | Keep:
    situation, groups = context.situation, context.situation.fleet.groups
    ready_by, drain = disruption.since + _timeout(situation)[1], drain_rules(situation, empty=False)
    # Each removal earns it the time for one more drain.
    progress_at = max([ready_by, *context.memory.last.removed_at.values()])
    latest = ready_by + len(disruption.nodes) * drain.timeout
    overdue = situation.now >= min(progress_at + drain.timeout, latest)
    if overdue or not situation.policy.down.replace_with_cheaper:
        raise Failure("it has run out of time, or --replace-with-cheaper is off")
    if any(groups[one.group].growing for one in disruption.replacements):
        return _spare(disruption)[0]
    found = Screen(context, but_for=disruption.id).examine(node, even_if_busy=True)
    if isinstance(found, Keep) and found.reason in _WORTH_WAITING_FOR:
        return found
    if keep := found if isinstance(found, Keep) else context.budgets.minimums.refuses([found]):
        raise Failure(keep.message)
    others = [old.name for old in disruption.nodes if context.node_of(old)]
    if stranded := context.mover.vacate([node.key], closed=others, under_way=True):
        raise Failure(stranded[1])
    assert isinstance(found, Eligible)
    if not (disruption.replacements or found.utilization.is_busy):
        return replace_fields(removal(found), part_of=disruption.id)
    why = Cause.REPLACED, NodeReason.REPLACED, disruption.message
    return Proposal(*why, [found], part_of=disruption.id)


def _timeout(situation: Situation) -> tuple[str, float]:
    return "--max-node-provision-time", situation.policy.health.max_node_provision_time


def _spare(disruption: Disruption) -> tuple[Keep, Keep]:
    waiting = f"{disruption.message}; the new nodes must be Ready first"
    bought = f"it was bought to replace {', '.join(old.name for old in disruption.nodes)}"
    return Keep(NodeReason.AWAITING_REPLACEMENT, waiting), Keep(NodeReason.SPARED, bought)


METHOD = Method(
    propose, (Cause.REPLACED,), replace=ReplacePolicy(False, _timeout, _propose_drain, _spare)
)
