"""What can go wrong with the application's database, without being any step's fault."""

import sqlite3
from collections.abc import Iterator

#: A serialization failure and a deadlock.
_CONFLICTS = ("40001", "40P01")
#: The classes of errors about the connection, resources, a shutdown and the server's system.
_OUTAGES = ("08", "53", "57P", "58")


class Trouble(Exception):
    """The database cannot be used just now."""


class Contended(Trouble):
    """It works, but others are in the way."""


class Held(Contended):
    """Another transaction of the same step is still open."""


class Disconnected(Trouble):
    """The connection was lost while a body ran, and `__cause__` came out of that."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__


def _states(error: BaseException) -> list[str]:
    found = (getattr(each, "sqlstate", None) for each in causes(error))
    return [state for state in found if isinstance(state, str)]


def is_conflict(error: BaseException) -> bool:
    return any(state in _CONFLICTS for state in _states(error))


def is_outage(error: BaseException) -> bool:
    return any(state.startswith(_OUTAGES) for state in _states(error))


def is_forbidden(error: BaseException) -> bool:
    return "42501" in _states(error)


def is_locked(error: BaseException) -> bool:
    codes = (getattr(each, "sqlite_errorcode", 0) & 0xFF for each in causes(error))
    return any(code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED) for code in codes)


def in_words(error: BaseException) -> str:
    """The driver's first line. SQLAlchemy adds the statement, with its values."""
    inner = getattr(error, "orig", None) or error
    return f"{type(inner).__name__}: {str(inner).partition(chr(10))[0]}".removesuffix(": ")
