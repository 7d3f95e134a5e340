"""Holds a Lease by the rules that client-go's leader election follows.

Clocks are never compared across machines. A Lease has expired once we have seen it unchanged for
its duration, and a holder stops counting on it well before anyone else could see that.
"""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from nodeherd.kube.api import MERGE_PATCH, KubeApi
from nodeherd.model.errors import Conflict, NotFound

# How often to call `try_hold`.
RETRY_PERIOD = 2.0
_DURATION = 15
_RENEW_DEADLINE = 10.0
_CALL_TIMEOUT = 3.0


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str


class _Spec(msgspec.Struct, rename="camel"):
    holder_identity: str = ""
    lease_duration_seconds: int = _DURATION
    lease_transitions: int = 0


class _Lease(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Lease:
    """Safe to share between threads. Calls raise Unavailable or Refused."""

    def __init__(
        self,
        api: KubeApi,
        namespace: str,
        name: str,
        clock: Callable[[], float] = time.monotonic,
        prefix: str = "",
    ) -> None:
        # The suffix tells a restarted container from the process that it replaces.
        self.identity = f"{prefix}{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api = api
        self._name = name
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection}/{name}"
        self._clock = clock
        self._lock = threading.Lock()
        self._seen: _Lease | None = None
        self._changed_at = 0.0
        self._held_until = -math.inf

    @property
    def held(self) -> bool:
        """Makes no call. Turns false by itself when renewals stop."""
        return self._clock() < self._held_until

    @property
    def holder(self) -> str:
        """As last seen. Empty for nobody."""
        return self._seen.spec.holder_identity if self._seen else ""

    def try_hold(self, gone: str = "") -> bool:
        """Acquire or renew. True means that the API server accepted our write just now.

        `gone` is a holder that the caller knows to have stopped, and that is not waited for.
        """
        with self._lock:
            if self.holder == self.identity and self._write():
                return True
            self._read()
            if (self.holder == gone or self._is_ours_to_take()) and self._write():
                return True
            self._held_until = -math.inf
            return False

    def release(self) -> None:
        """Lets a successor in at once. Does nothing to a Lease that another has taken."""
        with self._lock:
            self._held_until = -math.inf
            # Read afresh: a renewal whose reply was lost has changed the version.
            if self.holder == self.identity:
                self._read()
            if self._seen and self.holder == self.identity:
                with suppress(Conflict, NotFound):
                    self._patch(self._seen, {"holderIdentity": "", "leaseDurationSeconds": 1})

    def _is_ours_to_take(self) -> bool:
        if self._seen is None or self.holder in ("", self.identity):
            return True
        return self._clock() - self._changed_at >= self._seen.spec.lease_duration_seconds

    def _read(self) -> None:
        try:
            self._observe(self._api.request("GET", self._path, timeout=_CALL_TIMEOUT))
        except NotFound:
            self._seen = None

    def _write(self) -> bool:
        began = self._clock()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: dict[str, object] = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": _DURATION,
            "renewTime": now,
        }
        if self.holder != self.identity:
            transitions = self._seen.spec.lease_transitions + 1 if self._seen else 0
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        try:
            if self._seen:
                self._patch(self._seen, spec)
            else:
                self._create(spec)
        except Conflict:
            return False
        except NotFound:
            if self._seen is None:  # the namespace is missing
                raise
            return False
        self._held_until = began + _RENEW_DEADLINE
        return True

    def _create(self, spec: dict[str, object]) -> None:
        body = {"metadata": {"name": self._name}, "spec": spec}
        self._observe(self._api.request("POST", self._collection, body, timeout=_CALL_TIMEOUT))

    def _patch(self, seen: _Lease, spec: dict[str, object]) -> None:
        body = {"metadata": seen.metadata, "spec": spec}
        self._observe(
            self._api.request(
                "PATCH", self._path, body, content_type=MERGE_PATCH, timeout=_CALL_TIMEOUT
            )
        )

    def _observe(self, reply: bytes) -> None:
        lease = msgspec.json.decode(reply, type=_Lease)
        if lease != self._seen:
            self._seen, self._changed_at = lease, self._clock()
