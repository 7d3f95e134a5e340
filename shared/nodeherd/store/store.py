"""The connection to nodeherd's own Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import redis

from nodeherd.model.errors import Unavailable

# Without time-outs, a connection that a NAT has dropped hangs for ever.
SOCKET_OPTIONS = {
    "socket_timeout": 5,
    "socket_connect_timeout": 3,
    "socket_keepalive": True,
    "health_check_interval": 5,
}


def key_prefix(cluster_name: str) -> str:
    return f"nodeherd:{cluster_name}:"


def verified(url: str) -> str:
    """Celery accepts any certificate on a bare `rediss://` URL."""
    parts = urlsplit(url)
    if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
        return url
    return url + ("&" if parts.query else "?") + "ssl_cert_reqs=required"


@dataclass(frozen=True)
class Store:
    redis: redis.Redis
    prefix: str

    @classmethod
    def connect(cls, url: str, cluster_name: str) -> "Store":
        # No retries here: a script whose reply was lost must not run twice unnoticed.
        client = redis.Redis.from_url(verified(url), retry=None, **SOCKET_OPTIONS)
        return cls(client, key_prefix(cluster_name))

    def key(self, *parts: str) -> str:
        return self.prefix + ":".join(parts)


@contextmanager
def redis_errors() -> Iterator[None]:
    """Wraps, or decorates, whatever talks to Redis."""
    try:
        yield
    except redis.RedisError as error:
        raise Unavailable("Redis", error) from error
