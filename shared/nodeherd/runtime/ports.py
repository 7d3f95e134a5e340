"""Free loopback ports that stay ours while a server starts or restarts."""

import random
import socket
from contextlib import ExitStack

from nodeherd.model.errors import Unavailable

HOST = "127.0.0.1"
# Below the range from which the kernel gives ports to outgoing connections and to `bind(0)`.
_RANGE = range(20000, 32000)
_ATTEMPTS = 200


def reserve_port(owner: ExitStack) -> int:
    """A free TCP port, which no other caller takes until `owner` closes.

    The claim is a UDP socket on the same number. It is atomic, leaves the TCP port to the server,
    and lapses when this process dies.
    """
    for port in random.SystemRandom().sample(_RANGE, _ATTEMPTS):
        with ExitStack() as attempt, socket.socket() as trial:
            claim = attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            try:
                claim.bind((HOST, port))
                trial.bind((HOST, port))
            except OSError:
                continue
            owner.enter_context(attempt.pop_all())
            return port
    raise Unavailable(f"A port on {HOST}", "none is free")
