"""The options that say which store a command works on."""

import asyncio
import shlex
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, cast

from cyclopts import Group, Parameter

from asyncreactor import Runtime
from asyncreactor.cli._app import load_runtime
from asyncreactor.cli._terminal import CommandError, say
from asyncreactor.definition.checks import is_unicode
from asyncreactor.owner.unknown_keys import collecting_unknown_keys
from asyncreactor.stores import is_postgres
from asyncreactor.stores.protocol import redact
from asyncreactor.stores.sqlite.store import SqliteStore


def _require_unicode(_: object, text: str | None) -> None:
    if text is not None and not is_unicode(text):
        raise ValueError("It is not valid Unicode.")


Json = Annotated[bool, Parameter(name="--json", help="Print JSON instead of text.")]
RunId = Annotated[
    str,
    Parameter(
        name="ID", help="The run's id.", allow_leading_hyphen=True, validator=_require_unicode
    ),
]
OptionalRunId = Annotated[
    str | None,
    Parameter(
        name="ID",
        help="The run's id. Without one, it acts on all the runs that the filters choose.",
        allow_leading_hyphen=True,
        validator=_require_unicode,
    ),
]


@Parameter(name="*", group=Group("Store", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Where:
    """
    Parameters
    ----------
    url
        The store. By default ASYNCREACTOR_URL, or else the SQLite file under .asyncreactor/.
    namespace
        The store's namespace, if it is not the default one.
    app
        The application's Runtime, as module:name, instead of --url and --namespace. Commands that
        run steps or hooks need it.
    """

    url: str | None = None
    namespace: str | None = None
    app: str | None = None

    def runtime(self) -> Runtime:
        if self.app is not None:
            if self.url is not None or self.namespace is not None:
                raise CommandError(
                    "--app says which store to use. Leave out --url and --namespace."
                )
            return load_runtime(self.app)
        if self.url == "":  # An unset shell variable must not lead to another store.
            raise CommandError("--url is empty.")
        options: dict[str, Any] = {} if self.namespace is None else {"namespace": self.namespace}
        try:
            return Runtime(self.url, **options)
        except (ValueError, ImportError) as error:
            raise CommandError(error) from None

    def command(self, *words: str, runs_code: bool = False) -> str:
        """Another command for the same store, as it would be typed."""
        if self.app is not None or runs_code:
            return shlex.join(["asyncreactor", *words, "--app", self.app or "MODULE:RUNTIME"])
        url = () if self.url is None else ("--url", redact(self.url))
        namespace = () if self.namespace is None else ("--namespace", self.namespace)
        return shlex.join(["asyncreactor", *words, *url, *namespace])

    def existing(self) -> Runtime:
        """Opening a mistyped path or schema would make an empty store, in which all seems well."""
        runtime = self.runtime()
        store = runtime._store
        if self.app is None:
            forbid_migrations(runtime)
        file = store._path if isinstance(store, SqliteStore) else None
        if self.app is None and file is not None and not file.exists():
            raise CommandError(f"there is no store at {file}. Pass --url or --app.")
        return runtime


ANYWHERE = Where()


def forbid_migrations(runtime: Runtime) -> Runtime:
    if is_postgres(runtime._url):
        from asyncreactor.stores.postgres.store import PostgresStore

        cast(PostgresStore, runtime._store).migrates = False
    return runtime


@asynccontextmanager
async def opened(runtime: Runtime) -> AsyncIterator[Runtime]:
    """Open a runtime. Like Ctrl-C, SIGTERM then aborts what is running before the command ends."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    terminated = False

    def terminate() -> None:
        nonlocal terminated
        terminated = True
        if task is not None:
            task.cancel()

    try:
        async with runtime:
            loop.add_signal_handler(signal.SIGTERM, terminate)
            with collecting_unknown_keys() as ignored:
                try:
                    yield runtime
                finally:
                    for place in ignored:
                        warning = f"Warning: `{place}` was ignored, as its type has no such field."
                        say(warning, stderr=True)
    except asyncio.CancelledError:
        if terminated:
            sys.exit(128 + signal.SIGTERM)
        raise
    finally:
        loop.remove_signal_handler(signal.SIGTERM)
