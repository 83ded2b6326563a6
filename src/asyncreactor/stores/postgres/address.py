"""Which server, database and schema a URL names, and how to log in there."""

import asyncio
import os
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from asyncreactor.stores.protocol import CredentialProvider, Unreachable, redact

_DEFAULT_SCHEMA = "asyncreactor"
_SCHEMA_OPTION = re.compile(r"(?<=[?&])schema=([^&]*)&?")
#: Seconds after which the next of several hosts is tried.
_PATIENCE_PER_HOST = 2


class Address:
    def __init__(self, url: str, provider: CredentialProvider | None = None) -> None:
        self.shown = redact(url)
        self._provider = provider
        if provider is not None and not callable(getattr(provider, "get_credentials", None)):
            raise TypeError(
                "credential_provider= takes an object whose get_credentials() returns "
                f"(password,) or (user, password), not a {type(provider).__name__}."
            )
        self.schema = [_DEFAULT_SCHEMA, *_SCHEMA_OPTION.findall(url)][-1]
        if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", self.schema):
            raise ValueError(
                f"{self.shown!r}: schema= takes up to 63 small letters, digits and underscores, "
                "and begins with neither a digit nor pg_."
            )
        # SQLAlchemy's URLs name a driver, as in postgresql+asyncpg://.
        rest = _SCHEMA_OPTION.sub("", url).partition("://")[2].rstrip("&?")
        try:
            self._options: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, ValueError) as error:
            # Any other complaint may quote the password.
            unknown = re.search(r'invalid URI query parameter: "\w+"', str(error))
            problem = unknown[0] if unknown else "percent-encode any of @ : / ? & % in its parts"
            raise ValueError(f"{self.shown!r} is not a URL that psql takes: {problem}.") from None

    @property
    def quoted_schema(self) -> str:
        return f'"{self.schema}"'

    async def connect(self) -> "psycopg.AsyncConnection[Any]":
        options: dict[str, Any] = self._defaults() | self._options | await self._login()
        options["client_encoding"] = "UTF8"
        return await psycopg.AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, **options
        )

    def _defaults(self) -> dict[str, Any]:
        options: dict[str, Any] = {"fallback_application_name": "asyncreactor"}
        if "," in self._options.get("host", os.environ.get("PGHOST", "")):
            options["connect_timeout"] = os.environ.get("PGCONNECT_TIMEOUT", _PATIENCE_PER_HOST)
        options["target_session_attrs"] = os.environ.get("PGTARGETSESSIONATTRS", "read-write")
        return options

    async def _login(self) -> dict[str, Any]:
        if self._provider is None:
            return {}
        try:
            given = await asyncio.to_thread(self._provider.get_credentials)
            # A bare token would be taken letter by letter.
            if not (isinstance(given, tuple | list) and len(given) in (1, 2)):
                kind = type(given).__name__
                raise TypeError(f"expected (password,) or (user, password), not a {kind}")
        except Exception as error:
            problem = f"the credential provider failed: {type(error).__name__}: {error}"
            raise Unreachable(problem) from error
        return dict(zip(("password", "user"), reversed(given), strict=False))
