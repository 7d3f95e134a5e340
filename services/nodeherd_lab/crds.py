"""Installs the custom resource definitions that ship in `nodeherd/kube/`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

import nodeherd.kube
from nodeherd.kube.api import API_SERVER, KubeApi
from nodeherd.model.errors import Conflict, NotFound, Unavailable

CRD_FOLDER = Path(nodeherd.kube.__file__).parent / "crds"
# The chart installs none of these.
EXTRA_CRD_FOLDER = CRD_FOLDER.with_name("extra_crds")
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_TIMEOUT = 60.0
# Too short for the client to wait out a Retry-After.
_PROBE_TIMEOUT = 1.0


def install_crds(api: KubeApi, *folders: Path) -> None:
    """Returns once the API server serves them all. One that it has already is left as it is."""
    paths = (
        path for one in folders or (CRD_FOLDER, EXTRA_CRD_FOLDER) for path in one.glob("*.yaml")
    )
    definitions = [yaml.safe_load(path.read_bytes()) for path in sorted(paths)]
    for definition in definitions:
        with suppress(Conflict):
            api.request("POST", _DEFINITIONS, definition)
    deadline = time.monotonic() + _TIMEOUT
    for definition in definitions:
        name = definition["metadata"]["name"]
        while not (_is_established(api, name) and _is_cached(api, definition["spec"])):
            if time.monotonic() > deadline:
                raise Unavailable(API_SERVER, f"it does not serve {name}")
            time.sleep(0.05)


def _is_established(api: KubeApi, name: str) -> bool:
    conditions = api.get(f"{_DEFINITIONS}/{name}")["status"].get("conditions") or ()
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)


def _is_cached(api: KubeApi, spec: dict[str, Any]) -> bool:
    """The first request starts a kind's cache, and watches get a 429 until that is filled."""
    path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
    try:
        api.request("GET", path, query={"resourceVersion": "0"}, timeout=_PROBE_TIMEOUT)
    except (NotFound, Unavailable):
        return False
    return True
