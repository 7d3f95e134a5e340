"""What `plan`, `cost` and `advise` share: each reads a cluster, live or from files."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import click

from nodeherd.model.policy import Policy
from nodeherd.model.setting import Section, setting
from nodeherd.runtime.settings import KubeSettings, OwnNamespace, parse_name, parse_redis_url
from nodeherd_cli.options import FILE, F
from nodeherd_cli.render.text import plain


class ClusterSettings(Section, frozen=True):
    """A live cluster"""

    namespace: OwnNamespace = "kube-system"
    kube: KubeSettings = KubeSettings()
    redis_url: Annotated[
        str,
        setting(
            "The Redis of a running nodeherd, to plan with its groups, prices and settings. "
            "Without it, a port is forwarded to the chart's, if there is one.",
            parse=parse_redis_url,
            metavar="URL",
        ),
    ] = ""
    cluster_name: Annotated[str, setting("That nodeherd's --cluster-name.", parse=parse_name)] = ""


class PlanSettings(Section, frozen=True):
    cluster: ClusterSettings = ClusterSettings()
    policy: Policy = Policy()


_files_option = click.option(
    "-f",
    "--filename",
    "files",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="What `kubectl get -o json|yaml` prints: a file, a folder, or - for standard input. "
    "May be repeated. Without it, the cluster of the current kubeconfig is read.",
)
_groups_option = click.option(
    "--groups",
    type=FILE,
    metavar="FILE",
    help="The node groups. Without it, they are a running nodeherd's, or are inferred from labels.",
)
add_option = click.option(
    "--add",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="Workload manifests: what would they need? May be repeated.",
)


def cluster_options(command: F) -> F:
    return _files_option(_groups_option(command))


def tell(notes: Iterable[str], warnings: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {plain(note)}", err=True)
    for warning in warnings:
        click.echo(f"Warning: {plain(warning)}", err=True)


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """A large cluster is many objects and no garbage. Looking for some would double the time."""
    gc.disable()
    try:
        yield
    finally:
        # Or the first collection would go through them all, and the exit would again.
        gc.freeze()
        gc.enable()
