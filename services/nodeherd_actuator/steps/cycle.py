"""The steps of cycling, and `annotate`, which other disruptions use too."""

from contextlib import suppress

from msgspec.structs import replace

from nodeherd.kube.cluster import NodeEdit
from nodeherd.model.actions import Outcome
from nodeherd.model.cycling import HOME_GROUP
from nodeherd.model.cycling_actions import (
    Annotate,
    Attach,
    CancelRequest,
    CheckHealth,
    CreateRequest,
    DeleteRequest,
    Detach,
    UpdateRequest,
)
from nodeherd.model.durations import parse_duration
from nodeherd.model.errors import Conflict, NotFound, Refused, Unavailable
from nodeherd.model.keys import DISRUPTION_MARK
from nodeherd.model.pauses import Activity
from nodeherd.model.sizes import resized
from nodeherd.operations.node_steps import forget_home_group, set_scale_down_disabled
from nodeherd_actuator.steps.inform import each_in_steps
from nodeherd_actuator.steps.terminate import size_of
from nodeherd_actuator.work import Done, GiveUp, Wait, Work

BETWEEN_CHECKS = 2.0


def require_going_on(work: Work, key: str, uid: str) -> None:
    live = work.world.cluster.cycle_request(key)
    if why := "the request is gone" if live is None or live.uid != uid else live.stopped:
        raise GiveUp(why)


def create_request(work: Work, intent: CreateRequest) -> Done:
    request = intent.request
    try:
        work.world.cluster.create_request(request)
    except Conflict:
        return Done(f"request {request.namespace}/{request.name} exists already")
    return Done(f"created request {request.namespace}/{request.name}: {request.reason}")


def update_request(work: Work, update: UpdateRequest) -> Done:
    live = work.world.cluster.cycle_request(update.request)
    if live is None or live.resource_version != update.resource_version:
        return Done(f"request {update.request} has changed since the plan", Outcome.UNDONE)
    for provider_id in update.discard:
        work.lock.renew(work.now)
        work.world.cloud.terminate_detached(provider_id)
    work.lock.renew(work.now)
    work.world.cluster.update_request(live, update.standing)
    return Done(f"request {update.request} is {update.standing.phase}: {update.standing.message}")


def cancel_request(work: Work, intent: CancelRequest) -> Done:
    work.world.cluster.cancel_request(intent.request, intent.by)
    return Done(f"cancelled request {intent.request}")


def delete_request(work: Work, intent: DeleteRequest) -> Done:
    work.world.cluster.delete_request(intent.request, intent.uid)
    return Done(f"deleted request {intent.request}")


def detach(work: Work, intent: Detach) -> Done:
    cluster, cloud = work.world.cluster, work.world.cloud
    with work.lock.group_lock(intent.group, work.now):
        require_going_on(work, intent.request, intent.request_uid)
        if (live := cluster.node(intent.node)) is None:
            return Done(f"{intent.node} is gone", Outcome.UNDONE)
        # With this, a later request can finish the work even if this one is lost.
        if live.node.annotations.get(HOME_GROUP) != intent.group:
            cluster.edit_node(live, NodeEdit(annotations={HOME_GROUP: intent.group}))
        group = cloud.look(intent.group)
        work.confirm(Activity.CYCLE, intent.group)
        with suppress(NotFound):
            cloud.begin_replacement(group, intent.provider_id)
    work.world.cloud_changed(intent.group)
    return Done(f"detached {intent.node} from {intent.group}")


def undo_detach(work: Work, intent: Detach, _why: str) -> bool:
    with suppress(Refused):
        if work.world.cloud.look(intent.group).holds(intent.provider_id):
            forget_home_group(work.world.cluster, intent.node)
    return True


def attach(work: Work, intent: Attach) -> Done | Wait:
    cloud, lag = work.world.cloud, work.world.read_lag
    if (tried_at := work.action.stages.get("attaching")) and work.now < tried_at + lag:
        return Wait(lag, f"waiting for {intent.group} to show whether it has {intent.node}")
    with work.lock.group_lock(intent.group, work.now):
        group = cloud.look(intent.group)
        if not group.holds(intent.provider_id):
            size = size_of(work, group, work.lock.target(intent.group))
            if size < group.max_size <= group.target_size:
                return Wait(BETWEEN_CHECKS, f"waiting for a removal to make room in {intent.group}")
            work.confirm(Activity.CYCLE, intent.group)
            try:
                cloud.undo_replacement(group, intent.provider_id)
            except Unavailable:
                work.restart("attaching")
                raise
            work.lock.change_target(
                intent.group, lambda target: resized(target, size, size + 1, work.now)
            )
    work.world.cloud_changed(intent.group)
    forget_home_group(work.world.cluster, intent.node)
    return Done(f"attached {intent.node} to {intent.group}")


def check_health(work: Work, intent: CheckHealth) -> Done | Wait:
    """One call a step. A check that has passed on a node is not run there again."""
    require_going_on(work, intent.request, intent.request_uid)
    passed, addresses = work.action.finished, sorted(intent.addresses.items())
    for call in () if passed else intent.to_vet:
        try:
            work.world.endpoints.vet(call, addresses[0][1])
        except Refused as error:
            raise Refused(f"{call.field}: {error}") from error
        work.lock.renew(work.now)
    if passed == len(addresses) * len(intent.checks):
        return Done(f"nodes passed their health checks: {len(addresses)}")
    place, number = divmod(passed, len(intent.checks))
    (node, address), check = addresses[place], intent.checks[number]
    field = f"spec.healthChecks[{number}]"
    try:
        miss = work.world.endpoints.check(check, address)
    except Refused as error:
        raise Refused(f"{field}: {error}") from error
    if not miss:
        work.lock.save(replace(work.action, finished=passed + 1))
        return Wait(0.0, "checking the health of nodes")
    if not intent.patient:
        raise Refused(f"{field}: the initial check of {node} failed: {miss}")
    if work.reach("checking") >= parse_duration(check.wait_period):
        raise Refused(f"{field}: {node} did not pass in {check.wait_period}: {miss}")
    return Wait(BETWEEN_CHECKS, f"waiting for {node} to pass {field}: {miss}")


def annotate(work: Work, intent: Annotate) -> Done | Wait:
    cluster = work.world.cluster
    if intent.costs:
        return each_in_steps(work, intent.costs, cluster.set_deletion_cost, "deletion costs")

    def write(name: str) -> None:
        live = cluster.node(name)
        if live and name in intent.marks:
            cluster.edit_node(live, NodeEdit(annotations={DISRUPTION_MARK: intent.marks[name]}))
        elif live:
            set_scale_down_disabled(cluster, live, on=name in intent.on)

    result = each_in_steps(work, (*intent.on, *intent.off, *intent.marks), write, "annotations")
    return Done(intent.message) if intent.message and isinstance(result, Done) else result
