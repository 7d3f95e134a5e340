"""Runs a failed action again, if a plan for the present world still wants it.

After a failure, plans back off from the same action for a while. So the plan that judges a replay
is made as if that back-off were over, and every other check stands.
"""

from msgspec.structs import replace

from nodeherd.model.actions import (
    Action,
    CancelUnmet,
    Grow,
    Intent,
    RemoveUnregistered,
    describe,
)
from nodeherd.model.errors import Conflict, Refused
from nodeherd.model.history import PlanInput, failed_cycle, is_routine
from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.pod_verdicts import PodOutcome
from nodeherd.model.retirement import Cause, Retire
from nodeherd.operations.remedies import how_to_retry
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.ledger import subject_of
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decision import Decision, Look, plan_from
from nodeherd_planner.planner import Planner

_ATTEMPTS = 5


def replay_action(planner: Planner, intent: Intent, by: str) -> Action:
    """Returns the action that takes its place. Raises Refused, with the reason, for a stale one."""
    for _ in range(_ATTEMPTS):
        try:
            return _attempt(planner, intent, by)
        except Conflict:
            continue
        except EpochEnded as error:
            raise Refused("the watcher has not published the cluster yet") from error
    raise Refused("other plans kept coming first; try again")


def _attempt(planner: Planner, intent: Intent, by: str) -> Action:
    match intent:
        case Grow():
            return _grow(planner, intent.group, by)
        case Retire() if intent.cause is not Cause.CYCLED:
            return _alone(planner, Scope.DISRUPT, intent, by)
        case RemoveUnregistered():
            return _alone(planner, Scope.DISRUPT, intent, by)
        case CancelUnmet():
            return _alone(planner, Scope.GROW, intent, by)
        case PauseWork() | ResumeWork():
            raise Refused("the pauses may have changed since; give the command again")
    if update := failed_cycle(intent):
        raise Refused(f"it is a cycle. {how_to_retry(update.request)}")
    if is_routine(intent):
        raise Refused("it told of a moment that has passed; later plans write what is true then")
    raise Refused("it was one step of a longer course, which tries again or heals by itself")


def _grow(planner: Planner, group: str, by: str) -> Action:
    """The whole plan is committed, so that the planner remembers whom the new nodes are for."""
    look = planner.look(Scope.GROW)
    given = _without_back_off(look, group)
    made = plan_from(look.snapshot, given)
    if not any(_grows(intent, group) for intent in made.intents):
        raise Refused(_why_no_growth(made, group))
    actions = planner.commit(look, made, by)
    decision = Decision(look.reading, look.seen, look.snapshot, given, made, actions)
    planner.recorder.record_plan(decision, by)
    return next(action for action in actions if _grows(action.intent, group))


def _grows(intent: Intent, group: str) -> bool:
    return isinstance(intent, Grow) and intent.group == group


def _without_back_off(look: Look, group: str) -> PlanInput:
    given, memory = look.input, look.input.memory
    state = Fleet(look.snapshot, memory.grow, given.policy, given.now).groups.get(group)
    if state is None:
        raise Refused(f"{group} is no longer one of our groups")
    launches = state.launches
    if state.backoff:
        # Ended rather than dropped, or the same failure would start it anew.
        launches = replace(launches, backoff=replace(state.backoff, until=given.now))
    grow = replace(memory.grow, launches=memory.grow.launches | {group: launches})
    at_once = replace(given.policy.up, batch_idle_duration=0.0, batch_max_duration=0.0)
    return replace(
        given, memory=replace(memory, grow=grow), policy=replace(given.policy, up=at_once)
    )


def _why_no_growth(made: Plan, group: str) -> str:
    waiting = [pod for pod in made.pods if pod.outcome is not PodOutcome.EXISTING_NODE]
    if not waiting:
        return f"no pod needs a new node now, so {group} need not grow"
    if held_back := next((one.held_back for one in made.groups if one.group == group), ""):
        return f"{group} cannot grow now: {held_back}"
    pod = waiting[0]
    cause = pod.causes.get(group) or pod.message or f"it goes to {pod.group}"
    return f"no pending pod needs {group} now; as for {pod.pod}: {cause}"


def _alone(planner: Planner, scope: Scope, intent: Intent, by: str) -> Action:
    look = planner.look(scope)
    subject = subject_of(intent)
    if any(subject_of(action.intent) == subject for action in look.input.ledger.actions):
        raise Refused("it is under way again already")
    made = plan_from(look.snapshot, _without_failure(look.input, intent))
    again = [one for one in made.intents if subject_of(one) == subject]
    if not again:
        raise Refused(_why_not_wanted(made, intent))
    return planner.commit(look, Plan(look.reading.memory, (again[0],)), by)[0]


def _without_failure(given: PlanInput, intent: Intent) -> PlanInput:
    subject, disrupt = subject_of(intent), given.memory.disrupt
    ended = tuple(one for one in given.ledger.ended if subject_of(one.intent) != subject)
    if isinstance(intent, Retire):
        # It had been unneeded for long enough when it was first tried.
        disrupt = replace(disrupt, unneeded_since=disrupt.unneeded_since | {intent.node: 0.0})
    down = replace(given.policy.down, scale_down_delay_after_failure=0.0)
    return replace(
        given,
        ledger=replace(given.ledger, ended=ended),
        memory=replace(given.memory, disrupt=disrupt),
        policy=replace(given.policy, down=down),
    )


def _why_not_wanted(made: Plan, intent: Intent) -> str:
    if not isinstance(intent, Retire):
        return f"a plan made now would not {describe(intent)}"
    verdict = next((one for one in made.nodes if one.node == intent.node), None)
    if verdict is None:
        return f"{intent.node} is gone"
    return f"a plan made now would not remove {intent.node}: {verdict.message}"
