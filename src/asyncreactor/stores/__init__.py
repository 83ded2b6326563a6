"""Atomic, fenced operations on Redis and SQLite. The stores know no saga rules."""

from asyncreactor.stores.protocol import Store, redact


def make_store(url: str, namespace: str) -> Store:
    """The store that `url` names, not yet opened."""
    scheme = url.partition("://")[0].lower()
    if scheme in ("sqlite", "memory"):
        from asyncreactor.stores.sqlite.store import SqliteStore

        return SqliteStore(url, namespace)
    if scheme == "unix" or scheme.partition("+")[0] in ("redis", "rediss"):
        # Importing redis-py takes a while, and an embedded runtime has no use for it.
        from asyncreactor.stores.redis.store import RedisStore

        return RedisStore(url, namespace)
    raise ValueError(
        f"{redact(url)!r} is not a store URL. Use redis://, rediss://, unix://, redis+sentinel://, "
        "redis+cluster://, sqlite:///file or memory://."
    )
