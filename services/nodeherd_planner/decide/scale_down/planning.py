"""Scale-down's part of a plan, from the screening of nodes to the intents."""

from collections.abc import Mapping

from msgspec.structs import replace

from nodeherd.model.actions import Intent
from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Cost, Plan
from nodeherd.model.retirement import Cause, Retire
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.disruption.retirements import drain_rules
from nodeherd_planner.decide.disruption.soft_taints import ask_once, soft_taint_request
from nodeherd_planner.decide.scale_down.candidates import Candidate, Screen, Steering
from nodeherd_planner.decide.scale_down.delays import last_changes
from nodeherd_planner.decide.scale_down.floors import Floors
from nodeherd_planner.decide.scale_down.pacing import Pacing
from nodeherd_planner.decide.scale_down.replacement import Replacer
from nodeherd_planner.decide.scale_down.search import Search
from nodeherd_planner.decide.scale_down.unregistered import remove_unregistered

# For work that was left over, and for changes that publish no event.
_SOON = 2.0

_REASONS = {
    Cause.EMPTY: NodeReason.EMPTY,
    Cause.UNDERUSED: NodeReason.UNDERUSED,
    Cause.UNREADY: NodeReason.UNREADY,
    Cause.REPLACED: NodeReason.REPLACED,
}


def scale_down(oversight: Oversight, steering: Steering) -> Plan:
    """The plan includes what the oversight has decided."""
    return _ScaleDown(oversight, steering).plan()


class _ScaleDown:
    def __init__(self, oversight: Oversight, steering: Steering) -> None:
        self._oversight = oversight
        self._situation = situation = oversight.situation
        self._nodes = situation.snapshot.records[Node]
        self._screen = Screen(oversight, steering)
        self._floors = Floors(situation, steering.lent)
        self._search = Search(oversight, self._floors)
        self._memory = replace(situation.memory.disrupt, last=last_changes(situation))
        self._replacer = Replacer(oversight, self._screen, self._floors, self._memory.last)
        self._verdicts = dict(oversight.verdicts)
        self._intents: list[Intent] = list(oversight.intents)
        self._wake_times = list(oversight.wake_times)

    def plan(self) -> Plan:
        preview = self._situation.preview
        if preview:
            self._preview()
        else:
            self._live()
        for name, keep in (self._search.kept | self._replacer.kept).items():
            self._keep(name, keep)
        self._intents += self._replacer.grows()
        memory = self._replacer.remember(replace(self._memory, no_room=self._search.no_room))
        return Plan(
            replace(self._situation.memory, disrupt=memory),
            tuple(self._intents),
            self._oversight.rulings,
            nodes=tuple(self._verdicts[name] for name in self._situation.snapshot.node_names()),
            cost=self._cost(),
            wake_at=None if preview else self._wake_at(),
        )

    def _preview(self) -> None:
        # Purchases come first, or we might remove the very node that one of them could have used.
        self._replacer.replace_all(self._search, only_purchases=True)
        self._search.run(self._candidates())
        self._replacer.replace_all(self._search)
        self._retire({})

    def _live(self) -> None:
        self._intents += remove_unregistered(self._oversight, self._floors)
        self._replacer.follow_up(self._search)
        self._search.run(self._candidates())
        self._retire(self._pace())
        self._soft_taint()
        self._replacer.look_ahead(self._search)
        self._memory = self._oversight.remember(self._memory)

    def _candidates(self) -> list[Candidate]:
        candidates = []
        settled = {*self._verdicts, *self._replacer.kept, *self._replacer.replaced}
        for name in self._situation.snapshot.node_names():
            if name not in settled:
                found = self._screen.examine(self._nodes[name])
                if isinstance(found, Keep):
                    self._keep(name, found)
                else:
                    candidates.append(found)
        return sorted(candidates, key=self._screen.order)

    def _keep(self, name: str, keep: Keep) -> None:
        group = self._situation.fleet.group_of(name)
        self._verdicts[name] = keep.verdict(name, group.name if group else "")

    def _pace(self) -> dict[str, Keep]:
        pacing = Pacing(
            self._oversight, self._memory.last, self._search.unneeded, self._replacer.replaced
        )
        self._memory = replace(self._memory, unneeded_since=pacing.unneeded_since)
        return pacing.held_back()

    def _retire(self, held_back: Mapping[str, Keep]) -> None:
        for candidate in self._search.unneeded:
            name, node, group = candidate.name, candidate.node, candidate.group.name
            replacement = self._replacer.replaced.get(name)
            cause = Cause.REPLACED if replacement else candidate.cause
            message = replacement or _why_unneeded(candidate)
            moves = self._oversight.mover.destinations_from(name)
            if keep := held_back.get(name):
                keep = replace(keep, message=f"{message}, but {keep.message}")
                self._verdicts[name] = keep.verdict(name, group, moves)
                continue
            rules = drain_rules(self._situation, empty=not candidate.pods)
            self._intents.append(
                Retire(name, node.uid, node.provider_id, group, cause, message, rules)
            )
            self._verdicts[name] = NodeVerdict(
                name, NodeOutcome.REMOVE, _REASONS[cause], message, group, moves=moves
            )

    def _soft_taint(self) -> None:
        situation, oversight = self._situation, self._oversight
        # With scaling off, or without the Lease, the same taint is another autoscaler's.
        if oversight.doubt or situation.fleet.yielding or not situation.policy.up.scaling:
            return
        leaving = {v.node for v in self._verdicts.values() if v.outcome is NodeOutcome.REMOVE}
        request = soft_taint_request(
            situation,
            CANDIDATE_TAINT,
            [one.name for one in self._search.unneeded if one.name not in leaving],
            (n for g in situation.fleet.groups.values() for n in g.nodes if n not in leaving),
            situation.policy.down.max_bulk_soft_taint_count,
        )
        asked = None
        if request:
            intents, asked = ask_once(situation, request, self._memory.soft_taints_asked)
            self._intents[:0] = intents
            self._wake_times.append(situation.now + _SOON)
        self._memory = replace(self._memory, soft_taints_asked=asked)

    def _cost(self) -> Cost:
        """Of what this plan starts."""
        prices = [
            candidate.group.price
            for candidate in self._search.unneeded
            if self._verdicts[candidate.name].outcome is NodeOutcome.REMOVE
        ]
        bought = self._replacer.cost()
        return replace(
            bought,
            saved_per_hour=round(sum(price.per_hour for price in prices), 6),
            estimated=bought.estimated or any(price.estimated for price in prices),
        )

    def _wake_at(self) -> float:
        situation, now = self._situation, self._situation.now
        recheck = situation.policy.down.unremovable_node_recheck_timeout
        times = [*self._wake_times, *self._replacer.wake_times(), now + max(recheck, _SOON)]
        times += [verdict.until for verdict in self._verdicts.values() if verdict.until]
        times += [found.at + recheck for found in self._search.no_room.values()]
        times += [at for group in situation.fleet.groups.values() for at in group.deadlines()]
        unexamined = any(k.reason is NodeReason.NOT_EXAMINED for k in self._search.kept.values())
        if unexamined or self._oversight.doubt:
            times.append(now + _SOON)
        return min(at for at in times if at > now)


def _why_unneeded(candidate: Candidate) -> str:
    if not candidate.pods:
        return "it is unready and empty" if candidate.unready else "it is empty"
    fit = f"{candidate.utilization} and fit on other nodes"
    if not candidate.utilization.occupied:
        fit = "its pods are all expendable"
    return f"it is unready; {fit}" if candidate.unready else fit
