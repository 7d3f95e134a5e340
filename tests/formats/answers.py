"""What `-o json` prints about the samples."""

import json

from nodeherd.model.history import Kind
from nodeherd.operations.history import history
from nodeherd.operations.installation import Installation
from nodeherd.operations.status import status
from nodeherd.operations.why import why
from nodeherd.store.epoch import read_fresh_at
from nodeherd_cli.render.text import as_json
from nodeherd_planner.replay.plans import replay_plan
from tests.support.commands import Commands


def installation_of(store):
    """At the time when the samples were written."""
    return Installation("lab", store, lambda _wakeup: None, lambda: read_fresh_at(store))


def purchase_id(store):
    return history(installation_of(store), kind=Kind.PLAN, matching="grow cheap")[-1].id


def answers(store, node, exported):
    nodeherd = installation_of(store)
    found = {
        "status": status(nodeherd),
        "history": history(nodeherd, limit=3),
        "why": why(nodeherd, f"node/{node}"),
        "replay": replay_plan(store, purchase_id(store)),
    }
    plan = Commands({}).json("plan", "-f", exported)
    return json.loads(as_json(found)) | {"plan": plan}
