"""The cloud: what it lets nodeherd do, and how the groups are set up."""

from collections.abc import Iterator, Sequence

from nodeherd.model.groups import REBALANCES_ZONES, Group
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.installation import Installation
from nodeherd.operations.refused_writes import refused_writes

_A_DAY = 86_400.0
_SUSPEND = (
    "aws autoscaling suspend-processes --auto-scaling-group-name {} --scaling-processes AZRebalance"
)


def check_writes(installation: Installation) -> list[Finding]:
    quiet = Finding("cloud", Level.OK, "history shows no write that is being denied")
    return refused_writes(installation, installation.ledger(), _A_DAY) or [quiet]


def check_groups(groups: Sequence[Group]) -> list[Finding]:
    if not groups:
        fix = "Check the region, and --nodes or the tags of --node-group-auto-discovery."
        return [Finding("groups", Level.PROBLEM, "no node group was found", fix)]
    findings = [
        Finding("groups", Level.WARNING, f"{group.key}: {message}", fix)
        for group in groups
        for message, fix in _faults(group)
    ]
    return findings or [Finding("groups", Level.OK, f"groups in good order: {len(groups)}")]


def _faults(group: Group) -> Iterator[tuple[str, str]]:
    for warning in group.warnings:
        fix = "Correct that tag or setting of the group."
        yield warning, _SUSPEND.format(group.key) if warning == REBALANCES_ZONES else fix
    limits = {"grow": group.cannot_grow, "shrink": group.cannot_shrink, "cycle": group.cannot_cycle}
    for cause in dict.fromkeys(filter(None, limits.values())):
        verbs = " or ".join(verb for verb, why in limits.items() if why == cause)
        yield f"cannot {verbs}: {cause}", "Undo that in the cloud, or wait for it to end."
    if failure := group.launch_failure:
        fix = "Mend the quota, template or subnet that the message names."
        yield f"launches fail: {failure.code} {failure.message}", fix
    if group.template is None and not group.instances:
        fix = "Let the watcher read its launch template, or run one node to learn from."
        yield "the cloud does not say what its nodes offer", fix
    if group.price is None or group.price.estimated:
        fix = "Let the watcher read prices, or give --price."
        yield "its price is an estimate, so a dearer mix may be bought", fix
