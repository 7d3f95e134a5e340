"""Logs go to standard error: JSON in a pod, readable lines on a terminal."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from structlog.typing import EventDict, Processor

from nodeherd.runtime.settings import LogSettings

_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)[^@\s]+(?=@)|([?&][a-z_-]*password=)[^&\s]+")
_CHATTY_LIBRARIES = ("boto3", "botocore", "celery", "flower", "kombu", "tornado", "urllib3")


def configure_logs(settings: LogSettings, service: str) -> None:
    def name_service(_logger: object, _method: str, event: EventDict) -> EventDict:
        return {**event, "service": service}

    on_terminal = sys.stderr.isatty()
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and on_terminal)
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(
            colors=on_terminal, exception_formatter=structlog.dev.plain_traceback
        )
        if as_text
        else structlog.processors.JSONRenderer()
    )
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="%H:%M:%S" if as_text else "iso", utc=not as_text),
        structlog.processors.format_exc_info,
        name_service,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *common,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=common,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _hide_passwords,
                renderer,
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    for library in _CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.ERROR)


@contextmanager
def collected_warnings() -> Iterator[list[EventDict]]:
    """For a command that reports what a service would log."""
    warnings: list[EventDict] = []

    def collect(_logger: object, method: str, event: EventDict) -> EventDict:
        if method in ("warning", "error"):
            warnings.append(event)
        raise structlog.DropEvent

    before = structlog.get_config()["processors"]
    structlog.configure(processors=[collect])
    try:
        yield warnings
    finally:
        structlog.configure(processors=before)


def without_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1\2***", text)


def _hide_passwords(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {
        key: without_passwords(value) if isinstance(value, str) else value
        for key, value in event.items()
    }
