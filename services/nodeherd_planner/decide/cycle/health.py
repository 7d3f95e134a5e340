"""A request's health checks. The actuator runs them, and the ledger brings back the result."""

from collections.abc import Sequence

from nodeherd.model.actions import Outcome
from nodeherd.model.cycling_actions import CheckHealth
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.cycle.course import Course, Failure
from nodeherd_planner.decide.disruption.retirements import ended_at

# The actuator knew of a pause or a deletion that the mirror has yet to show.
_AFTER_UNDO = 2.0


def are_healthy(course: Course, nodes: Sequence[Node], *, patient: bool) -> bool:
    """False until the checks have run. A result that is lost only means that they run again.

    The initial, impatient run also vets every later call, while no node has been touched.
    """
    request, spec = course.request, course.spec
    checks = () if spec.skip_initial_health_checks and not patient else spec.health_checks
    to_vet = () if patient else spec.calls
    if not ((checks or to_vet) and nodes):
        return True
    addresses = {node.key: node.internal_ip for node in nodes}
    wanted = CheckHealth(request.key, request.uid, addresses, checks, patient, to_vet)
    last = course.action(lambda i: isinstance(i, CheckHealth) and i.request_uid == request.uid)
    if last and last.outcome is None:
        return False
    if last and last.outcome is Outcome.UNDONE and course.now < ended_at(last) + _AFTER_UNDO:
        course.wake_at(ended_at(last) + _AFTER_UNDO)
        return False
    if last is None or last.intent != wanted or last.outcome is Outcome.UNDONE:
        course.do(wanted)
        return False
    if last.outcome is Outcome.FAILED:
        raise Failure(last.message)
    return True
