"""Names the kinds of action, so that a run can say which of them it exercised."""

from typing import get_args

from nodeherd.model.actions import Grow, Intent, Outcome
from nodeherd.model.cycling import Phase
from nodeherd.model.cycling_actions import UpdateRequest
from nodeherd.model.retirement import Cause, Retire

EVERY_KIND = {
    *(kind.__name__ for kind in get_args(Intent)),
    *(f"Retire: {cause}" for cause in Cause),
    "Retire: adopted",
    "Retire: undone",
    "Retire: with a surge",
    "Retire: unused replacement",
    "Grow: for a cycle",
    "Grow: for a cheaper node",
    *(f"UpdateRequest: {phase}" for phase in Phase if phase),
}


def kinds_of(action):
    intent = action.intent
    name = type(intent).__name__
    if action.outcome is not Outcome.DONE:
        return [f"{name}: {action.outcome}"]
    details = []
    match intent:
        case Retire():
            details = ["unused replacement" if intent.is_unused_replacement else intent.cause]
            details += ["adopted"] if intent.adopts else []
            restarted = any(stage.startswith("restarted ") for stage in action.stages)
            details += ["with a surge"] if restarted else []
        case Grow() if intent.cycle:
            details = ["for a cycle"]
        # Its id names the scope of its plan.
        case Grow() if action.id.split("-")[-2].startswith("d"):
            details = ["for a cheaper node"]
        case UpdateRequest():
            details = [intent.standing.phase]
    return [name, *(f"{name}: {detail}" for detail in details)]
