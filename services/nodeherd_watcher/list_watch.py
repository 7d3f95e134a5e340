"""Follows one collection of the API server: a paged list, then one short watch after another."""

import math
import threading
import time
from collections.abc import Iterable
from typing import Protocol

import msgspec
import structlog

from nodeherd.kube.api import API_SERVER, Expired, KubeApi, Query, TooManyRequests, error_for
from nodeherd.model.errors import Forbidden, NotFound, Unavailable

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
        """The API does not serve this kind, or not to us."""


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
        self,
        api: KubeApi,
        path: str,
        query: Query,
        sink: Sink,
        *,
        optional: bool = False,
        without_it: str = "",
    ) -> None:
        """Unless the API is `optional`, a 404 is a failure, and never an empty list.

        So is a 403, unless `without_it` says what we do without.
        """
        self._api = api
        self._path = path
        self._query = query
        self._sink = sink
        self._optional = optional
        self._without_it = without_it
        self._warned = False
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
            if isinstance(error, Forbidden) and self._without_it:
                self._do_without(error)
                return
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
            if self._warned:
                self._try_watching()
            self._sink.replace(self._objects())
        except NotFound:
            if not self._optional:
                raise
            self._withdraw()
            return
        self._absent = self._warned = False
        self._heard()
        self.listed.set()

    def _try_watching(self) -> None:
        """With leave to list but not to watch, the kind would otherwise come and go."""
        query = {**self._query, "watch": "true", "timeoutSeconds": _PROBE_SECONDS}
        for _ in self._api.lines(self._path, query, _PROBE_SECONDS + SLACK_SECONDS):
            pass

    def _do_without(self, error: Forbidden) -> None:
        if not self._warned:
            log.warning(f"may not read a kind, so {self._without_it}", cause=str(error))
        self._warned, self._failed = True, False
        self._withdraw()

    def _withdraw(self) -> None:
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
