"""What a person should know first. `status` and Slack give each message, and `doctor` its fix."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from nodeherd.model.errors import Unavailable
from nodeherd.model.plans import Scope
from nodeherd.model.scaling_lease import how_to_get_the_lease
from nodeherd.operations.findings import Finding, Level
from nodeherd.operations.installation import Installation
from nodeherd.store.epoch import format_mismatch, read_fresh_at
from nodeherd.store.progress import read_progress
from nodeherd.store.store import redis_errors
from nodeherd.store.verdicts import STALE_AFTER, Overview, not_cycled, read_overviews

_NEARLY_FULL = 0.9
_FULL = 0.99
_MORE_MEMORY = "Raise maxmemory, or lower --history-size."


def warnings(installation: Installation) -> list[Finding]:
    overviews = read_overviews(installation.store)
    silence = list(_silence(installation, overviews))
    memory = list(_memory(installation, is_silent=bool(silence and overviews)))
    # Services that cannot write look just like services that have stopped.
    is_full = any(one.level is Level.PROBLEM for one in memory)
    found = [*memory, *(() if is_full else silence)]
    if mismatch := format_mismatch(installation.store):
        found.append(_warning("services", str(mismatch), "Finish the upgrade, or roll it back."))
    found += [one for overview in overviews.values() for one in _of_a_plan(overview)]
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


def _silence(installation: Installation, overviews: Mapping[Scope, Overview]) -> Iterator[Finding]:
    now, progress = installation.clock(), read_progress(installation.store)
    if not progress:
        message = f"no service of cluster {installation.cluster_name} has run on this Redis"
        yield _warning("services", message, "Give the --cluster-name that the services have.")
    running = {one.service for one in progress if one.is_running(now)}
    for service in sorted({one.service for one in progress} - running):
        fix = f"Start the {service}. If it keeps stopping, its log says why."
        yield _warning("services", f"no {service} is running", fix)
    fresh_at = read_fresh_at(installation.store)
    if overviews and (fresh_at is None or now - fresh_at > STALE_AFTER):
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
