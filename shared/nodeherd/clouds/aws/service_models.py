"""Loads botocore's descriptions of AWS's APIs in less memory. EC2's is by far the largest."""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import Any

import botocore.session
from botocore.loaders import JSONFileLoader


class _WithoutDocumentation(JSONFileLoader):  # type: ignore[misc]
    def load_file(self, file_path: str) -> Any:
        return _load(file_path)


def lean_session() -> Any:
    """A botocore session. All of them share the descriptions, and so do later forks."""
    session = botocore.session.get_session()
    session.get_component("data_loader").file_loader = _WithoutDocumentation()
    return session


def preload() -> None:
    """What the clients of every watcher and actuator read. It looks for no credentials."""
    loader = lean_session().get_component("data_loader")
    loader.load_data("endpoints")
    for service in ("autoscaling", "ec2"):
        for part in ("service-2", "endpoint-rule-set-1"):
            loader.load_service_model(service, part)


@cache
def _load(stem: str) -> Any:
    for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
        if (path := Path(stem + suffix)).is_file():
            return json.loads(unpack(path.read_bytes()), object_hook=_without_documentation)
    return None


def _without_documentation(fields: dict[str, Any]) -> dict[str, Any]:
    # A member of a shape may have this name too, and is then no text.
    if isinstance(fields.get("documentation"), str):
        fields["documentation"] = ""
    return fields
