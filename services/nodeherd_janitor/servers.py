"""A Resque server as its URL describes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import redis

from nodeherd.model.errors import Unavailable
from nodeherd.model.selectors import Selector, parse_selector
from nodeherd.store import store
from nodeherd.store.location import RedisLocation

_SCOPE_OPTIONS = ("namespace", "pod-namespace", "pod-selector", "pod-container")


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
    location: RedisLocation
    namespace: str
    pods: PodScope

    @classmethod
    def parse(cls, url: str, defaults: Mapping[str, str]) -> "Server":
        """Raises ValueError. The URL's query outranks `defaults`."""
        location = RedisLocation.parse(url, _SCOPE_OPTIONS)
        options = {**defaults, **location.extras}
        return cls(
            location,
            options.get("namespace", "resque").removesuffix(":"),
            PodScope(
                check_pod_namespace(options.get("pod-namespace", "")),
                check_selector(options.get("pod-selector", "")),
                options.get("pod-container", ""),
            ),
        )

    @property
    def name(self) -> str:
        return f"{self.location}/{self.namespace}"

    def connect(self) -> redis.Redis:
        self.location.check_files("--resque-url")
        # Protocol 2 sends no HELLO, which Redis before 6 lacks.
        return self.location.connect(protocol=2)


def unavailable(error: redis.RedisError) -> Unavailable:
    return store.unavailable(error, "Resque's Redis")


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
