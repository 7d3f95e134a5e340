"""A real Redis."""

from pathlib import Path

import redis

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd_lab.directory import make_scratch
from nodeherd_lab.server import Resources, Server


class RedisServer(Resources):
    """With `persistent`, every acknowledged write survives `kill`. Without it, none does."""

    def __init__(self, directory: Path, *arguments: str, persistent: bool = False) -> None:
        super().__init__()
        self._directory = directory
        self._arguments = ["--appendonly", "yes" if persistent else "no", *arguments]

    def _open(self) -> None:
        data = make_scratch(self._directory, self)
        self._dump = data / "dump.rdb"
        self.port = reserve_port(self)
        self.url = f"redis://{HOST}:{self.port}/0"
        self.client = self.enter_context(redis.Redis.from_url(self.url))
        arguments = ["--bind", HOST, "--port", str(self.port), "--dir", str(data), "--save", ""]
        self._server = Server(
            "redis-server", arguments + self._arguments, self._directory, self._answers
        )
        self.callback(self.kill)
        self.start()

    def start(self) -> None:
        self._server.start()

    def kill(self) -> None:
        self._server.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def wipe(self) -> None:
        self.client.flushall()

    def dump(self) -> bytes:
        self.client.save()
        contents = self._dump.read_bytes()
        self._dump.unlink()
        return contents

    def restore(self, dump: bytes) -> None:
        """Restarts a server that is not `persistent`, with what `dump` gave."""
        self.kill()
        self._dump.write_bytes(dump)
        self.start()
        self._dump.unlink()

    def check(self) -> None:
        self._server.check()

    def _answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False
