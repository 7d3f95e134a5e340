"""`nodeherd cycle`, which is also `kubectl cycle`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cycling.convert import request_of
from nodeherd.kube.cycling.kinds import NODE_GROUPS, request_path
from nodeherd.kube.cycling.manifests import cancellation, request_manifest
from nodeherd.kube.kinds import KINDS
from nodeherd.model.cycling import CycleRequest, Phase
from nodeherd.model.durations import parse_duration
from nodeherd.model.errors import BadInput, NotFound, Refused
from nodeherd.model.policy.cycling import parse_namespace
from nodeherd.model.records import Records
from nodeherd.model.selectors import parse_selector
from nodeherd.operations.cycle import CycleOptions, draft_requests, draft_retry, require_cancellable
from nodeherd_cli.access import who_asks
from nodeherd_cli.cycle.output import Output
from nodeherd_cli.cycle.reading import read_all
from nodeherd_cli.render.text import plain

_SWITCHES = ("all", "dry", "wait", "skip-initial-health-checks", "skip-pre-termination-checks")


class _Cycle(click.Group):
    """Anything but a subcommand's name is an argument of `start`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] not in (["-h"], ["--help"], *([name] for name in self.list_commands(ctx))):
            args = ["start", *args]
        if args[0] == "start":
            args = [spelled for argument in args for spelled in _as_in_click(argument)]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, "observe"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "observe":
            return super().get_command(ctx, cmd_name)
        # Imported late: only this one needs the planner and a cloud's client.
        from nodeherd_cli.cycle.observe import observe

        return observe


def _as_in_click(argument: str) -> list[str]:
    """Go's flags take `--dry=true` and `--dry=false`."""
    name, _, value = argument.removeprefix("--").partition("=")
    if not (argument.startswith("--") and name in _SWITCHES and value in ("true", "false")):
        return [argument]
    if value == "true":
        return [f"--{name}"]
    return [f"--no-{name}"] if name.startswith("skip-") else []


@click.group("cycle", cls=_Cycle)
def command() -> None:
    """Replace the nodes of NodeGroups. `cycle GROUP` is short for `cycle start GROUP`."""


def _on_a_cluster(action: Callable[..., None]) -> Callable[..., None]:
    @click.option("-n", "--namespace", default="kube-system", type=parse_namespace, metavar="NAME")
    @click.option("--kubeconfig", default="", envvar="NODEHERD_KUBECONFIG", metavar="FILE")
    @click.option("--context", default="", envvar="NODEHERD_CONTEXT")
    @click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print requests.")
    @click.option("--wait", is_flag=True, help="Show progress until the end.")
    @wraps(action)
    def connected(kubeconfig: str, context: str, output: str | None, **others: Any) -> None:
        action(Output(KubeApi(kubeconfig, context), output or ""), **others)

    return connected


def _duration(text: str) -> str:
    if parse_duration(text) < 0:
        raise ValueError(f"{text!r} is negative")
    return text


@command.command(
    epilog="""\b
Examples:
  nodeherd cycle general --wait
  nodeherd cycle -l tier=web --name kernel-fix --concurrency 2
  nodeherd cycle --all -o yaml""",
)
@click.argument("names", metavar="[NODEGROUP]...", nargs=-1)
@click.option("-l", "--selector", type=parse_selector, metavar="SELECTOR", help="By their labels.")
@click.option("--all", "every", is_flag=True, help="Every NodeGroup.")
@click.option("--name", "prefix", default="", metavar="PREFIX", help="Name it PREFIX-NODEGROUP.")
@click.option("--nodes", multiple=True, metavar="NODE,...", help="Only these nodes.")
@click.option("--concurrency", type=click.IntRange(-1), default=-1, help="-1 keeps the group's.")
@click.option("--cycling-timeout", type=_duration, metavar="DURATION", help="For each node.")
@click.option("--skip-initial-health-checks/--no-skip-initial-health-checks", default=None)
@click.option("--skip-pre-termination-checks/--no-skip-pre-termination-checks", default=None)
@click.option("--dry", is_flag=True, help="Have the API server check requests, and keep none.")
@_on_a_cluster
def start(out: Output, every: bool, dry: bool, wait: bool, **given: Any) -> None:
    """Create a request for each NodeGroup. With -o and no --wait, only print them."""
    if sum(map(bool, (given["names"], given["selector"], every))) != 1:
        raise BadInput("give exactly one of: names of NodeGroups, --selector, --all")
    given["selector"] = () if every else given["selector"]
    given["nodes"] = [name for text in given["nodes"] for name in text.split(",") if name]
    given["concurrency"] = None if given["concurrency"] < 0 else given["concurrency"]
    records = Records([*read_all(out.api, NODE_GROUPS), *read_all(out.api, KINDS["Node"])])
    drafts = draft_requests(records, CycleOptions(**given))
    for name, why in drafts.skipped.items():
        click.echo(plain(f"skipped NodeGroup {name}: {why}"), err=True)
    if not drafts.requests:
        raise Refused("there is no NodeGroup to cycle")
    if out.form and not (wait or dry):
        out.show([request_manifest(request) for request in drafts.requests])
        return
    created = [out.create(request, dry=dry) for request in drafts.requests]
    out.finish(created, wait=wait and not dry, goal=Phase.SUCCESSFUL)


@command.command()
@click.argument("name")
@_on_a_cluster
def cancel(out: Output, name: str, namespace: str, wait: bool) -> None:
    """Stop a request. It heals, and ends Failed."""
    request = _find(out.api, namespace, name)
    require_cancellable(request)
    path = request_path(request.key)
    out.api.patch(path, cancellation(who_asks()))
    out.say(f"cancelled request {request.key}")
    out.finish([out.api.get(path)], wait=wait, goal=Phase.FAILED)


@command.command()
@click.argument("name")
@_on_a_cluster
def retry(out: Output, name: str, namespace: str, wait: bool) -> None:
    """Create a request for the nodes that a Failed one has left."""
    created = out.create(draft_retry(_find(out.api, namespace, name)), dry=False)
    out.finish([created], wait=wait, goal=Phase.SUCCESSFUL)


def _find(api: KubeApi, namespace: str, name: str) -> CycleRequest:
    """`name` may be `NAMESPACE/NAME`, as messages give it."""
    key = name if "/" in name else f"{namespace}/{name}"
    if re.fullmatch(r"[a-z0-9-]+/[a-z0-9][a-z0-9.-]*", key):
        with suppress(NotFound):
            return request_of(api.request("GET", request_path(key)))
    raise BadInput(f"there is no request {key!r}")
