"""A bare client for the real Redis, since redis-py's pool, retries and parser cost half a run."""

import socket
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, cast

import redis
from redis.client import Pipeline

Command = Sequence[Any]
Send = Callable[[Sequence[Command]], list[Any]]


class Wire:
    """One connection, for one thread."""

    def __init__(self, client: redis.Redis) -> None:
        where = client.connection_pool.connection_kwargs
        self._socket = socket.create_connection((where["host"], where["port"]))
        self._replies = self._socket.makefile("rb")
        weakref.finalize(self, _close, self._replies, self._socket)
        self.unused_client = redis.Redis(where["host"], where["port"], protocol=2)
        self._digests: dict[str, bytes] = {}

    def load(self, script: str) -> bytes:
        """Ahead of its first use, so that a new Redis takes no more calls than a used one."""
        if script not in self._digests:
            (self._digests[script],) = self.send([("SCRIPT LOAD", script)])
        return self._digests[script]

    def send(self, commands: Sequence[Command]) -> list[Any]:
        self._socket.sendall(b"".join(map(_encode, commands)))
        return [self._read() for _ in commands]

    def _read(self) -> Any:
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

    def __init__(self, wire: Wire, send: Send) -> None:
        vars(self).update(vars(wire.unused_client), auto_close_connection_pool=False)
        self.send = send
        self._wire = wire

    def execute_command(self, *command: Any, **options: Any) -> Any:
        (reply,) = self.send([command])
        return self.convert(command, options, reply)

    def register_script(self, script: Any) -> Any:
        digest = self._wire.load(script)
        queueing = super().register_script(script)

        def run(keys: Command = (), args: Command = (), client: Pipeline | None = None) -> Any:
            if client is not None:
                return queueing(keys, args, client)
            return self.execute_command("EVALSHA", digest, len(keys), *keys, *args)

        return run

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        queue = _WiredPipeline(self.connection_pool, self.response_callbacks, transaction, None)
        queue.wired, queue.atomic = self, transaction
        return queue

    def convert(self, command: Command, options: dict[str, Any], reply: Any) -> Any:
        if isinstance(reply, Exception):
            raise reply
        options.pop("keys", None)
        callback = cast(Mapping[str, Any], self.response_callbacks).get(command[0])
        return callback(reply, **options) if callback else reply


class _WiredPipeline(Pipeline):
    wired: WiredRedis
    atomic: bool
    command_stack: list[tuple[Command, dict[str, Any]]]

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        queued, self.command_stack = self.command_stack, []
        commands = [command for command, _ in queued]
        if self.atomic:
            replies = self.wired.send([("MULTI",), *commands, ("EXEC",)])[-1]
        else:
            replies = self.wired.send(commands)
        return [self.wired.convert(*q, reply) for q, reply in zip(queued, replies, strict=True)]


def _encode(command: Command) -> bytes:
    name, *arguments = command
    words = name.encode().split()
    words += [word if type(word) is bytes else str(word).encode() for word in arguments]
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(w), w) for w in words])


def _close(*files: IO[bytes] | socket.socket) -> None:
    for file in files:
        file.close()
