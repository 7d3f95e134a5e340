"""What `plan`, `cost` and `advise` share: each reads a cluster, live or from files."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from nodeherd.model.policy import Policy
from nodeherd.model.setting import Section
from nodeherd.runtime.settings import KubeSettings, OwnNamespace
from nodeherd_cli.options import FILE, F
from nodeherd_cli.render.text import plain


class ClusterSettings(Section, frozen=True):
    """A live cluster"""

    namespace: OwnNamespace = "kube-system"
    kube: KubeSettings = KubeSettings()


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
    help="The node groups. Without it, they are inferred from the nodes' labels.",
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
