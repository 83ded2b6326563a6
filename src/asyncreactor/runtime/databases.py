"""`Runtime(database=)` and `session=`, as far as they can go without SQLAlchemy."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from sqlalchemy.ext import asyncio as sql

    from asyncreactor.runtime.application import Application

Engine: TypeAlias = "sql.AsyncEngine | sql.async_sessionmaker[Any]"
Session: TypeAlias = "sql.AsyncSession | sql.AsyncConnection | sql.async_scoped_session[Any]"


def application(given: object, namespace: str, shared: bool = False) -> "Application | None":
    if given is None:
        return None
    try:
        from asyncreactor.runtime.application import Application
    except ImportError as error:
        raise ImportError(
            "database= needs SQLAlchemy with its asyncio support. Install asyncreactor[sql].",
            name=error.name,
        ) from error
    return Application(given, namespace, shared)
