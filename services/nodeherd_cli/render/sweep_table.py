"""`nodeherd sweep`, for a person."""

from nodeherd_cli.render.tables import paragraph, table
from nodeherd_janitor.decide.liveness import Life
from nodeherd_janitor.report import Report

# Workers that are kept for these reasons are too usual to list.
_PLAINLY_ALIVE = (Life.BEATING, Life.POD_PRESENT)


def sweep_table(report: Report) -> str:
    workers = [
        (line.worker, line.outcome, line.message)
        for line in report.workers
        if line.reason not in _PLAINLY_ALIVE
    ]
    jobs = [
        (line.job_class, line.queue, line.found_in, line.outcome, line.message, line.id)
        for line in report.jobs
    ]
    unreadable = [(line.where, line.message) for line in report.unreadable]
    sections = (
        (("WORKER", "OUTCOME", "WHY"), workers),
        (("JOB", "QUEUE", "FOUND IN", "OUTCOME", "WHY", "ID"), jobs),
        (("UNREADABLE", "WHY"), unreadable),
    )
    # The command reports a problem itself, on standard error.
    parts = [] if report.problem else [paragraph(report.summary)]
    parts += [table(heads, rows) for heads, rows in sections if rows]
    parts += [paragraph(f"Note: {note}.") for note in report.notes]
    return "\n\n".join(parts)
