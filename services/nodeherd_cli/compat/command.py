"""A command that also takes the flags of the programs that nodeherd replaces."""

import click
import structlog

from nodeherd.model.errors import BadInput
from nodeherd_cli.compat import cluster_autoscaler, cyclops
from nodeherd_cli.compat.translation import translate
from nodeherd_cli.settings_command import SettingsCommand

log = structlog.get_logger()

RULES = cluster_autoscaler.RULES + cyclops.RULES


class DropInCommand(SettingsCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        opts = [opt for param in self.get_params(ctx) for opt in param.opts]
        translation = translate(args, RULES, {opt[2:] for opt in opts if opt.startswith("--")})
        try:
            rest = super().parse_args(ctx, translation.arguments)
        except BadInput as error:
            raise BadInput(*translation.refusals, *error.problems) from error
        ctx.meta["unknown flags"] += translation.refusals
        ctx.meta["flag warnings"] = list(translation.warnings.values())
        return rest


def warn_of_ignored_flags() -> None:
    """Call once logs are set up. Child processes are not handed these flags."""
    for warning in click.get_current_context().meta["flag warnings"]:
        log.warning(warning)
