"""A Redis server behind a relay, to count its round trips or to make it seem further away."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from benchmarks.harness import servers
from benchmarks.harness.children import Child, child


@dataclass(frozen=True)
class RelayedRedis:
    url: str
    direct_url: str
    relay: Child

    async def round_trips(self) -> int:
        """How many have passed so far, on all connections together."""
        return int(await self.relay.ask())


@asynccontextmanager
async def relayed_redis(delay: float = 0) -> AsyncIterator[RelayedRedis]:
    with servers.redis() as url:
        async with child("proxy", port=urlsplit(url).port, delay=delay) as relay:
            yield RelayedRedis(f"redis://{servers.HOST}:{await relay.receive()}", url, relay)
