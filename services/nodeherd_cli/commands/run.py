"""`nodeherd run`: one service, or all of them."""

from functools import partial
from importlib import import_module
from typing import Annotated, Literal

import click
from msgspec.structs import replace

from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.setting import Section, changed_settings, setting
from nodeherd.runtime.flags import changed_flags
from nodeherd.runtime.flower import FlowerSettings, run_flower
from nodeherd.runtime.health import Health, serve_health
from nodeherd.runtime.logs import configure_logs
from nodeherd.runtime.metrics import AUTOSCALER, CYCLOPS, Exposition
from nodeherd.runtime.settings import DryRun, LeaseSettings, ServiceSettings
from nodeherd_actuator.check_settings import CheckSettings
from nodeherd_chatops.settings import SlackSettings
from nodeherd_cli.compat.command import DropInCommand, warn_of_ignored_flags
from nodeherd_cli.settings_command import given_flags
from nodeherd_cli.supervisor import supervise
from nodeherd_janitor.settings import JanitorSettings
from nodeherd_planner.recording.settings import HistorySettings

SERVICES = ("watcher", "planner", "actuator", "janitor", "chatops", "flower", "all")


class RunSettings(Section, frozen=True):
    """The planner"""

    service: ServiceSettings = ServiceSettings()
    dry: DryRun = DryRun()
    cloud: CloudSettings = CloudSettings()
    leases: LeaseSettings = LeaseSettings()
    scope: Annotated[
        Literal["both", "grow", "disrupt"], setting("Which scope a planner serves.")
    ] = "both"
    policy: Policy = Policy()
    checks: CheckSettings = CheckSettings()
    history: HistorySettings = HistorySettings()
    janitor: JanitorSettings = JanitorSettings()
    slack: SlackSettings = SlackSettings()
    flower: FlowerSettings = FlowerSettings()

    @property
    def dry_run(self) -> bool:
        return self.dry.dry_run

    @property
    def manages_nodes(self) -> bool:
        return self.policy.up.scaling or self.policy.cycle.cycling

    @property
    def to_show(self) -> list[str]:
        """For `status`: what shapes decisions. The other sections hold addresses and secrets."""
        cloud = replace(self.cloud, gce_token="")
        sections = cloud, self.leases, self.policy, self.history, self.janitor.policy
        return [flag for section in sections for flag in changed_flags(section)]


def _problems(name: str, settings: RunSettings) -> list[str]:
    problems = []
    if name == "actuator" or (name in ("watcher", "all") and settings.manages_nodes):
        problems += settings.cloud.problems_to_connect()
    if name == "chatops" or (name == "all" and settings.slack.configured):
        problems += settings.slack.problems_to_connect()
    return problems


@click.command(
    "run",
    cls=DropInCommand,
    section=RunSettings,
    check=_problems,
    epilog="""\b
Examples:
  nodeherd run all --nodes 0:20:general
  nodeherd run watcher --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod
  nodeherd run planner --scope grow

The command lines of Cluster Autoscaler and Cyclops are taken as they are. A flag
that has no effect here gets a warning, and one that is not supported is refused.""",
)
@click.argument("name", type=click.Choice(SERVICES))
def command(name: str, settings: RunSettings) -> None:
    """Run a service, or all that are configured, until SIGTERM or Ctrl-C."""
    one_scope = name == "planner" and settings.scope != "both"
    full_name = f"planner-{settings.scope}" if one_scope else name
    configure_logs(settings.service.logs, full_name)
    warn_of_ignored_flags()
    health, exposition = Health(), Exposition(full_name, _not_replaced(settings))
    serve = partial(serve_health, health, settings.service.address, exposition)
    if name in ("all", "planner") and not one_scope:
        load = partial(_load_shared, name, settings)
        supervise(_commands(name, settings), load, health, exposition, serve)
    else:
        serve()
        from nodeherd.runtime.reporting import reporting

        with reporting(settings.service, full_name, health, settings.dry_run, settings.to_show):
            _run_one(name, settings, health)


def _not_replaced(settings: RunSettings) -> tuple[str, ...]:
    """The metric prefixes of the programs whose work we are not doing."""
    doing = {AUTOSCALER: settings.policy.up.scaling, CYCLOPS: settings.policy.cycle.cycling}
    return tuple(prefix for prefix, is_on in doing.items() if settings.dry_run or not is_on)


def _commands(name: str, settings: RunSettings) -> dict[str, list[str]]:
    planners = {f"planner-{scope}": ["planner", f"--scope={scope}"] for scope in LIVE_SCOPES}
    wanted = planners if name == "planner" or settings.manages_nodes else {}
    if name == "all":
        configured = {"actuator": settings.manages_nodes, "janitor": settings.janitor.configured}
        configured["chatops"] = settings.slack.configured
        wanted |= {other: [other] for other in ("watcher", "flower")}
        wanted |= {other: [other] for other, is_on in configured.items() if is_on}
    # A child reads the same variables and file, so it needs only the flags again.
    return {child: ["run", *given_flags(), *words] for child, words in wanted.items()}


def _load_shared(name: str, settings: RunSettings) -> None:
    """None of these may declare a service's metrics, which every fork would then serve."""
    modules = ["nodeherd.runtime.reporting", "nodeherd.runtime.broker", "celery.apps.worker"]
    if name == "planner" or settings.manages_nodes:
        modules += ["nodeherd_planner.decide.plan"]
    if name == "all":
        modules += ["nodeherd.kube.cluster", "nodeherd.kube.connection"]
    if name == "all" and settings.manages_nodes:
        if settings.cloud.cloud_provider == "gce":
            modules += ["nodeherd.clouds.gce.rest"]
        else:
            modules += ["nodeherd.clouds.aws.boto"]
            import_module("nodeherd.clouds.aws.service_models").preload()
    for module in modules:
        import_module(module)


def _run_one(name: str, settings: RunSettings, health: Health) -> None:
    # Each service imports only what it uses: a planner never loads a cloud or cluster client.
    service, read_lag = settings.service, settings.policy.health.cloud_read_lag
    match name:
        case "watcher":
            from nodeherd_watcher.service import run_watcher

            run_watcher(
                service,
                settings.cloud if settings.manages_nodes else None,
                health,
                read_lag,
                scales=settings.policy.up.scaling and not settings.dry_run,
                cycling=settings.policy.cycle.observers if settings.policy.cycle.cycling else None,
                ignored_leases=settings.leases.ignore_lease,
                flags=changed_settings(settings.policy),
            )
        case "planner":
            from nodeherd_planner.service import run_planner

            run_planner(
                service,
                Scope(settings.scope),
                settings.policy,
                health,
                settings.history.history_size,
                settings.dry_run,
            )
        case "actuator":
            from nodeherd_actuator.service import run_actuator

            run_actuator(
                service, settings.cloud, read_lag, health, settings.checks, settings.dry_run
            )
        case "janitor":
            from nodeherd_janitor.service import run_janitor

            run_janitor(service, settings.janitor, health, settings.dry_run)
        case "chatops":
            from nodeherd_chatops.service import run_chatops

            run_chatops(service, settings.slack, health)
        case "flower":
            run_flower(service, settings.flower, health)
