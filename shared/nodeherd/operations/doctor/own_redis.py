"""Redis, and the services that report to it."""

from collections.abc import Iterator, Mapping
from typing import Any

from nodeherd.model.cycling import Phase
from nodeherd.model.pause_changes import extent
from nodeherd.model.pauses import how_to_lift, read_pauses
from nodeherd.model.plans import Scope
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.remedies import how_to_retry
from nodeherd.operations.reports import Reports
from nodeherd.store.permissions import missing_permissions
from nodeherd.store.store import redis_errors

_OLDEST_VERSION = (6, 2)


def check_redis(reports: Reports) -> list[Finding]:
    store = reports.installation.store
    if missing := missing_permissions(store):
        message = f"Redis does not let this user use {', '.join(missing)}"
        fix = "Give the user the ACL rule in docs/install.md."
        return [Finding("redis", Level.PROBLEM, message, fix)]
    with redis_errors():
        info = store.redis.info()
    memory = (one for one in reports.warnings if one.check == "redis")
    return [*_faults(info), *memory] or [
        Finding("redis", Level.OK, f"Redis {info['redis_version']} answers")
    ]


def _faults(info: Mapping[str, Any]) -> Iterator[Finding]:
    def finding(level: Level, message: str, fix: str) -> Finding:
        return Finding("redis", level, message, fix)

    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_VERSION:
        yield finding(Level.PROBLEM, f"Redis {version} is too old", "Use Redis 6.2 or later.")
    if info.get("cluster_enabled"):
        yield finding(Level.PROBLEM, "Redis runs in cluster mode", "Use a single primary.")
    if info.get("role") != "master":
        yield finding(Level.PROBLEM, "Redis is a replica", "Point --redis-url at the primary.")
    limit, policy = info.get("maxmemory", 0), info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        # The volatile policies drop only keys with an expiry, but some of those matter too.
        message = f"with maxmemory-policy {policy}, a full Redis drops keys that nodeherd needs"
        # With no limit, nothing is evicted until someone sets one.
        level = Level.PROBLEM if limit else Level.WARNING
        yield finding(level, message, "Set maxmemory-policy to noeviction.")


def check_services(reports: Reports) -> list[Finding]:
    running, overviews = reports.running, reports.overviews
    findings = [one for one in reports.warnings if one.check != "redis"]
    findings += [
        Finding("services", Level.PROBLEM, f"{one.service}: {problem}", "Let it reach that system.")
        for one in running
        for problem in one.failures.values()
    ]
    if len(releases := sorted({one.release for one in running})) > 1:
        message = f"releases {' and '.join(releases)} run side by side"
        findings.append(Finding("services", Level.WARNING, message, "Finish the upgrade."))
    if reports.dry_run and not all(one.dry_run for one in running):
        real = ", ".join(one.service for one in running if not one.dry_run)
        message = f"this is a dry run, but not for {real}"
        findings.append(
            Finding("services", Level.PROBLEM, message, "Give --dry-run to all or none.")
        )
    if overviews:
        findings += _pauses(max(overviews.values(), key=lambda one: one.at).pauses, reports.at)
    findings += [
        Finding(
            "cycles",
            Level.WARNING,
            f"cycle {one.request} failed: {one.message}",
            how_to_retry(one.request),
        )
        for one in (overviews[Scope.DISRUPT].cycles if Scope.DISRUPT in overviews else ())
        if one.phase == Phase.FAILED
    ]
    if running and all(one.check != "services" for one in findings):
        names = ", ".join(dict.fromkeys(one.service for one in running))
        findings.insert(0, Finding("services", Level.OK, f"running: {names}"))
    return findings


def _pauses(config: dict[str, str], now: float) -> Iterator[Finding]:
    for pause in read_pauses(config, now).values():
        message = f"{extent(pause.activity, pause.group)} is {pause}"
        yield Finding("services", Level.WARNING, message, how_to_lift(pause, config))
