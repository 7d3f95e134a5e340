"""Counts what sweeps did."""

from prometheus_client import Counter, Gauge

from nodeherd_janitor.report import Report

_SWEEPS = Counter("nodeherd_janitor_sweeps", "Sweeps that have ended.", ["server", "outcome"])
_PURGED = Counter("nodeherd_janitor_workers_purged", "Dead workers purged.", ["server"])
_JOBS = Counter("nodeherd_janitor_jobs", "Stranded jobs, by their fate.", ["server", "outcome"])
_WORKERS = Gauge("nodeherd_janitor_workers", "Workers that the last sweep kept.", ["server"])
_UNREADABLE = Gauge(
    "nodeherd_janitor_unreadable_records", "Records that the last sweep left unread.", ["server"]
)
_SWEPT_AT = Gauge(
    "nodeherd_janitor_last_sweep_timestamp_seconds", "When a sweep last finished.", ["server"]
)


def count_sweep(report: Report) -> None:
    server, counts = report.server, report.counts
    outcome = "failed" if report.problem else "held-back" if report.held_back else "done"
    _SWEEPS.labels(server, outcome).inc()
    # What a dry run or a pause holds back, the next sweep finds again.
    acted = not report.held_back
    _PURGED.labels(server).inc(counts["workersPurged"] * acted)
    for fate in ("requeued", "archived", "givenUp", "merged"):
        _JOBS.labels(server, fate).inc(counts[fate] * acted)
    if not report.problem:
        _WORKERS.labels(server).set(counts["workersKept"])
        _UNREADABLE.labels(server).set(counts["unreadable"])
        _SWEPT_AT.labels(server).set_to_current_time()
