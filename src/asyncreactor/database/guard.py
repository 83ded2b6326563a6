"""Keeps a body from ending the transaction that is to store its result."""

import re
from typing import Any

from sqlalchemy import event
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncConnection

from asyncreactor.errors import InvalidState

_COMMENTS = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_ENDS_IT = re.compile(
    rf"{_COMMENTS}(COMMIT|END|ABORT|ROLLBACK(?!\s+(\w+\s+)?TO\b))\b", re.IGNORECASE | re.DOTALL
)
_COMMITS_LAST = re.compile(r";\s*(COMMIT)[\s;]*$", re.IGNORECASE)
_IN_FAILED_TRANSACTION = "25P02"


class Guard:
    def __init__(self, connection: AsyncConnection, what: str) -> None:
        inner = connection.sync_connection
        assert inner is not None
        self._transaction, self._pooled = inner.get_transaction(), inner.connection
        self._what = what
        self.lifted = False
        self.refused: InvalidState | None = None
        event.listen(inner, "commit", self._committing)
        event.listen(inner, "before_cursor_execute", self._executing)

    @property
    def invalidated(self) -> bool:
        return not self._pooled.is_valid

    def _committing(self, connection: object) -> None:
        if not self.lifted:
            raise self._refuse("tried to commit its session")

    def _executing(self, connection: object, cursor: object, statement: str, *rest: Any) -> None:
        if found := _ENDS_IT.match(statement) or _COMMITS_LAST.search(statement[-20:]):
            raise self._refuse(f"tried to execute {found[1].upper()}")

    def _refuse(self, did: str) -> InvalidState:
        self.refused = self.refused or InvalidState(
            f"{self._what} is transactional, and {did}, so nothing that it wrote was kept. The "
            "runtime commits when it returns, and rolls back if it raises. Use session.flush() to "
            "send writes early, and session.begin_nested() to take back only some."
        )
        return self.refused

    def ended(self) -> InvalidState:
        return self._refuse("rolled back or closed its session, or went on after a failed flush")

    def explained(self, error: BaseException) -> BaseException:
        """For the errors whose own words would not tell the body what it did wrong."""
        if getattr(getattr(error, "orig", None), "sqlstate", None) == _IN_FAILED_TRANSACTION:
            refused = self._refuse("went on after one of its statements had failed")
        elif isinstance(error, InvalidRequestError) and "already begun" in str(error):
            refused = self._refuse("tried to begin a transaction of its own")
        else:
            return error
        refused.__cause__ = error
        return refused

    def check(self) -> None:
        if self.refused is not None:
            raise self.refused
        if self._transaction is None or not self._transaction.is_active:
            raise self.ended()
