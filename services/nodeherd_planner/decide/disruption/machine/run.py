"""One disruption during one stage of a plan: what it says, and what is to change."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import msgspec

from nodeherd.model.actions import Action, Grow, Intent, RemoveUnregistered
from nodeherd.model.cycling import HOME_GROUP, OldNode, Replacement
from nodeherd.model.cycling_actions import Attach, Detach
from nodeherd.model.groups import CloudPoll
from nodeherd.model.nodes import Node
from nodeherd.model.words import some
from nodeherd_planner.decide.disruption.context import Context, Disruption, Failure, Output
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.disruption.stops import ended_at, handover, paused
from nodeherd_planner.decide.fleet import GroupState
from nodeherd_planner.decide.fleet.census import take_census

_GroupWrite = Attach | Detach | Grow | RemoveUnregistered
_NAMES_SHOWN = 5
# After an undo, the mirror may go on showing its cause, or its taint, for a moment.
AFTER_UNDO = 2.0


def run_each(context: Context, step: Callable[["Run"], None]) -> Output:
    """A step that raises Failure begins its disruption's rollback."""
    runs: list[Run] = []
    intents: list[Intent] = []
    for disruption in context.disruptions.values():
        if disruption.active:
            run = Run(replace(context, intents=[*context.intents, *intents]), disruption)
            try:
                step(run)
            except Failure as why:
                run.fail(str(why))
            runs.append(run)
            intents += run.intents
    return Output(
        [proposal for run in runs for proposal in run.proposals],
        {name: keep for run in runs for name, keep in run.kept.items()},
        [run.result() for run in runs],
        intents,
        [at for run in runs for at in run.wake_times],
    )


class Run:
    """A private working copy. Only what is stored may be acted on; a change waits to be stored."""

    def __init__(self, context: Context, disruption: Disruption) -> None:
        self.context, self.situation = context, context.situation
        self.now, self.policy = context.situation.now, disruption.policy
        self.census = take_census(self.situation.snapshot, self.situation.policy.health)
        self.disruption, self.progress = disruption, disruption.progress
        self.waits_for, self.undoing = disruption.waits_for, disruption.undoing
        self.discard = list(disruption.discard)
        self.proposals: list[Proposal] = []
        self.kept: dict[str, Keep] = {}
        self.intents: list[Intent] = []
        self.wake_times: list[float] = []

    def result(self) -> Disruption:
        return replace(
            self.disruption,
            progress=self.progress,
            waits_for=self.waits_for,
            undoing=self.undoing,
            discard=tuple(self.discard),
        )

    @property
    def replacements(self) -> tuple[Replacement, ...]:
        return self.progress.replacements

    def change(self, one: Replacement, to: Replacement | None) -> None:
        """None drops the replacement."""
        same = (one.old, one.number)
        kept = (to if (each.old, each.number) == same else each for each in self.replacements)
        self.progress = msgspec.structs.replace(
            self.progress, replacements=tuple(filter(None, kept))
        )

    def fail(self, why: str) -> None:
        self.progress = msgspec.structs.replace(self.progress, failure=(why,), failed_at=self.now)
        self.proposals, self.kept, self.waits_for = [], {}, ""
        self.undoing = self.policy.one_for_one and bool(self.replacements or self.marked_members())

    @cached_property
    def pause(self) -> str:
        """A handover pauses everything too, but must not stop the rollback that it waits for."""
        if handover(self.situation):
            return ""
        request, activity = self.disruption.request, self.disruption.cause.activity
        groups = (
            request.spec.groups if request else [n.node_group_name for n in self.disruption.nodes]
        )
        keep = next(filter(None, (paused(self.situation, activity, one) for one in groups)), None)
        self.wake_times += [keep.until] if keep and keep.until else []
        return keep.message if keep else ""

    @property
    def blocked(self) -> str:
        """Why nothing may be launched or drained in this plan."""
        keep = self.context.blocked
        return self.pause or self.situation.fleet.not_leader or (keep.message if keep else "")

    def node_with(self, provider_id: str) -> Node | None:
        name = self.census.node_by_provider_id.get(provider_id) if provider_id else None
        return self.situation.snapshot.records[Node][name] if name else None

    def group(self, name: str) -> GroupState:
        if state := self.situation.fleet.groups.get(name):
            return state
        request = self.disruption.request
        is_named = request and name == request.spec.node_group_name
        field = "spec.nodeGroupName: " if is_named else "spec.nodeGroupsList: " if request else ""
        raise Failure(f"{field}{name!r} is not a group that nodeherd manages")

    def counts(self, group: str, provider_id: str) -> bool:
        """Whether the group's size includes that instance."""
        written = self.situation.snapshot.ledger.targets.get(group)
        removed = written is not None and provider_id in written.removed
        return provider_id in self.census.members[group].instances and not removed

    def under_way(self) -> list[Intent]:
        return [*self.context.under_way(), *self.intents]

    def action(self, is_it: Callable[[Intent], bool]) -> Action | None:
        """The one that is open, or else the last to have ended."""
        ledger = self.situation.snapshot.ledger
        ended = sorted((one for one in ledger.ended if is_it(one.intent)), key=ended_at)
        is_open = (one for one in ledger.actions if is_it(one.intent))
        return next(is_open, ended[-1] if ended else None)

    def action_for(self, intent: Intent) -> Action | None:
        return self.action(lambda other: other == intent)

    def polled_after(self, action: Action | None) -> bool:
        """Whether the groups in the mirror, and every later poll, show what came of that action.

        With no action, there may have been one in a ledger that was lost.
        """
        if action and action.outcome is None:
            return False
        snapshot = self.situation.snapshot
        written_at = ended_at(action) if action else snapshot.ledger.epoch_started_at
        poll = snapshot.records[CloudPoll].get("cloud")
        group = action.intent.group if action and isinstance(action.intent, _GroupWrite) else ""
        lag = self.situation.policy.health.cloud_read_lag
        return poll is not None and poll.read_at(group) >= written_at + lag

    def was_detached(self, old: OldNode) -> bool:
        """Whether a request has begun to detach it. A person who does leaves no such mark."""
        node = self.context.node_of(old)
        return node is not None and HOME_GROUP in node.annotations

    def marked_members(self) -> list[OldNode]:
        """Marked as detached, and in their groups: the ledger was lost between the two writes."""
        return [
            old
            for old in self.disruption.nodes
            if self.was_detached(old) and old.node_group_name in self.situation.fleet.groups
            if self.counts(old.node_group_name, old.provider_id)
        ]


def listing(names: Iterable[str]) -> str:
    return some(sorted(names), _NAMES_SHOWN)
