"""Atomic, fenced operations on Redis, PostgreSQL and SQLite. The stores know no saga rules."""

import re
from importlib.util import find_spec

from asyncreactor.stores.protocol import CredentialProvider, Store, redact


def is_postgres(url: str) -> bool:
    return re.match(r"(?i)postgres(ql)?(\+\w+)?://", url) is not None


def make_store(
    url: str, namespace: str, credential_provider: CredentialProvider | None = None
) -> Store:
    """The store that `url` names, not yet opened."""
    if not isinstance(url, str):
        # Its type alone, since a client's repr may show a password.
        given = f"{type(url).__module__}.{type(url).__qualname__}"
        raise TypeError(
            f"Runtime() takes a store's URL as text, not a {given}, and makes its own connections. "
            'Pass a URL such as "redis://host:6379" or "sqlite:///runs.db", and for a login that '
            "rotates add credential_provider=."
        )
    scheme = url.partition("://")[0].lower()
    if scheme in ("sqlite", "memory"):
        from asyncreactor.stores.sqlite.store import SqliteStore

        if credential_provider is not None:
            raise ValueError(
                f"credential_provider= is for a server, but the store is {redact(url)!r}. Pass a "
                "Redis or PostgreSQL URL, or leave the provider out."
            )
        return SqliteStore(url, namespace)
    if scheme == "unix" or scheme.partition("+")[0] in ("redis", "rediss"):
        # Importing redis-py takes a while, and an embedded runtime has no use for it.
        from asyncreactor.stores.redis.store import RedisStore

        return RedisStore(url, namespace, credential_provider)
    if is_postgres(url):
        if find_spec("psycopg") is None:
            raise ValueError(f"{redact(url)!r} needs psycopg. Install the `postgres` extra.")
        from asyncreactor.stores.postgres.store import PostgresStore

        return PostgresStore(url, namespace, credential_provider)
    raise ValueError(
        f"{redact(url)!r} is not a store URL. Use redis://, rediss://, unix://, redis+sentinel://, "
        "redis+cluster://, postgresql://, sqlite:///file or memory://."
    )
