"""What `pause` and `resume` share. Only the API server must answer; Redis may be down."""

import time
from contextlib import suppress

import click

from nodeherd.model.errors import Refused, Unavailable
from nodeherd.model.history import Entry, Kind
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.operations.pauses import check_group, pause_items, write_directly
from nodeherd.store.history import History, new_id
from nodeherd_cli.access import OUT_OF_REACH, Access, who_asks
from nodeherd_cli.render.status_table import pauses_table
from nodeherd_cli.render.text import as_json, plain


def change_and_show(access: Access, change: PauseWork | ResumeWork, output: str) -> None:
    cluster, now = access.cluster, time.time()
    if isinstance(change, PauseWork) and change.pause.group:
        with suppress(Refused, Unavailable):
            check_group(access.installation, change.pause.group)
    result = write_directly(cluster, change, now)
    pauses = pause_items(cluster.config(PAUSES_CONFIG), now)
    config = f"{access.namespace}/{PAUSES_CONFIG}"
    if output == "json":
        click.echo(as_json({"message": result, "configMap": config, "pauses": pauses}))
    else:
        click.echo(plain(f"{result} (ConfigMap {config})"))
        if pauses:
            click.echo(f"\n{pauses_table(pauses, now)}")
    entry = Entry(new_id("asked"), Kind.ACTION, now, str(change), requested_by=who_asks())
    try:
        History(access.installation.store).append(entry)
    except OUT_OF_REACH as error:
        click.echo(plain(f"Note: this holds, but is missing from history. {error}"), err=True)
