"""Where this machine is. Cluster Autoscaler's chart names neither project nor zone."""

import os

import urllib3

_TIMEOUT = 2.0


def own_project_and_zone() -> tuple[str, str]:
    """Empty outside a pod, and where the metadata server is turned off or does not answer."""
    # Google's own libraries read the last two variables.
    if "KUBERNETES_SERVICE_HOST" not in os.environ or os.environ.get("NO_GCE_CHECK") == "true":
        return "", ""
    host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
    try:
        return _ask(host, "project/project-id"), _ask(host, "instance/zone").rpartition("/")[2]
    except urllib3.exceptions.HTTPError:
        return "", ""


def _ask(host: str, path: str) -> str:
    url = f"http://{host}/computeMetadata/v1/{path}"
    reply = urllib3.request("GET", url, headers={"Metadata-Flavor": "Google"}, timeout=_TIMEOUT)
    return reply.data.decode(errors="replace").strip() if reply.status == 200 else ""
