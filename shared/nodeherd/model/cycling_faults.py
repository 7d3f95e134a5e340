"""What is wrong with a request or a NodeGroup by itself. Each fault begins with its field."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

import re2

from nodeherd.model.cycling_spec import (
    DRAIN,
    WAIT,
    CommonSpec,
    HealthCheck,
    NodeChoice,
    NodeGroupSpec,
    RequestSpec,
    Tls,
)
from nodeherd.model.durations import parse_duration

LONGEST_NAME = 63
_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_NODE_IP = re.compile(r"\{\{-?\s*\.NodeIP\s*-?\}\}")
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}
_STATUS_CODES = range(100, 1000)
_QUIETLY = re2.Options()
_QUIETLY.log_errors = False


def request_faults(name: str, spec: RequestSpec) -> list[str]:
    return [*name_faults(name), *_selector("spec.selector", spec.selector), *_common(spec)]


def node_group_faults(spec: NodeGroupSpec) -> list[str]:
    faults = [*_selector("spec.nodeSelector", spec.node_selector), *_common(spec)]
    if spec.cycle_settings.concurrency <= 0:
        faults.append("spec.cycleSettings.concurrency: without one above 0, a group is not cycled")
    if spec.cycle_settings.cycling_timeout.startswith("-"):
        faults.append("spec.cycleSettings.cyclingTimeout: it is negative")
    return faults


def name_faults(name: str) -> Iterator[str]:
    # The name is the value of a label on nodes and on CycleNodeStatuses.
    if len(name) > LONGEST_NAME or not _NAME.fullmatch(name):
        yield (
            f"metadata.name: {name!r} is not up to {LONGEST_NAME} lower-case letters, digits and "
            "dashes, beginning with a letter"
        )


def endpoint_for(template: str, node_ip: str) -> str:
    bare_ipv6 = ":" in node_ip and "[" not in template
    return _NODE_IP.sub(f"[{node_ip}]" if bare_ipv6 else node_ip, template)


def matches(pattern: str, body: bytes) -> bool:
    """By RE2, which has Go's syntax and takes linear time whatever the pattern."""
    return re2.search(pattern.encode(), body, _QUIETLY) is not None


def _common(spec: CommonSpec) -> Iterator[str]:
    settings = spec.cycle_settings
    if not spec.groups:
        yield "spec.nodeGroupName: it and spec.nodeGroupsList name no group"
    if settings.method not in (DRAIN, WAIT):
        yield f"spec.cycleSettings.method: {settings.method!r} is neither {DRAIN} nor {WAIT}"
    yield from _duration("spec.cycleSettings.cyclingTimeout", settings.cycling_timeout or "0")
    for number, check in enumerate(spec.health_checks):
        yield from _health_check(f"spec.healthChecks[{number}]", check)
    for number, last in enumerate(spec.pre_termination_checks):
        field = f"spec.preTerminationChecks[{number}]"
        yield from _endpoint(f"{field}.triggerEndpoint", last.trigger_endpoint)
        yield from _codes(f"{field}.validStatusCodes", last.valid_status_codes)
        yield from _tls(f"{field}.tls", last.tls)
        yield from _health_check(f"{field}.healthCheck", last.health_check)


def _selector(field: str, choice: NodeChoice) -> Iterator[str]:
    if not (choice.match_labels or choice.match_expressions):
        yield f"{field}: it is empty, and would select every node"
    for number, term in enumerate(choice.match_expressions):
        where = f"{field}.matchExpressions[{number}]"
        if term.operator not in _TAKES_VALUES:
            yield f"{where}.operator: {term.operator!r} is not one of {', '.join(_TAKES_VALUES)}"
        elif _TAKES_VALUES[term.operator] != bool(term.values):
            yield f"{where}.values: {term.operator} takes {'none' if term.values else 'some'}"


def _health_check(field: str, check: HealthCheck) -> Iterator[str]:
    yield from _endpoint(f"{field}.endpoint", check.endpoint)
    yield from _duration(f"{field}.waitPeriod", check.wait_period)
    yield from _codes(f"{field}.validStatusCodes", check.valid_status_codes)
    yield from _tls(f"{field}.tls", check.tls)
    try:
        matches(check.regex_match, b"")
    except re2.error:
        yield f"{field}.regexMatch: {check.regex_match!r} is not a regular expression"


def _endpoint(field: str, template: str) -> Iterator[str]:
    # No message repeats the URL, which may hold a token.
    url = endpoint_for(template, "::1" if "[{{" in template else "127.0.0.1")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if "{{" in url:
        yield f"{field}: the only value that it may hold is {{{{ .NodeIP }}}}"
    elif not (valid and re.fullmatch(r"[!-~]+", url)):
        yield f"{field}: it is not an http or https URL"


def _duration(field: str, text: str) -> Iterator[str]:
    try:
        parse_duration(text)
    except ValueError as error:
        yield f"{field}: {error}"


def _codes(field: str, codes: tuple[int, ...]) -> Iterator[str]:
    if codes and not any(code in _STATUS_CODES for code in codes):
        yield f"{field}: none of them is an HTTP status"


def _tls(field: str, tls: Tls | None) -> Iterator[str]:
    if tls and (tls.crt or tls.key) and not (tls.crt and tls.key and tls.root_ca):
        yield f"{field}: crt and key come together, and need rootCA"
