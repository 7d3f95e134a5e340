"""Writes a pause, or lifts one, for someone who holds no Kubernetes credentials."""

from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.operations.pauses import write_directly
from nodeherd_actuator.work import Done, Work


def change(work: Work, intent: PauseWork | ResumeWork) -> Done:
    return Done(write_directly(work.world.cluster, intent, work.now))
