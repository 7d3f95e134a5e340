"""One module for each kind of action."""

from typing import Any

from nodeherd.model.actions import (
    CancelUnmet,
    Grow,
    Nominate,
    RemoveUnregistered,
    Report,
    SetConfig,
    SoftTaint,
)
from nodeherd.model.retirement import Retire
from nodeherd.model.status import WriteStatus
from nodeherd_actuator.steps import cancel_unmet, grow, inform, retire, status, terminate
from nodeherd_actuator.work import Step

STEPS: dict[type, Step[Any]] = {
    CancelUnmet: Step(cancel_unmet.advance, cancel_unmet.undo),
    Grow: Step(grow.advance, grow.undo),
    Nominate: Step(inform.nominate),
    RemoveUnregistered: Step(terminate.remove_unregistered, terminate.undo_unregistered),
    Report: Step(inform.report),
    Retire: Step(retire.advance, retire.undo),
    SetConfig: Step(inform.set_config),
    SoftTaint: Step(inform.soft_taint),
    WriteStatus: Step(status.write_status),
}
