"""The library's own log events."""

import logging
import sys
from contextlib import suppress
from typing import Any

_standard = logging.getLogger("asyncreactor")


def _structlog() -> Any:
    """It is slow to import, so that is left to the applications that use it."""
    if "structlog" not in sys.modules:
        return None
    import structlog  # This waits if another thread is still importing it.

    return structlog


def bind(**fields: Any) -> None:
    if structlog := _structlog():
        structlog.contextvars.bind_contextvars(**fields)


def log(level: int, event: str, **fields: Any) -> None:
    """Unconfigured, structlog prints everything to stdout, and `logging` only warnings."""
    if (structlog := _structlog()) and structlog.is_configured():
        with suppress(Exception):  # A closed pipe or a faulty processor must not stop a rollback.
            method = logging.getLevelName(level).lower()  # Not every wrapper class has `log`.
            getattr(structlog.get_logger("asyncreactor"), method)(event, **fields)
    elif _standard.isEnabledFor(level):
        cause = fields.pop("exc_info", None)
        details = " ".join(f"{name}={value!r}" for name, value in fields.items())
        _standard.log(level, "%s %s", event, details, exc_info=cause)
