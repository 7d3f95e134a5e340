"""A Redis as a JSON document, and back. A value that is not text is `{"base64": ...}`."""

import base64

from nodeherd.store.epoch import epoch_key
from nodeherd.store.formats import EPOCH_FORMAT
from tests.support.resque import dump, load


def dumped(client):
    return {
        key: {"type": client.type(key).decode(), "value": _as_json(value)}
        for key, value in sorted(dump(client).items())
    }


def restore(client, keys):
    load(client, {key: each | {"value": _as_stored(each["value"])} for key, each in keys.items()})


def revive_epoch(store):
    """So that its stream and ledger are read: recorded plans hold the same values, and live on."""
    ours = {"server": store.redis.info("server")["run_id"], "format": EPOCH_FORMAT}
    store.redis.hset(epoch_key(store), mapping=ours)


def _as_json(value):
    match value:
        case bytes() if value.isascii() and value.decode().isprintable():
            return value.decode()
        case bytes():
            return {"base64": base64.b64encode(value).decode()}
        case dict():
            return {name.decode(): _as_json(member) for name, member in value.items()}
        case list() | tuple() | set():
            return [_as_json(item) for item in value]
    return value


def _as_stored(value):
    match value:
        case {"base64": text}:
            return base64.b64decode(text)
        case dict():
            return {name: _as_stored(member) for name, member in value.items()}
        case list():
            return [_as_stored(item) for item in value]
    return value
