"""AWS through boto3."""

import os
import threading
from typing import Any

import boto3
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError
from botocore.session import get_session
from botocore.utils import BadIMDSRequestError, IMDSRegionProvider

from nodeherd.clouds.aws.api import AwsError, Document
from nodeherd.model.errors import BadInput, Unavailable

_CONNECT_TIMEOUT = 3.0
_READ_TIMEOUT = 15.0
_READ_ATTEMPTS = 3
_READS = ("Describe", "Get")
# Every other service is optional, and gets its client when it is first called.
_WARMED = ("autoscaling", "ec2")
# The price list of a whole partition is served from one of its regions.
_PRICING_REGIONS = {"aws": "us-east-1", "aws-cn": "cn-northwest-1"}


class BotoApi:
    """Safe to share between threads. Make one after a fork, not before."""

    def __init__(self, endpoint_url: str | None = None) -> None:
        """Credentials, region and endpoint come from where AWS's own tools look."""
        self._endpoint_url = endpoint_url
        self._lock = threading.Lock()
        self._clients: dict[tuple[str, bool], Any] = {}
        try:
            # Charts set AWS_REGION, which boto3 alone among the SDKs does not read.
            self._session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
            if not self._session.region_name and "KUBERNETES_SERVICE_HOST" in os.environ:
                # Cluster Autoscaler's example manifests leave it to the instance's metadata.
                region = IMDSRegionProvider(get_session()).provide()
                self._session = boto3.Session(region_name=region)
            if not self._session.region_name:
                raise BadInput("AWS: no region is set; set AWS_REGION, for example to eu-west-1")
            for service in _WARMED:
                self._client(service, retried=True)
                self._client(service, retried=False)
        except (BadIMDSRequestError, BotoCoreError, ValueError) as error:
            raise BadInput(f"AWS: {error}") from error

    def call(self, service: str, operation: str, params: Document) -> Document:
        try:
            # A write whose reply was lost may have happened, so only the caller can repeat it.
            client = self._client(service, retried=operation.startswith(_READS))
            reply: Document = getattr(client, xform_name(operation))(**params)
        except ClientError as error:
            body = error.response.get("Error", {})
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise AwsError(body.get("Code") or "", body.get("Message") or "", status) from error
        except ResponseParserError as error:
            # Its own message quotes the reply, which may hold a start-up script.
            raise Unavailable("AWS", f"{service}:{operation}: the reply is not XML") from error
        except BotoCoreError as error:
            raise Unavailable("AWS", f"{service}:{operation}: {error}") from error
        return reply

    def _client(self, service: str, *, retried: bool) -> Any:
        # Clients are safe to share, but the session that makes them is not.
        with self._lock:
            if (service, retried) not in self._clients:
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
        region: str = self._session.region_name
        if service != "pricing":
            return region
        return _PRICING_REGIONS.get(self._session.get_partition_for_region(region), region)
