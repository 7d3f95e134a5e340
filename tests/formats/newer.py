"""What a later release might write, made by editing what this one does."""

import json

import msgspec

from nodeherd.store.formats import FORMAT_VERSION


def newer_format(stored):
    return bytes([FORMAT_VERSION + 1]) + stored[1:]


def with_members(stored, **members):
    return stored[:1] + msgspec.msgpack.encode(msgspec.msgpack.decode(stored[1:]) | members)


def edited(text, **members):
    return json.dumps(json.loads(text) | members)


def rewrite_hash(store, key, change):
    for field, stored in store.redis.hgetall(key).items():
        store.redis.hset(key, field, change(stored))
