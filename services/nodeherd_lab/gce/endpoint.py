"""The simulated Compute Engine as clients meet it: JSON over HTTP, with a bearer token."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from nodeherd.clouds.gce.api import GceError
from nodeherd.model.groups import Group
from nodeherd_lab.cloud_server import Request, Response
from nodeherd_lab.datacenter import Clock
from nodeherd_lab.faults import Document
from nodeherd_lab.gce.simulated import ReplyLost, SimulatedGce

_JSON = "application/json"


class GceEndpoint:
    def __init__(self, groups: Sequence[Group], clock: Clock, boot_time: float) -> None:
        self.model = SimulatedGce(groups, clock, boot_time)

    def answer(self, request: Request) -> Response | None:
        try:
            return Response(200, _JSON, msgspec.json.encode(self._serve(request)))
        except ReplyLost:
            return None
        except GceError as error:
            detail = {"domain": "global", "reason": error.reason, "message": error.message}
            body = {"error": {"code": error.status, "message": error.message, "errors": [detail]}}
            return Response(error.status, _JSON, msgspec.json.encode(body))

    def configure_clients(self, url: str, directory: Path) -> dict[str, str]:
        managers = self.model.project.managers.values()
        return {
            "NODEHERD_CLOUD_PROVIDER": "gce",
            "NODEHERD_GCE_ENDPOINT": url,
            "NODEHERD_GCE_TOKEN": "lab",
            "NODEHERD_NODES": ",".join(f"{m.min_size}:{m.max_size}:{m.url}" for m in managers),
            "NODEHERD_NODE_GROUP_AUTO_DISCOVERY": "",
            "NO_GCE_CHECK": "true",
        }

    def _serve(self, request: Request) -> Document:
        # The token is not verified, so any will do.
        if not request.headers.get("Authorization", "").startswith("Bearer "):
            raise GceError("required", "Login Required.", 401)
        try:
            body = msgspec.json.decode(request.body or b"{}", type=Document)
        except msgspec.DecodeError as error:
            raise GceError("parseError", f"Invalid JSON payload received: {error}") from error
        url = urlsplit(request.path)
        path = unquote(url.path).removeprefix("/compute/v1/")
        return self.model.request(request.method, path, dict(parse_qsl(url.query)), body)
