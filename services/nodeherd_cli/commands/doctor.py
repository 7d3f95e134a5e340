"""`nodeherd doctor`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import click

from nodeherd.clouds.connect import connect_cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.kube.api import API_SERVER
from nodeherd.model.errors import BadInput, CredentialsUnavailable, Forbidden, Unavailable
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.setting import Section
from nodeherd.operations.doctor.cloud import check_groups, check_writes
from nodeherd.operations.doctor.cluster import (
    check_holds,
    check_rbac,
    check_rivals,
    check_spot_notices,
)
from nodeherd.operations.doctor.own_redis import check_redis, check_services
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.refused_writes import GRANT
from nodeherd.operations.reports import Reports
from nodeherd.runtime.logs import collected_warnings
from nodeherd.runtime.settings import DryRun, LeaseSettings
from nodeherd_cli.access import OUT_OF_REACH, Access, AccessSettings, access_to
from nodeherd_cli.options import output_option
from nodeherd_cli.render.tables import table
from nodeherd_cli.render.text import as_json
from nodeherd_cli.settings_command import SettingsCommand

_REACH = {
    "redis": "Start Redis, or correct --redis-url.",
    "rbac": "Use credentials that may review access.",
    "rivals": "Use credentials that may list Leases and Deployments.",
    "nodes": "Use credentials that may list nodes.",
    "spot": "Use credentials that may list DaemonSets and Deployments.",
    "cloud": "Correct the cloud's credentials, region or endpoint.",
}


class DoctorSettings(Section, frozen=True):
    access: AccessSettings = AccessSettings()
    dry: DryRun = DryRun()
    cloud: CloudSettings = CloudSettings()
    leases: LeaseSettings = LeaseSettings()


@click.command(
    "doctor",
    cls=SettingsCommand,
    section=DoctorSettings,
    epilog="""\b
Examples:
  nodeherd doctor
  nodeherd doctor --nodes 0:20:general   # also tries your own cloud credentials
  kubectl -n nodeherd exec deploy/nodeherd-watcher -- nodeherd doctor -o json""",
)
@output_option
def command(output: str, settings: DoctorSettings) -> None:
    """Check Redis, RBAC, the cloud, the groups and rival controllers. Changes nothing.

    Exits with 1 if it finds a problem. A warning alone is none.
    """
    with access_to(settings.access) as access:
        findings = list(_examine(access, settings))
    healthy = all(finding.level is not Level.PROBLEM for finding in findings)
    if output == "json":
        click.echo(as_json({"healthy": healthy, "findings": findings}))
    else:
        rows = [(f.check, f.level, [f.message, *[f"Fix: {f.fix}"] * bool(f.fix)]) for f in findings]
        click.echo(table(["CHECK", "RESULT", ""], rows))
    if not healthy:
        raise click.exceptions.Exit(1)


def _examine(access: Access, settings: DoctorSettings) -> Iterator[Finding]:
    # A function, because even finding Redis can fail.
    reports = cache(lambda: Reports(access.installation))
    yield from _run("redis", lambda: check_redis(reports()))
    dry_run = settings.dry.dry_run
    writes: list[Finding] = []
    flags: tuple[str, ...] = ()
    with suppress(*OUT_OF_REACH):
        writes = check_writes(access.installation)
        dry_run = dry_run or reports().dry_run
        yield from check_services(reports())
        flags = tuple(flag for overview in reports().overviews.values() for flag in overview.flags)
    ignored = access.ignored_leases(settings.leases)
    yield from _run(
        "rbac", lambda: check_rbac(access.api, access.namespace, dry_run, ignored, flags)
    )
    yield from _run("rivals", lambda: check_rivals(access.api, access.namespace, dry_run, ignored))
    yield from _run("nodes", lambda: check_holds(access.api, time.time()))
    yield from writes
    if settings.cloud.names_groups:
        yield from _run("cloud", lambda: _poll(access, settings.cloud))
    else:
        yield from _as_the_watcher_sees_it(access)


def _run(check: str, findings: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """One system that is out of reach must not hide what is wrong with the others."""
    try:
        yield from findings()
    except Forbidden as error:
        # In the cluster, it is only the person asking who lacks a permission.
        level, fix = (Level.PROBLEM, GRANT) if check == "cloud" else (Level.UNKNOWN, _REACH[check])
        yield Finding(check, level, str(error), fix)
    except OUT_OF_REACH as error:
        yield Finding(check, Level.PROBLEM, str(error), _fix(check, error))


def _fix(check: str, error: Exception) -> str:
    """Redis too may be reached through the cluster, and is then not to blame."""
    if isinstance(error, CredentialsUnavailable):
        return "Log in again, or mend the plugin or the file that the kubeconfig names."
    is_down = isinstance(error, Unavailable) and error.system.startswith(API_SERVER)
    if is_down or (isinstance(error, BadInput) and check != "cloud"):
        return "Check the API server, and --kubeconfig, --context and --namespace."
    return _REACH[check]


def _poll(access: Access, settings: CloudSettings) -> Iterator[Finding]:
    with collected_warnings() as warnings:
        groups = connect_cloud(settings).poll()
    yield Finding("cloud", Level.OK, "these credentials may read the groups")
    known = {group.key for group in groups}
    for warning in warnings:
        if "error" in warning:
            yield Finding("cloud", Level.WARNING, f"{warning['event']}: {warning['error']}", GRANT)
        elif warning.get("group") not in known:
            message = f"{warning.get('group')}: {warning['event']}"
            yield Finding("groups", Level.PROBLEM, message, "Correct the name, or the region.")
    yield from _check_groups(access, groups)


def _check_groups(access: Access, groups: Sequence[Group]) -> list[Finding]:
    return [*check_groups(groups), *_run("spot", lambda: check_spot_notices(access.api, groups))]


def _as_the_watcher_sees_it(access: Access) -> list[Finding]:
    with suppress(*OUT_OF_REACH):
        records = access.records
        if records[CloudPoll]:
            return _check_groups(
                access, sorted(records[Group].values(), key=lambda group: group.key)
            )
    fix = "Give --nodes or --node-group-auto-discovery, to poll it from here."
    return [Finding("groups", Level.UNKNOWN, "no watcher has polled the cloud", fix)]
