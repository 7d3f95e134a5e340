"""In a dry run, this stands in for every step. It calls neither the cloud nor the cluster."""

from nodeherd.model.actions import Grow, Outcome, describe
from nodeherd_actuator.work import Done, Work


def skip_step(work: Work) -> tuple[Done, int]:
    intent = work.action.intent
    if isinstance(intent, Grow):
        # So that plans do not count its nodes as coming.
        work.withdraw_pending_write(intent.group, work.action.id)
    return Done(f"would {describe(intent)}, but this is a dry run", Outcome.DRY_RUN), 0
