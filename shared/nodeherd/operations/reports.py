"""What the services have reported to Redis, and the warnings that follow from it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from nodeherd.model.errors import Unavailable
from nodeherd.model.plans import Scope
from nodeherd.model.scaling_lease import how_to_get_the_lease
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.installation import Installation
from nodeherd.store.epoch import format_mismatch, read_fresh_at
from nodeherd.store.progress import Progress, read_progress
from nodeherd.store.store import redis_errors
from nodeherd.store.verdicts import STALE_AFTER, Overview, not_cycled, read_overviews

_NEARLY_FULL = 0.9
_FULL = 0.99
_MORE_MEMORY = "Raise maxmemory, or lower --history-size."


class Reports:
    """For one answer: each part is read from Redis at its first use, and then kept."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.at = installation.clock()

    @cached_property
    def progress(self) -> list[Progress]:
        return read_progress(self.installation.store)

    @cached_property
    def overviews(self) -> dict[Scope, Overview]:
        return read_overviews(self.installation.store)

    @cached_property
    def fresh_at(self) -> float | None:
        return read_fresh_at(self.installation.store)

    @property
    def running(self) -> list[Progress]:
        return [one for one in self.progress if one.is_running(self.at)]

    @property
    def dry_run(self) -> bool:
        return any(one.dry_run for one in self.running)

    @cached_property
    def warnings(self) -> list[Finding]:
        """`status` and Slack give each message, and `doctor` also its fix."""
        silence = list(_silence(self))
        memory = list(_memory(self.installation, is_silent=bool(silence and self.overviews)))
        # Services that cannot write look just like services that have stopped.
        is_full = any(one.level is Level.PROBLEM for one in memory)
        found = [*memory, *(() if is_full else silence)]
        if mismatch := format_mismatch(self.installation.store):
            fix = "Finish the upgrade, or roll it back."
            found.append(_warning("services", str(mismatch), fix))
        found += [one for overview in self.overviews.values() for one in _of_a_plan(overview)]
        return list(dict.fromkeys(found))


def _memory(installation: Installation, *, is_silent: bool) -> Iterator[Finding]:
    # A user who may only read keys still gets a status.
    with suppress(Unavailable), redis_errors():
        info = installation.store.redis.info("memory")
        share = info["used_memory"] / info["maxmemory"] if info.get("maxmemory") else 0.0
        if share <= _NEARLY_FULL:
            return
        use = f"{info['used_memory_human']} of its maxmemory of {info['maxmemory_human']}"
        # Clients' buffers come and go, so a Redis that refuses writes can read a little under.
        if share >= _FULL or is_silent:
            message = f"Redis is out of memory, so no service can work or report: it uses {use}"
            yield Finding("redis", Level.PROBLEM, message, _MORE_MEMORY)
        else:
            yield _warning("redis", f"Redis uses {use}", _MORE_MEMORY)


def _silence(reports: Reports) -> Iterator[Finding]:
    now, progress, overviews = reports.at, reports.progress, reports.overviews
    if not progress:
        message = f"no service of cluster {reports.installation.cluster_name} has run on this Redis"
        yield _warning("services", message, "Give the --cluster-name that the services have.")
    running = {one.service for one in reports.running}
    for service in sorted({one.service for one in progress} - running):
        fix = f"Start the {service}. If it keeps stopping, its log says why."
        yield _warning("services", f"no {service} is running", fix)
    if overviews and (reports.fresh_at is None or now - reports.fresh_at > STALE_AFTER):
        message = "the view of the cluster is stale, so nothing is removed"
        yield _warning("services", message, "Start the watcher, or let it reach the API server.")
    for scope, overview in overviews.items():
        if now - overview.at > STALE_AFTER:
            message = f"the {scope} planner has stopped, so its verdicts may be out of date"
            yield _warning("services", message, "Restart it. Its log says what went wrong.")


def _of_a_plan(overview: Overview) -> Iterator[Finding]:
    for obstacle in overview.obstacles:
        yield _warning("services", obstacle, how_to_get_the_lease(overview.pauses))
    for sentence in overview.unmatched:
        yield _warning("settings", sentence, "Correct that setting, or remove it.")
    for group in overview.uncycled:
        yield _warning("cycles", not_cycled(group), f"Add {group} to --cycle-groups.")
    if overview.search_stopped:
        message = "the last search for cheaper nodes stopped early; the next goes on from there"
        fix = "None is needed. `nodeherd plan --replace-with-cheaper` searches further at once."
        yield _warning("savings", message, fix)


def _warning(check: str, message: str, fix: str) -> Finding:
    return Finding(check, Level.WARNING, message, fix)
