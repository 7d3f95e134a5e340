"""AWS through boto3."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import boto3
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.parsers import ResponseParserError
from botocore.session import get_session
from botocore.utils import BadIMDSRequestError, IMDSRegionProvider

from nodeherd.clouds.aws.api import BAD_CREDENTIALS, DENIED, AwsError, Document
from nodeherd.clouds.aws.service_models import lean_session
from nodeherd.model.errors import BadInput, Unavailable

_CONNECT_TIMEOUT = 3.0
_READ_TIMEOUT = 15.0
_READ_ATTEMPTS = 3
_READS = ("Describe", "Get")
# Every other service is optional, is only read, and gets its client when it is first called.
_ESSENTIAL = ("autoscaling", "ec2")
_OPTIONAL_DEADLINE = 5.0
# The price list of a whole partition is served from one of its regions.
_PRICING_REGIONS = {"aws": "us-east-1", "aws-cn": "cn-northwest-1"}


class _Breaker:
    """Keeps a service that cannot be reached from holding up polls and writes.

    With no route to it, a call takes a time-out for each of its addresses and attempts. So callers
    wait only briefly, and then not at all until a call in the background has had a reply.
    """

    def __init__(self, service: str) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._unanswered: Future[Document] | None = None

    def call(self, send: Callable[[], Document]) -> Document:
        with self._lock:
            if self._unanswered and not _has_reply(self._unanswered):
                if self._unanswered.done():
                    self._unanswered = _in_background(send)
                raise Unavailable("AWS", f"{self._service} has not answered lately")
        call = _in_background(send)
        if not wait([call], _OPTIONAL_DEADLINE).done:
            self._unanswered = call
            raise Unavailable("AWS", f"{self._service} did not answer in {_OPTIONAL_DEADLINE:g} s")
        return call.result()


def _in_background(send: Callable[[], Document]) -> Future[Document]:
    """Not in an executor, whose threads would hold up the process's exit."""
    call: Future[Document] = Future()

    def run() -> None:
        try:
            call.set_result(send())
        except Exception as error:  # noqa: BLE001 - the caller raises it
            call.set_exception(error)

    threading.Thread(target=run, name="aws", daemon=True).start()
    return call


def _has_reply(call: Future[Document]) -> bool:
    return call.done() and not isinstance(call.exception(), Unavailable)


class BotoApi:
    """Safe to share between threads. Make one after a fork, not before."""

    def __init__(self, endpoint_url: str | None = None) -> None:
        """Credentials, region and endpoint come from where AWS's own tools look."""
        self._endpoint_url = endpoint_url
        self._lock = threading.Lock()
        self._clients: dict[tuple[str, bool], Any] = {}
        self._breakers: dict[str, _Breaker] = {}
        self._session: Any = None
        try:
            # Charts set AWS_REGION, which boto3 alone among the SDKs does not read.
            self._region = os.environ.get("AWS_REGION") or boto3.Session().region_name
            if not self._region and "KUBERNETES_SERVICE_HOST" in os.environ:
                # Cluster Autoscaler's example manifests leave it to the instance's metadata.
                self._region = IMDSRegionProvider(get_session()).provide()
            if not self._region:
                raise BadInput("AWS: no region is set; set AWS_REGION, for example to eu-west-1")
            for service in _ESSENTIAL:
                self._client(service, retried=True)
                self._client(service, retried=False)
        except (BadIMDSRequestError, BotoCoreError, ValueError) as error:
            raise BadInput(f"AWS: {error}") from error

    @property
    def region(self) -> str:
        return str(self._region)

    def call(self, service: str, operation: str, params: Document) -> Document:
        try:
            # A write whose reply was lost may have happened, so only the caller can repeat it.
            client = self._client(service, retried=operation.startswith(_READS))
        except BotoCoreError as error:
            self._forget_credentials()
            raise Unavailable("AWS", f"{service}:{operation}: {error}") from error
        send = partial(self._send, client, service, operation, params)
        if service in _ESSENTIAL:
            return send()
        return self._breakers.setdefault(service, _Breaker(service)).call(send)

    def _send(self, client: Any, service: str, operation: str, params: Document) -> Document:
        try:
            reply: Document = getattr(client, xform_name(operation))(**params)
        except ClientError as error:
            body = error.response.get("Error", {})
            code, status = (
                body.get("Code") or "",
                error.response["ResponseMetadata"]["HTTPStatusCode"],
            )
            # Until its own credentials appear, a pod may have found its node's, which are denied.
            if code.startswith(BAD_CREDENTIALS) or (
                service == "autoscaling" and code.startswith(DENIED)
            ):
                self._forget_credentials()
            raise AwsError(code, body.get("Message") or "", status) from error
        except ResponseParserError as error:
            # Its own message quotes the reply, which may hold a start-up script.
            raise Unavailable("AWS", f"{service}:{operation}: the reply is not XML") from error
        except BotoCoreError as error:
            if isinstance(error, NoCredentialsError):
                self._forget_credentials()
            raise Unavailable("AWS", f"{service}:{operation}: {error}") from error
        return reply

    def _forget_credentials(self) -> None:
        """A session and its clients keep what they first found, even if that was nothing."""
        with self._lock:
            self._clients.clear()
            self._session = None

    def _client(self, service: str, *, retried: bool) -> Any:
        # Clients are safe to share, but the session that makes them is not.
        with self._lock:
            if (service, retried) not in self._clients:
                self._session = self._session or boto3.Session(
                    region_name=self._region, botocore_session=lean_session()
                )
                attempts = _READ_ATTEMPTS if retried else 1
                self._clients[service, retried] = self._session.client(
                    service,
                    region_name=self._region_of(service),
                    endpoint_url=self._endpoint_url,
                    config=Config(
                        connect_timeout=_CONNECT_TIMEOUT,
                        read_timeout=_READ_TIMEOUT,
                        retries={"mode": "standard", "total_max_attempts": attempts},
                        max_pool_connections=32,
                        user_agent_extra="nodeherd",
                    ),
                )
            return self._clients[service, retried]

    def _region_of(self, service: str) -> str:
        region: str = self._region
        if service != "pricing":
            return region
        return _PRICING_REGIONS.get(self._session.get_partition_for_region(region), region)
