"""How out-of-date nodes are found and replaced."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from nodeherd.model.setting import Section, duration, parse_names, setting

ALL_GROUPS = "all"


def parse_namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(f"{name!r} is not the name of a namespace")
    return name


def _parse_namespaces(text: str) -> list[str]:
    return [parse_namespace(name.strip()) for name in text.split(",")]


def _parse_address(text: str) -> str:
    # No message repeats the text, which may hold a password.
    url = text if "://" in text or not text else f"http://{text}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if url and (not valid or "@" in url):
        raise ValueError("expected http://HOST:PORT or https://HOST:PORT, with no credentials")
    return url.rstrip("/")


class ObserverPolicy(Section, frozen=True):
    """Finding out-of-date nodes"""

    cycle_groups: Annotated[
        tuple[str, ...],
        setting(
            "Groups whose out-of-date nodes are cycled with no NodeGroup object, or `all`.",
            parse=parse_names,
            metavar="NAME,...",
        ),
    ] = ()
    check_interval: Annotated[
        float, duration("How often NodeGroups are checked for out-of-date nodes.", positive=True)
    ] = 300.0
    wait_interval: Annotated[
        float, duration("How long changes may settle before a request is made for them.")
    ] = 120.0
    namespaces: Annotated[
        tuple[str, ...],
        setting(
            "Namespaces whose OnDelete DaemonSets put nodes out of date.",
            parse=_parse_namespaces,
            metavar="NAME,...",
        ),
    ] = ("kube-system",)
    max_node_age: Annotated[float, duration("Older nodes are out of date. 0 is no limit.")] = 0.0
    cnr_namespace: Annotated[
        str,
        setting(
            "Where observers create requests, and where Cyclops would hold its lock.",
            parse=parse_namespace,
        ),
    ] = "kube-system"
    prometheus_address: Annotated[
        str,
        setting(
            "A Prometheus to ask whether an outside autoscaler is scaling up.",
            parse=_parse_address,
            metavar="URL",
        ),
    ] = ""
    prometheus_scrape_interval: Annotated[
        float,
        duration("With no scale-down pass for longer, it counts as scaling up.", positive=True),
    ] = 40.0


class CyclingPolicy(Section, frozen=True):
    """Cycling nodes"""

    cycling: Annotated[bool, setting("Carry out CycleNodeRequests, and observe NodeGroups.")] = True
    cnr_scale_up_limit: Annotated[
        float,
        duration("How long replacements may take to be Ready and healthy.", positive=True),
    ] = 1200.0
    default_cns_cycling_expiry: Annotated[
        float,
        duration("How long a node may take to drain, without a cyclingTimeout.", positive=True),
    ] = 10800.0
    unhealthy_pod_termination_after: Annotated[
        float,
        duration("Delete a pod that a budget holds once it has been unready this long. 0 never."),
    ] = 0.0
    delete_cnr: Annotated[bool, setting("Delete Successful requests once they expire.")] = False
    delete_cnr_expiry: Annotated[
        float, duration("How long after its creation a Successful request expires.")
    ] = 604800.0
    delete_cnr_requeue: Annotated[
        float, duration("The wait before a deletion that failed is tried again.", positive=True)
    ] = 86400.0
    observers: ObserverPolicy = ObserverPolicy()
