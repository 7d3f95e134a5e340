"""Follows one collection of the API server: a paged list, then one short watch after another."""

import math
import threading
import time
from collections.abc import Iterable
from typing import Protocol

import msgspec
import structlog

from nodeherd.kube.api import API_SERVER, Expired, KubeApi, Query, TooManyRequests, error_for
from nodeherd.model.errors import NotFound, Unavailable

log = structlog.get_logger()

# A quiet watch and a dead connection look alike, so the server is told to end each watch after
# this long. One that outlasts the slack too is dead, or is far behind.
WATCH_SECONDS = 15
SLACK_SECONDS = 5
_PROBE_SECONDS = 1


class Sink(Protocol):
    def replace(self, objects: Iterable[msgspec.Raw]) -> None:
        """These are all that exist. If reading them raises, remove nothing."""

    def update(self, raw: msgspec.Raw, *, deleted: bool) -> None: ...

    def withdraw(self) -> None:
        """The API does not serve this kind."""


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str


class _Versioned(msgspec.Struct):
    metadata: _Metadata


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_version = msgspec.json.Decoder(_Versioned).decode


class ListWatch:
    def __init__(
        self, api: KubeApi, path: str, query: Query, sink: Sink, *, optional: bool = False
    ) -> None:
        """Unless the API is `optional`, a 404 is a failure, and never an empty list."""
        self._api = api
        self._path = path
        self._query = query
        self._sink = sink
        self._optional = optional
        # Where the next watch begins. Empty when a list must come first.
        self._version = ""
        self._absent = False
        self._failed = False
        self._alive_until = -math.inf
        self.listed = threading.Event()

    @property
    def alive(self) -> bool:
        return time.monotonic() < self._alive_until

    def step(self, stop: threading.Event) -> None:
        """One list or one watch. After a failure, it returns only once a watch has worked."""
        if self._absent and stop.wait(WATCH_SECONDS):
            return
        recovering, self._failed = self._failed, True
        try:
            if self._version:
                self._watch(stop, _PROBE_SECONDS if recovering else WATCH_SECONDS)
            else:
                self._list()
                if recovering and not self._absent:
                    self._watch(stop, _PROBE_SECONDS)
        except TooManyRequests:
            self._alive_until = -math.inf
            raise
        except Exception as error:
            # A server that comes back may have been restored, and a watch from a version in its
            # future would be silent.
            self._alive_until, self._version = -math.inf, ""
            if not isinstance(error, Expired | NotFound):
                raise
            if recovering:
                raise Unavailable(API_SERVER, error) from error
            log.info("listing again", path=self._path, cause=str(error))
        else:
            self._failed = False

    def _list(self) -> None:
        try:
            self._sink.replace(self._objects())
            self._absent = False
        except NotFound:
            if not self._optional:
                raise
            self._sink.withdraw()
            self._version, self._absent = "", True
        self._heard()
        self.listed.set()

    def _objects(self) -> Iterable[msgspec.Raw]:
        version = ""
        for page in self._api.pages(self._path, self._query):
            version = page.metadata.resource_version
            yield from page.items or ()
        self._version = version

    def _watch(self, stop: threading.Event, seconds: int) -> None:
        began, first_version = time.monotonic(), self._version
        query = {
            **self._query,
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        for line in self._api.lines(self._path, query, seconds + SLACK_SECONDS):
            if stop.is_set():
                return
            self._apply(line)
        lasted = time.monotonic() - began
        if lasted < _PROBE_SECONDS / 2 and self._version == first_version:
            raise Unavailable(API_SERVER, "it closes watches at once")
        if lasted < seconds + SLACK_SECONDS:
            self._heard()

    def _heard(self) -> None:
        self._alive_until = time.monotonic() + WATCH_SECONDS + SLACK_SECONDS

    def _apply(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
        except msgspec.DecodeError as error:
            raise Unavailable(API_SERVER, f"a watch broke off: {error}") from error
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=_Status)
            raise error_for(status.code, status.message)
        if event.type != "BOOKMARK":
            self._sink.update(event.object, deleted=event.type == "DELETED")
        self._version = _decode_version(event.object).metadata.resource_version
