"""The library's own log events."""

import logging
from typing import Any

import structlog

_standard = logging.getLogger("asyncreactor")


def log(level: int, event: str, **fields: Any) -> None:
    """Unconfigured, structlog prints everything to stdout, and `logging` only warnings."""
    if structlog.is_configured():
        structlog.get_logger("asyncreactor").log(level, event, **fields)
    elif _standard.isEnabledFor(level):
        cause = fields.pop("exc_info", None)
        details = " ".join(f"{name}={value!r}" for name, value in fields.items())
        _standard.log(level, "%s %s", event, details, exc_info=cause)
