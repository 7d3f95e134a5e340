"""A Resque server as its URL describes it. No message repeats a URL, which may hold a password."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from nodeherd.model.errors import BadInput, Unavailable
from nodeherd.model.selectors import Selector, parse_selector
from nodeherd.store.store import SOCKET_OPTIONS

_FORMS = (
    "expected redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB] or "
    "redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],.../MASTER[/DB], with any of @/?# in the "
    "password percent-encoded"
)
_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel")
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs")
_SCOPE_OPTIONS = ("namespace", "pod-namespace", "pod-selector", "pod-container")
_OPTIONS = (*_SCOPE_OPTIONS, "password", "sentinel-password", *_TLS_OPTIONS)


@dataclass(frozen=True)
class PodScope:
    """The pods that a server's workers run in."""

    namespace: str = ""
    selector_text: str = ""
    container: str = ""

    @property
    def selector(self) -> Selector:
        return parse_selector(self.selector_text)


@dataclass(frozen=True)
class Server:
    # Of Redis itself, or of the Sentinels that know `master`.
    addresses: tuple[tuple[str, int], ...]
    master: str
    database: int
    namespace: str
    pods: PodScope
    tls: Mapping[str, object]
    username: str = field(repr=False)
    password: str = field(repr=False)
    sentinel_password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, defaults: Mapping[str, str]) -> "Server":
        """Raises ValueError. The URL's query outranks `defaults`."""
        scheme, _, rest = url.partition("://")
        authority, path, query = _split(rest)
        credentials, _, hosts = authority.rpartition("@")
        username, _, password = credentials.partition(":")
        by_sentinel = scheme.endswith("+sentinel")
        addresses = tuple(
            _address(host, 26379 if by_sentinel else 6379) for host in hosts.split(",")
        )
        master, _, database = path.partition("/") if by_sentinel else ("", "", path)
        located = bool(master) if by_sentinel else len(addresses) == 1
        if not (scheme in _SCHEMES and located and re.fullmatch(r"[0-9]{0,9}", database)):
            raise ValueError(_FORMS)
        options = {**defaults, **_options(query)}
        return cls(
            addresses,
            unquote(master),
            int(database or 0),
            options.get("namespace", "resque").removesuffix(":"),
            PodScope(
                check_pod_namespace(options.get("pod-namespace", "")),
                check_selector(options.get("pod-selector", "")),
                options.get("pod-container", ""),
            ),
            _tls(scheme, options),
            unquote(username),
            unquote(password) or options.get("password", ""),
            options.get("sentinel-password", ""),
        )

    @property
    def name(self) -> str:
        host, port = self.addresses[0]
        place = f"{self.master}@{host}" if self.master else host
        return f"{place}:{port}/{self.database}/{self.namespace}"

    def connect(self) -> redis.Redis:
        for option in _TLS_FILES:
            if option in self.tls and not Path(str(self.tls[option])).is_file():
                raise BadInput(f"--resque-url: {option}: there is no file {self.tls[option]}")
        # Protocol 2 sends no HELLO, which Redis before 6 lacks. A lost reply is not retried: the
        # next sweep reads what happened.
        common: dict[str, Any] = {
            **SOCKET_OPTIONS,
            **self.tls,
            "protocol": 2,
            "retry": Retry(NoBackoff(), 0),
        }
        login = {"username": self.username or None, "password": self.password or None}
        own: dict[str, Any] = common | login | {"db": self.database}
        if not self.master:
            return redis.Redis(*self.addresses[0], **own)
        sentinels = redis.Sentinel(
            self.addresses, sentinel_kwargs=common | {"password": self.sentinel_password or None}
        )
        client: redis.Redis = sentinels.master_for(self.master, **own)
        return client


def unavailable(error: redis.RedisError) -> Unavailable:
    # The library's own words for this one list every option of the connection.
    no_master = isinstance(error, MasterNotFoundError)
    return Unavailable("Resque's Redis", "no Sentinel named a master" if no_master else error)


def check_url(url: str) -> str:
    Server.parse(url, {})
    return url


def check_selector(text: str) -> str:
    parse_selector(text)
    return text


def check_pod_namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{0,63}", name):
        raise ValueError(f"{name!r} is not the name of one Kubernetes namespace")
    return name


def _split(rest: str) -> tuple[str, str, str]:
    """The authority, the path and the query. `urlsplit` takes no list of IPv6 addresses."""
    authority = re.split(r"[/?#]", rest)[0]
    parts = urlsplit("//host" + rest.removeprefix(authority))
    if parts.fragment:
        raise ValueError(_FORMS)
    return authority, parts.path.strip("/"), parts.query


def _address(text: str, default_port: int) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text)
    if not found or not 0 < (port := int(found[3] or default_port)) < 2**16:
        raise ValueError(_FORMS)
    return found[1] or found[2], port


def _options(query: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not options.keys() <= set(_OPTIONS):
        raise ValueError(f"the URL's query may hold only {', '.join(_OPTIONS)}")
    return options


def _tls(scheme: str, options: Mapping[str, str]) -> dict[str, object]:
    given = {name: options[name] for name in _TLS_OPTIONS if name in options}
    if not scheme.startswith("rediss"):
        if given:
            raise ValueError(f"{', '.join(given)} needs a rediss:// URL")
        return {}
    if given.get("ssl_cert_reqs", "required") not in ("required", "none"):
        raise ValueError("ssl_cert_reqs is `required` or `none`")
    return {"ssl": True, "ssl_cert_reqs": "required", **given}
