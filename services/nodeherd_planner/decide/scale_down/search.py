"""Finds the nodes that can all go together."""

from collections.abc import Sequence

from nodeherd.model.disrupt_memory import NoRoom
from nodeherd.model.node_verdicts import NodeReason
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.scale_down.candidates import Candidate
from nodeherd_planner.decide.scale_down.floors import Floors

# In searches for room. A live plan goes on where the last left off; a preview has no next.
LIVE_WORK = 1_000
PREVIEW_WORK = 1_000_000


def budget_refusal(oversight: Oversight, candidates: Sequence[Candidate]) -> Keep | None:
    """Why these cannot begin to leave now, beside all that are leaving."""
    pods = [pod for candidate in candidates for pod in candidate.pods]
    return (
        oversight.pod_budgets.exhausted(pods)
        or oversight.pod_budgets.contested(pods)
        or oversight.node_budget.refuses([candidate.group.name for candidate in candidates])
    )


def spend_budgets(oversight: Oversight, candidate: Candidate) -> None:
    oversight.pod_budgets.claim(candidate.pods)
    oversight.node_budget.take(candidate.group.name)


class Search:
    """A preview spends budgets as it goes. Live, an unneeded node waits in line for them."""

    def __init__(self, oversight: Oversight, floors: Floors) -> None:
        self._oversight, self._floors = oversight, floors
        self._situation, self._mover = oversight.situation, oversight.mover
        work = PREVIEW_WORK if self._situation.preview else LIVE_WORK
        self._last_search = self._mover.searches + work
        self._known = {} if self._situation.preview else self._situation.memory.disrupt.no_room
        self._recheck_after = self._situation.policy.down.unremovable_node_recheck_timeout
        self.unneeded: list[Candidate] = []
        self.kept: dict[str, Keep] = {}
        self.no_room: dict[str, NoRoom] = {}

    def run(self, candidates: Sequence[Candidate]) -> None:
        """Nodes that lately had no room are tried last, so that others get their turn."""
        ordered = sorted(candidates, key=self._lately_had_no_room)
        self._mover.avoid([one.name for one in ordered if not self._floors.refuses([one])])
        for candidate in ordered:
            if keep := self._refusal(candidate) or self._vacate(candidate):
                self.kept[candidate.name] = keep
                if self._mover.is_usable(candidate.name):
                    self._mover.welcome([candidate.name])
            else:
                self.accept(candidate)

    def accept(self, candidate: Candidate) -> None:
        self.unneeded.append(candidate)
        self.kept.pop(candidate.name, None)
        self._floors.take(candidate)
        if self._situation.preview:
            spend_budgets(self._oversight, candidate)

    def _refusal(self, candidate: Candidate) -> Keep | None:
        if self._situation.preview and (keep := budget_refusal(self._oversight, [candidate])):
            return keep
        return self._floors.refuses([candidate])

    def _vacate(self, candidate: Candidate) -> Keep | None:
        mover, name = self._mover, candidate.name
        guests = mover.guests.get(name)
        if mover.searches >= self._last_search and (candidate.pods or guests):
            return self._unexamined(name)
        before = mover.simulation.mark()
        moves = mover.attempt([name], give_up_early=True)
        if not moves.stranded:
            mover.commit(moves)
            return None
        pod = moves.stranded[0]
        cause = mover.why_stranded(pod)
        mover.simulation.rollback(before)
        if guests:
            message = f"it is to receive pod {guests[0].key} from {guests[0].node}, and {cause}"
            return Keep(NodeReason.RECEIVES_PODS, message, f"pod {guests[0].key}")
        at = self._known[name].at if self._lately_had_no_room(candidate) else self._situation.now
        return self._without_room(name, NoRoom(at, pod.key, cause))

    def _unexamined(self, name: str) -> Keep:
        if name in self._known:
            return self._without_room(name, self._known[name])
        return Keep(NodeReason.NOT_EXAMINED, "this plan had done its share of work on other nodes")

    def _without_room(self, name: str, found: NoRoom) -> Keep:
        self.no_room[name] = found
        return Keep(NodeReason.NO_PLACE_TO_MOVE_PODS, found.message, f"pod {found.pod}")

    def _lately_had_no_room(self, candidate: Candidate) -> bool:
        known = self._known.get(candidate.name)
        return known is not None and self._situation.now < known.at + self._recheck_after
