"""`nodeherd replay`."""

from pathlib import Path

import click

from nodeherd.model.durations import positive_duration
from nodeherd.model.errors import BadInput, Refused
from nodeherd.model.history import Kind
from nodeherd.model.policy import Policy
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.model.setting import Section
from nodeherd.operations.installation import Installation
from nodeherd.operations.replay import failures, find_entry, replay
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.queues import REPLAY_QUEUE
from nodeherd_cli.access import AccessSettings, access_to, who_asks
from nodeherd_cli.options import output_option
from nodeherd_cli.render.answers import history_table, replay_table, replays_table
from nodeherd_cli.render.text import as_json
from nodeherd_cli.settings_command import SettingsCommand, given_flags
from nodeherd_cli.snapshots.recorded import write_recorded

_AN_HOUR = 3600.0
_IN_VAIN = (ReplayOutcome.FAILED, ReplayOutcome.REFUSED)


class ReplaySettings(Section, frozen=True):
    access: AccessSettings = AccessSettings()
    policy: Policy = Policy()


def _problems(
    entry_id: str | None, failed: bool, since: float | None, preview: bool, export: str, **_: object
) -> list[str]:
    if bool(entry_id) == failed:
        return ["give either an id from `nodeherd history`, or --failed"]
    if failed:
        for_plans = ["--export"] * bool(export) + given_flags(Policy)
        return [f"{flag} is for one plan, not for --failed" for flag in for_plans]
    return ["--since and --preview go with --failed"] if since or preview else []


@click.command(
    "replay",
    cls=SettingsCommand,
    section=ReplaySettings,
    check=_problems,
    epilog="""\b
Examples:
  nodeherd replay 3fa2c1-g17-1
  nodeherd replay --failed --since 1h
  nodeherd replay 3fa2c1-d40 --scale-down-utilization-threshold 0.7
  nodeherd replay 3fa2c1-d40 --export bug.json && nodeherd plan -f bug.json""",
)
@click.argument("entry_id", metavar="[ID]", required=False)
@click.option("--failed", is_flag=True, help="Replay all that failed, oldest first.")
@click.option(
    "--since", type=positive_duration, metavar="DURATION", help="How far back. [default: 1h]"
)
@click.option("--preview", is_flag=True, help="Only list what --failed would take.")
@click.option(
    "--export",
    default="",
    metavar="FILE",
    help="Write a plan's input for `nodeherd plan -f`, or with - print it, and replay nothing.",
)
@output_option
def command(
    entry_id: str | None,
    failed: bool,
    since: float | None,
    preview: bool,
    export: str,
    output: str,
    settings: ReplaySettings,
) -> None:
    """Run a failed action, task or job again, or compute a recorded plan again.

    What failed is checked against the present world, and runs once. A plan changes nothing. It
    keeps its recorded policy, but for the flags on this command line.
    """
    with access_to(settings.access) as access:
        if failed or entry_id is None:
            _replay_failures(access.installation, since or _AN_HOUR, preview, output)
        elif export:
            _export(access.installation, entry_id, Path(export), output)
        else:
            result = _replay_one(access.installation, entry_id)
            click.echo(as_json(result) if output == "json" else replay_table(result))
            if result.outcome in _IN_VAIN:
                raise click.exceptions.Exit(1)


def _replay_one(installation: Installation, entry_id: str) -> Replay:
    is_plan = find_entry(installation, entry_id).kind is Kind.PLAN
    if is_plan and not installation.runs(REPLAY_QUEUE):
        from nodeherd_planner.replay.plans import replay_plan

        click.echo("Note: no planner is running, so the plan is computed here.", err=True)
        return replay_plan(installation.store, entry_id, given_flags(Policy))
    return replay(installation, entry_id, by=who_asks(), flags=given_flags(Policy))


def _replay_failures(installation: Installation, since: float, preview: bool, output: str) -> None:
    items = failures(installation, since)
    if preview:
        click.echo(as_json(items) if output == "json" else history_table(items))
        return
    results = [replay(installation, item.id, by=who_asks()) for item in items]
    click.echo(as_json(results) if output == "json" else replays_table(results))
    # Among many, some are stale by now, and that is no fault.
    if again := [result.id for result in results if result.outcome is ReplayOutcome.FAILED]:
        raise Refused(f"failed again: {', '.join(again)}")


def _export(installation: Installation, plan_id: str, path: Path, output: str) -> None:
    if find_entry(installation, plan_id).kind is not Kind.PLAN:
        raise BadInput(f"--export is for plans, and {plan_id} is none")
    if flags := given_flags(Policy):
        raise BadInput(f"{flags[0]}: an export holds the recorded policy; give the flag to `plan`")
    recorded, records = PlanInputs(installation.store).read(plan_id)
    write_recorded(path, plan_id, recorded.input, records)
    if str(path) != "-":
        done = f"Wrote {path}. `nodeherd plan -f {path}` decides from it."
        click.echo(as_json({"id": plan_id, "file": str(path)}) if output == "json" else done)
