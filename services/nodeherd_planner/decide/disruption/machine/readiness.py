"""Waits until each replacement that was bought is a Ready and healthy Node."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from nodeherd.model.actions import Outcome
from nodeherd.model.cycling import Replacement, Stage
from nodeherd.model.cycling_actions import CheckHealth
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import ZONE
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.disruption.context import Failure
from nodeherd_planner.decide.disruption.machine.run import AFTER_UNDO, Run, listing
from nodeherd_planner.decide.disruption.stops import ended_at
from nodeherd_planner.decide.fleet import NodeState

_FRESH_REMEMBERED = 500


def await_ready(run: Run) -> None:
    """A failed launch ends nothing, since the cloud tries again until the time-out."""
    by_group, batch = defaultdict(list), [r for r in run.replacements if r.stage is Stage.BOUGHT]
    for one in batch:
        by_group[one.group].append(one)
    pairs: list[tuple[Replacement, Node]] = []
    idle: list[Node] = []
    awaited = "replacements to launch"
    for name, wanted in by_group.items():
        state, arrived = run.group(name), newcomers(run, min(wanted, key=lambda r: r.newer_than))
        error = state.launches.backoff and state.launches.backoff.message
        if len(arrived) + state.missing < len(wanted):
            cause = error or "the group no longer asks for one"
            raise Failure(f"no replacement could be launched in {name}: {cause}")
        if error and len(arrived) + state.on_their_way < len(wanted):
            awaited = f"replacements, of which none could be launched yet in {name}: {error}"
        pairs += _matched(run, wanted, [node for node in arrived if is_serving(run, node)])
        idle += [node for node in arrived if not is_serving(run, node)]
    if len(pairs) == len(batch):
        if are_healthy(run, [node for _, node in pairs], patient=True):
            _pair(run, pairs)
            return
        awaited = f"{listing(node.key for _, node in pairs)} to pass the health checks"
    elif cordoned := [node.key for node in idle if node.cordoned]:
        awaited = f"{listing(cordoned)} to be uncordoned"
    elif idle:
        awaited = f"{listing(node.key for node in idle)} to be Ready"
    flag, limit = run.policy.timeout(run.situation)
    if run.now >= (deadline := min(one.since for one in batch) + limit):
        raise Failure(f"waited {format_duration(limit)} ({flag}) for {awaited}")
    run.wake_times.append(deadline)
    run.waits_for = f"waiting for {awaited}"


def _matched(
    run: Run, wanted: list[Replacement], ready: list[Node]
) -> list[tuple[Replacement, Node]]:
    """An old node gets a new one of its own zone, if there is one."""
    pairs, others = [], []
    for one in wanted:
        old = run.context.node_of(one.old)
        zone = old.labels.get(ZONE) if old else None
        if node := next((node for node in ready if node.labels.get(ZONE) == zone), None):
            pairs.append((one, node))
            ready.remove(node)
        else:
            others.append(one)
    return [*pairs, *zip(others, ready, strict=False)]


def _pair(run: Run, pairs: list[tuple[Replacement, Node]]) -> None:
    for one, node in pairs:
        run.change(
            one, replace(one, stage=Stage.READY, since=run.now, provider_id=node.provider_id)
        )
    fresh = (*run.progress.fresh, *(node.provider_id for _, node in pairs))
    run.progress = replace(run.progress, fresh=fresh[-_FRESH_REMEMBERED:])


def unpair(run: Run, one: Replacement) -> None:
    """It waits for a Node again, which may be the same one."""
    run.change(one, replace(one, stage=Stage.BOUGHT, since=run.now, provider_id=""))
    fresh = tuple(other for other in run.progress.fresh if other != one.provider_id)
    run.progress = replace(run.progress, fresh=fresh)


def newcomers(run: Run, one: Replacement) -> list[Node]:
    """The Nodes that could be this replacement and are no other, oldest first."""
    nodes, fleet = run.situation.snapshot.records[Node], run.situation.fleet
    taken = {other.provider_id for other in run.replacements}
    taken.update(old.provider_id for old in run.disruption.nodes)
    # Any member stands in for a node that was detached before, even one that has replaced another.
    if one.newer_than or not one.detach:
        taken.update(run.progress.fresh)
    return [
        node
        for name in reversed(run.census.members[one.group].newest)
        if (node := nodes[name]).created_at > one.newer_than
        and node.provider_id not in taken
        and fleet.state_of(name) is not NodeState.LEAVING
    ]


def new_nodes(run: Run) -> list[str]:
    """Every Node that is a replacement of this disruption, or may yet be one."""
    known = (*run.progress.fresh, *(one.provider_id for one in run.replacements))
    nodes = list(filter(None, map(run.node_with, known)))
    unpaired = {one.group: one for one in run.replacements if one.stage is not Stage.READY}
    for group in unpaired.keys() & run.census.members.keys():
        nodes += newcomers(run, unpaired[group])
    return sorted(node.key for node in nodes)


def is_serving(run: Run, node: Node | None) -> bool:
    ready = node is not None and run.situation.fleet.state_of(node.key) is NodeState.READY
    return ready and not (node and node.cordoned)


def are_healthy(run: Run, nodes: Sequence[Node], *, patient: bool) -> bool:
    """False until the actuator has run a request's checks. If a result is lost, they run again.

    The initial, impatient run also vets every later call, while no node has been touched.
    """
    if (request := run.disruption.request) is None:
        return True
    spec = request.spec
    checks = () if spec.skip_initial_health_checks and not patient else spec.health_checks
    to_vet = () if patient else spec.calls
    if not ((checks or to_vet) and nodes):
        return True
    addresses = {node.key: node.internal_ip for node in nodes}
    wanted = CheckHealth(request.key, request.uid, addresses, checks, patient, to_vet)
    last = run.action(lambda i: isinstance(i, CheckHealth) and i.request_uid == request.uid)
    if last and last.outcome is None:
        return False
    if last and last.outcome is Outcome.UNDONE and run.now < ended_at(last) + AFTER_UNDO:
        run.wake_times.append(ended_at(last) + AFTER_UNDO)
        return False
    if last is None or last.intent != wanted or last.outcome is Outcome.UNDONE:
        run.intents.append(wanted)
        return False
    if last.outcome is Outcome.FAILED:
        raise Failure(last.message)
    return True
