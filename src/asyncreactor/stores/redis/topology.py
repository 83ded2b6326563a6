"""Finds the primary that has a key, through redis-py's clients."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import ConnectionPool, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection, SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff

from asyncreactor.stores.protocol import redact

# The store retries by itself and times whole round trips, so redis-py must do neither.
_DEFAULTS: dict[str, Any] = {"protocol": 2, "socket_timeout": None, "socket_connect_timeout": 5}
_DISCOVERY_TIMEOUT = 1.0


class Single:
    """One server."""

    #: Whether a script may touch only one partition.
    sharded = False

    def __init__(self, url: str) -> None:
        self._pool = ConnectionPool(**_options(url))

    async def refresh(self) -> None:
        """Look for the primaries again."""

    def node_of(self, key: str) -> str:
        return ""

    def connection(self, node: str) -> AbstractConnection:
        return self._pool.make_connection()  # type: ignore[no-any-return, no-untyped-call]

    async def close(self) -> None:
        pass


class Watched(Single):
    """`redis+sentinel://host:port,host:port/service/db`."""

    def __init__(self, url: str) -> None:
        hosts, path, options = _split(url, 26379)
        self._service, _, db = path.partition("/")
        if not self._service or not (db or "0").isdecimal():
            raise ValueError(f"{redact(url)!r} needs the service's name: ...:26379/mymaster[/db]")
        own = {n: options.pop(f"sentinel_{n}", None) for n in ("username", "password")}
        own |= {name: value for name, value in options.items() if name.startswith("ssl")}
        own |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _DISCOVERY_TIMEOUT)
        own |= {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
        self._sentinel: Any = Sentinel(hosts, sentinel_kwargs=own)
        self._pool = SentinelConnectionPool(  # type: ignore[no-untyped-call]
            self._service, self._sentinel, **options | {"db": int(db or 0)}
        )
        self._primary = ""

    async def refresh(self) -> None:
        self._primary = "{}:{}".format(*await self._sentinel.discover_master(self._service))

    def node_of(self, key: str) -> str:
        return self._primary

    async def close(self) -> None:
        for client in self._sentinel.sentinels:
            await client.aclose()


class Sharded(Single):
    """`redis+cluster://host:port,host:port`."""

    sharded = True

    def __init__(self, url: str) -> None:
        hosts, path, options = _split(url, 6379)
        if path not in ("", "0"):
            raise ValueError(f"{redact(url)!r} names a database, but a Cluster has only number 0")
        self._seeds = hosts
        self._options = options
        self._cluster: Any = None

    async def refresh(self) -> None:
        known = [(n.host, n.port) for n in self._cluster.get_nodes()] if self._cluster else []
        nodes = [ClusterNode(*host) for host in dict.fromkeys([*known, *self._seeds])]
        patience = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _DISCOVERY_TIMEOUT)
        cluster = RedisCluster(startup_nodes=nodes, **self._options | patience)
        try:
            await cluster.initialize()
            self._cluster = cluster
            self._nodes = {node.name: node for node in cluster.get_primaries()}
        finally:
            await cluster.aclose()  # Its slot map is all that is kept.

    def node_of(self, key: str) -> str:
        return str(self._cluster.get_node_from_key(key).name)

    def connection(self, node: str) -> AbstractConnection:
        found = self._nodes[node]
        timeouts = {name: self._options[name] for name in _DEFAULTS}
        return found.connection_class(**found.connection_kwargs | timeouts)  # type: ignore[no-any-return]


def _options(url: str) -> dict[str, Any]:
    return _DEFAULTS | {"retry": Retry(NoBackoff(), 0)} | dict(parse_url(url))


def _split(url: str, port: int) -> tuple[list[tuple[str, int]], str, dict[str, Any]]:
    """The hosts, path and connection options of a URL that may name several hosts."""
    scheme, _, rest = url.partition("://")
    rest, _, query = rest.partition("?")
    credentials, at, rest = rest.rpartition("@")
    hosts, _, path = rest.partition("/")
    options = _options(f"{scheme.partition('+')[0]}://{credentials}{at}?{query}")
    if options.pop("connection_class", None) is SSLConnection:
        options["ssl"] = True
    parts = [urlsplit(f"//{host}") for host in hosts.split(",")]
    return [(p.hostname or "localhost", p.port or port) for p in parts], unquote(path), options


def topology(url: str) -> Single:
    kind = url.partition("://")[0].lower().partition("+")[2]
    kinds = {"": Single, "sentinel": Watched, "cluster": Sharded}
    if kind not in kinds:
        raise ValueError(f"{redact(url)!r}: use redis://, redis+sentinel:// or redis+cluster://")
    return kinds[kind](url)
