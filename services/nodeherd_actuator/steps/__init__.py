"""One module for each kind of action."""

from typing import Any

from nodeherd.model.actions import (
    CancelUnmet,
    EvictPods,
    Grow,
    HoldNodes,
    Nominate,
    RemoveUnregistered,
    Report,
    SetConfig,
    SoftTaint,
)
from nodeherd.model.buffers import WriteBufferStatus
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
from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.model.retirement import Retire
from nodeherd.model.status import WriteStatus
from nodeherd_actuator.steps import (
    cancel_unmet,
    cycle,
    evict_pods,
    grow,
    hold,
    inform,
    pauses,
    retire,
    status,
    terminate,
)
from nodeherd_actuator.work import Step

STEPS: dict[type, Step[Any]] = {
    Attach: Step(cycle.attach),
    CancelRequest: Step(cycle.cancel_request),
    CancelUnmet: Step(cancel_unmet.advance, cancel_unmet.undo),
    CheckHealth: Step(cycle.check_health),
    CreateRequest: Step(cycle.create_request),
    DeleteRequest: Step(cycle.delete_request),
    Detach: Step(cycle.detach, cycle.undo_detach),
    EvictPods: Step(evict_pods.advance),
    Grow: Step(grow.advance, grow.undo),
    HoldNodes: Step(hold.advance),
    Nominate: Step(inform.nominate),
    PauseWork: Step(pauses.change),
    RemoveUnregistered: Step(terminate.remove_unregistered, terminate.undo_unregistered),
    Report: Step(inform.report),
    ResumeWork: Step(pauses.change),
    Retire: Step(retire.advance, retire.undo),
    SetConfig: Step(inform.set_config),
    Annotate: Step(cycle.annotate),
    SoftTaint: Step(inform.soft_taint),
    UpdateRequest: Step(cycle.update_request),
    WriteBufferStatus: Step(inform.write_buffer_status),
    WriteStatus: Step(status.write_status),
}
