"""Answers one person: checks who they are, calls the operation, and words the result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import structlog
from msgspec.structs import asdict

from nodeherd.model.cycling import NewRequest
from nodeherd.model.cycling_actions import CancelRequest, CreateRequest
from nodeherd.model.durations import format_duration
from nodeherd.model.errors import BadInput, Refused, Unavailable
from nodeherd.model.pause_changes import ResumeWork
from nodeherd.operations.cycle import (
    CycleOptions,
    draft_requests,
    draft_retry,
    find_request,
    require_cancellable,
)
from nodeherd.operations.history import history
from nodeherd.operations.installation import Installation
from nodeherd.operations.pauses import have_written, pausing
from nodeherd.operations.replay import failures, replay
from nodeherd.operations.status import status
from nodeherd.operations.sweep import sweep
from nodeherd.operations.why import why
from nodeherd_chatops import commands, render
from nodeherd_chatops.commands import Order, Proposal, Question
from nodeherd_chatops.memory import CONFIRM_WITHIN, Memory
from nodeherd_chatops.messages import Message
from nodeherd_chatops.parser import USAGE, parse
from nodeherd_chatops.settings import SlackSettings

log = structlog.get_logger()

# A person must see all that they confirm, and this many fit in one message.
MOST_CONFIRMED = 10


@dataclass(frozen=True)
class User:
    id: str
    name: str

    def __str__(self) -> str:
        """A name can be changed at will, so the record holds the id too."""
        return f"{self.name} (Slack {self.id})"


class Desk:
    """Its methods raise BadInput, Refused and Unavailable, with a sentence for the user."""

    def __init__(self, installation: Installation, memory: Memory, settings: SlackSettings) -> None:
        self._nodeherd = installation
        self._memory = memory
        self._settings = settings

    def command(self, user: User, text: str) -> Message:
        command = parse(text)
        if isinstance(command, Question):
            return self._answer(command)
        self._require_allowed(user)
        log.info("asked in chat", by=str(user), command=repr(command))
        return self._obey(user, command)

    def confirm(self, user: User, proposal_id: str) -> Message:
        self._require_allowed(user)
        proposal, by = self._take(user, proposal_id), str(user)
        log.info("confirmed in chat", by=by)
        lines = []
        for entry_id in proposal.replays:
            lines.append(_attempt(entry_id, partial(replay, self._nodeherd, entry_id, by=by)))
        for request in proposal.cycles:
            create = partial(self._nodeherd.have_done, CreateRequest(request), by=by)
            lines.append(_attempt(request.name, create))
        return Message(f"confirmed by {user}", lines, public=True)

    def decline(self, user: User, proposal_id: str) -> Message:
        self._take(user, proposal_id)
        return Message("cancelled, and nothing was done")

    def _answer(self, question: Question) -> Message:
        nodeherd = self._nodeherd
        match question:
            case commands.Help():
                return Message(f"{self._settings.slack_command} takes these commands", USAGE)
            case commands.ShowStatus():
                return render.status_message(status(nodeherd))
            case commands.ShowWhy(subject):
                return render.why_message(why(nodeherd, subject), nodeherd.clock())
            case commands.ShowHistory():
                items = history(nodeherd, **asdict(question))
                return render.history_message(items, nodeherd.clock())

    def _obey(self, user: User, order: Order) -> Message:
        nodeherd, by = self._nodeherd, str(user)
        result: Iterable[str]
        match order:
            case commands.ReplayFailed(since):
                return self._propose_replays(user, since)
            case commands.Cycle(names, nodes, concurrency):
                options = CycleOptions(
                    names, nodes=nodes, concurrency=concurrency, reason=f"asked by {by}"
                )
                drafts = draft_requests(nodeherd.records(), options)
                skipped = [f"skipped {name}: {cause}" for name, cause in drafts.skipped.items()]
                return self._propose_cycles(user, drafts.requests, skipped)
            case commands.RetryCycle(name):
                failed = find_request(nodeherd.records(), name)
                return self._propose_cycles(user, [draft_retry(failed)], [])
            case commands.CancelCycle(name):
                request = find_request(nodeherd.records(), name)
                require_cancellable(request)
                result = [nodeherd.have_done(CancelRequest(request.key, by), by=by)]
            case commands.ReplayOne(entry_id):
                result = render.replay_lines(replay(nodeherd, entry_id, by=by))
            case commands.Sweep():
                result = [sweep(nodeherd, by=by)]
            case commands.Pause(activity, group, reason, lasting):
                now = nodeherd.clock()
                pause = pausing(activity, group, by=by, now=now, reason=reason, lasting=lasting)
                expiry = f" for {format_duration(lasting)}" if lasting else ""
                result = [
                    have_written(nodeherd, pause, by=by) + expiry + (reason and f": {reason}")
                ]
            case commands.Resume(activity, group):
                result = [have_written(nodeherd, ResumeWork(activity, group), by=by)]
        title, *details = result
        return Message(title, [*details, f"asked by {user}"], public=True)

    def _propose_replays(self, user: User, since: float) -> Message:
        failed, period = failures(self._nodeherd, since), format_duration(since)
        if not failed:
            return Message(f"nothing that failed in the last {period} is left to replay")
        # The newest, since old failures that are refused as stale would hide them for good.
        taken, now = failed[-MOST_CONFIRMED:], self._nodeherd.clock()
        proposal = Proposal(user.id, replays=tuple(item.id for item in taken))
        return Message(
            f"replay {len(taken)} of the {len(failed)} failures of the last {period}?",
            [line for item in taken for line in render.history_lines(item, now)],
            proposal_id=self._memory.propose(proposal),
        )

    def _propose_cycles(
        self, user: User, requests: Sequence[NewRequest], notes: Sequence[str]
    ) -> Message:
        if not requests:
            return Message("there is nothing to cycle", notes)
        if len(requests) > MOST_CONFIRMED:
            raise BadInput(f"chat cycles at most {MOST_CONFIRMED} NodeGroups at once")
        return Message(
            "replace these nodes?",
            [*map(render.draft_line, requests), *notes],
            proposal_id=self._memory.propose(Proposal(user.id, cycles=tuple(requests))),
        )

    def _take(self, user: User, proposal_id: str) -> Proposal:
        if proposal := self._memory.take_proposal(user.id, proposal_id):
            return proposal
        within = format_duration(CONFIRM_WITHIN)
        raise Refused(f"that question was answered already, is not yours, or is over {within} old")

    def _require_allowed(self, user: User) -> None:
        allowed = self._settings.slack_allowed_user
        if user.id not in allowed:
            log.warning("refused a user in chat", by=str(user))
            cause = f"{user.id} is not in" if allowed else "nobody is in"
            raise Refused(f"refused: {cause} --slack-allowed-user, so chat may only read")


def _attempt(subject: str, act: Callable[[], object]) -> str:
    """One failure must hide neither what was done before it, nor what comes after."""
    try:
        return str(act())
    except (BadInput, Refused, Unavailable) as error:
        return f"{subject}: {error}"
