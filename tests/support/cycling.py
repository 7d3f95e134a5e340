"""Short ways to build cycling's records and manifests."""

import msgspec

from nodeherd.kube.cycling.kinds import API_VERSION, NODE_GROUPS, REQUESTS, request_path
from nodeherd.model.cycling_spec import NodeGroupSpec, RequestSpec
from tests.support.waiting import wait_for


def spec_fields(group, concurrency, selector, settings=None, **fields):
    """`settings` and `fields` are spelt as in a manifest."""
    return {
        "nodeGroupName": group,
        selector: {"matchLabels": {"pool": group}},
        "cycleSettings": {"method": "Drain", "concurrency": concurrency, **(settings or {})},
        **fields,
    }


def node_group_spec(group="general", concurrency=1, **fields):
    return msgspec.convert(spec_fields(group, concurrency, "nodeSelector", **fields), NodeGroupSpec)


def request_spec(group="general", concurrency=1, **fields):
    return msgspec.convert(spec_fields(group, concurrency, "selector", **fields), RequestSpec)


def create_node_group(api, name="general", concurrency=1, labels=None, **fields):
    spec = spec_fields(name, concurrency, "nodeSelector", **fields)
    _create(api, NODE_GROUPS, NODE_GROUPS.path, {"name": name, "labels": labels}, spec)


def create_request(api, name, group="general", concurrency=1, **fields):
    spec = spec_fields(group, concurrency, "selector", **fields)
    _create(api, REQUESTS, REQUESTS.path_in("kube-system"), {"name": name}, spec)


def requests_of(api):
    return api.get(REQUESTS.path)["items"]


def status_of(api, name):
    return api.get(request_path(f"kube-system/{name}")).get("status", {})


def ended(api, name):
    """Waits for the request to end, and returns its status."""
    final = ("Successful", "Failed")
    wait_for(lambda: status_of(api, name).get("phase") in final, f"{name} to end", timeout=180)
    return status_of(api, name)


def _create(api, kind, path, metadata, spec):
    manifest = {"apiVersion": API_VERSION, "kind": kind.name, "metadata": metadata, "spec": spec}
    api.request("POST", path, manifest, query={"fieldValidation": "Strict"})
