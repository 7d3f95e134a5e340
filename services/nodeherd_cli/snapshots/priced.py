"""A catalog of instance types, and a cluster whose groups take their prices from it."""

import time
from pathlib import Path

from nodeherd.catalog_file import read_catalog
from nodeherd.files import check_standard_input
from nodeherd.model.catalog import Catalog
from nodeherd.model.plans import Memory
from nodeherd.model.policy import Policy
from nodeherd.model.records import Change
from nodeherd.model.words import some
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_planner.decide.bill.list_prices import list_priced
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot


def load_catalog(source: str, other_inputs: list[Path | None]) -> Catalog:
    """`source` is `aws`, or a path."""
    if source != "aws":
        check_standard_input(Path(source), *other_inputs)
        return read_catalog(Path(source))
    # Imported late: boto3 is slow to import.
    from nodeherd.clouds.aws.api import Aws
    from nodeherd.clouds.aws.boto import BotoApi
    from nodeherd.clouds.aws.catalog import fetch_catalog

    api = BotoApi()
    return fetch_catalog(Aws(api), api.region, time.time())


def priced_situation(reading: Reading, catalog: Catalog | None, policy: Policy) -> Situation:
    snapshot = Snapshot(reading.records)
    now = reading.recorded.now if reading.recorded else time.time()
    if catalog:
        reading.warnings += catalog.warnings
        fleet = Situation(snapshot, Memory(), policy, now).fleet
        if priced := list_priced(fleet, catalog):
            snapshot.apply(Change(priced))
            names = some([group.key for group in priced])
            reading.notes.append(f"These groups have the catalog's prices: {names}.")
    return Situation(snapshot, Memory(), policy, now, preview=True)
