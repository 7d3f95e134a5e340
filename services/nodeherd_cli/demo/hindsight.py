"""The chapter on asking why, and on replaying what was decided."""

from nodeherd.model.history import Kind
from nodeherd.operations.history import history
from nodeherd.operations.replay import replay
from nodeherd.operations.why import why
from nodeherd_cli.demo.stage import Stage


def hindsight(stage: Stage) -> None:
    """Someone asks what happened"""
    nodeherd = stage.nodeherd
    subject = f"node/{stage.lab.datacenter.terminations[0].machine.name}"
    stage.say(f"$ nodeherd why {subject}")
    stage.until(lambda: why(nodeherd, subject).outcome == "removed", "its removal to be recorded")
    stage.say(why(nodeherd, subject).message)

    plans = history(nodeherd, kind=Kind.PLAN)
    stage.say(f"$ nodeherd replay {plans[-1].id}, and so on")
    same = [plan for plan in plans if replay(nodeherd, plan.id, by="demo").same]
    stage.expect(
        same == plans, f'Each of the {len(plans)} recorded plans replays with "same": true.'
    )
