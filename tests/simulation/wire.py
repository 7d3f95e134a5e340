"""A short way to the real Redis. redis-py's pool, retries and parser cost half of a history."""

import socket
import weakref

import redis
from redis.client import Pipeline


class Wire:
    """One connection, for one thread."""

    def __init__(self, client):
        where = client.connection_pool.connection_kwargs
        self._socket = socket.create_connection((where["host"], where["port"]))
        self._replies = self._socket.makefile("rb")
        weakref.finalize(self, _close, self._replies, self._socket)
        self.unused_client = redis.Redis(where["host"], where["port"], protocol=2)
        self._digests = {}

    def load(self, script):
        """Ahead of its first use, or a new Redis would take more calls and shift every trap."""
        if script not in self._digests:
            (self._digests[script],) = self.send([("SCRIPT LOAD", script)])
        return self._digests[script]

    def send(self, commands):
        self._socket.sendall(b"".join(map(_encode, commands)))
        return [self._read() for _ in commands]

    def _read(self):
        line = self._replies.readline()
        kind, rest = line[:1], line[1:-2]
        if kind == b"$":
            return None if rest == b"-1" else self._replies.read(int(rest) + 2)[:-2]
        if kind == b"*":
            return None if rest == b"-1" else [self._read() for _ in range(int(rest))]
        if kind == b":":
            return int(rest)
        if kind == b"+":
            return rest
        return redis.ResponseError(rest.decode() or "Redis has closed the connection")


class WiredRedis(redis.Redis):
    """redis-py's commands and replies. `send` takes a list of commands, as `Wire.send` does."""

    def __init__(self, wire, send):
        vars(self).update(vars(wire.unused_client), auto_close_connection_pool=False)
        self.send = send
        self._wire = wire

    def execute_command(self, *command, **options):
        (reply,) = self.send([command])
        return self.convert(command, options, reply)

    def register_script(self, script):
        digest = self._wire.load(script)
        queueing = super().register_script(script)

        def run(keys=(), args=(), client=None):
            if client is not None:
                return queueing(keys, args, client)
            return self.execute_command("EVALSHA", digest, len(keys), *keys, *args)

        return run

    def pipeline(self, transaction=True, shard_hint=None):
        queue = _WiredPipeline(self.connection_pool, self.response_callbacks, transaction, None)
        queue.client = self
        return queue

    def convert(self, command, options, reply):
        if isinstance(reply, Exception):
            raise reply
        options.pop("keys", None)
        callback = self.response_callbacks.get(command[0])
        return callback(reply, **options) if callback else reply


class _WiredPipeline(Pipeline):
    def execute(self):
        queued, self.command_stack = self.command_stack, []
        commands = [command for command, _ in queued]
        if self.transaction:
            replies = self.client.send([("MULTI",), *commands, ("EXEC",)])[-1]
        else:
            replies = self.client.send(commands)
        return [self.client.convert(*q, reply) for q, reply in zip(queued, replies, strict=True)]


def _encode(command):
    name, *arguments = command
    words = name.encode().split()
    words += [word if type(word) is bytes else str(word).encode() for word in arguments]
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(w), w) for w in words])


def _close(*files):
    for file in files:
        file.close()
