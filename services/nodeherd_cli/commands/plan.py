"""`nodeherd plan`."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from nodeherd.model.errors import BadInput
from nodeherd.model.policy import Policy
from nodeherd.model.policy.unmatched import unmatched_settings
from nodeherd.model.priorities import priority_problems
from nodeherd.runtime.flags import with_flags
from nodeherd_cli.cluster_input import (
    PlanSettings,
    add_option,
    cluster_options,
    no_garbage_collection,
    tell,
)
from nodeherd_cli.settings_command import SettingsCommand, given_flags

if TYPE_CHECKING:
    from nodeherd_cli.preview import Preview

_EXAMPLES = """\b
Examples:
  nodeherd plan
  nodeherd plan -f cluster.json --groups groups.yaml -o json
  helm template shop ./chart | nodeherd plan --add -
  nodeherd plan --replace-with-cheaper -o html > plan.html
"""


@click.command("plan", cls=SettingsCommand, section=PlanSettings, epilog=_EXAMPLES)
@cluster_options
@add_option
@click.option("--now", metavar="TIME", help="Plan as of this time, such as 2026-06-01T12:00:00Z.")
@click.option("-o", "--output", type=click.Choice(["table", "json", "html"]), default="table")
@click.pass_context
def command(
    ctx: click.Context,
    settings: PlanSettings,
    files: tuple[Path, ...],
    groups: Path | None,
    add: tuple[Path, ...],
    now: str | None,
    output: str,
) -> None:
    """Show which nodes would be added and removed, and why. Changes nothing."""
    at = time.time() if now is None else _parse_time(now)
    with no_garbage_collection():
        # Imported late, so that `--help` and a mistyped flag are answered at once.
        from nodeherd_cli.preview import make_preview, recorded_preview
        from nodeherd_cli.snapshots.gather import Sources, gather
        from nodeherd_cli.snapshots.recorded import blaming_edits

        sources = Sources(files, groups, add, settings.cluster)
        reading = gather(sources, at)
        if reading.inherited_flags:
            settings = ctx.meta["load settings"](inherited=reading.inherited_flags)
        if given := reading.recorded:
            policy = with_flags(given.policy, given_flags(Policy))
            given = replace(given, policy=policy, now=given.now if now is None else at)
            with blaming_edits(reading.recorded_in):
                shown = _render(recorded_preview(reading, given), output)
        else:
            shown = _render(make_preview(reading, settings.policy, at), output)
            skipped = priority_problems(reading.records, settings.policy.up)
            skipped += unmatched_settings(settings.policy, reading.records)
            reading.warnings += [f"{one[0].upper()}{one[1:]}." for one in skipped]
        click.echo(shown)
    tell(reading.notes, reading.warnings)


def _render(preview: "Preview", output: str) -> str:
    if output == "json":
        from nodeherd_cli.render.plan_json import plan_json

        return plan_json(preview)
    if output == "html":
        from nodeherd_cli.render.plan_page import plan_page

        return plan_page(preview)
    from nodeherd_cli.render.plan_table import plan_table

    return plan_table(preview)


def _parse_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError) as error:
        raise BadInput(f"--now: {text!r} is not a time such as 2026-06-01T12:00:00Z") from error
