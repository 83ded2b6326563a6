"""Sends operations to Redis."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode
from zlib import crc32

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError, RedisClusterException, RedisError, ResponseError

from asyncreactor.stores.ops import Op
from asyncreactor.stores.protocol import WORK, Lane, Unreachable, redact
from asyncreactor.stores.redis import script
from asyncreactor.stores.redis.topology import topology

_TROUBLE = (RedisError, RedisClusterException, OSError, TimeoutError)
_OWN_OPTIONS = {"partitions": 16, "wait_replicas": 0}
_MOST_PARTITIONS = 1024
_PATIENCE = 5.0
_PING_EVERY = 10.0
_SETTINGS = ("appendonly", "appendfsync", "save", "maxmemory", "maxmemory-policy")

_Call = list[tuple[str, Op[Any]]]


class RedisStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._shown = redact(url)
        base, _, query = url.partition("?")
        options = dict(parse_qsl(query))
        own = {name: options.pop(name, str(value)) for name, value in _OWN_OPTIONS.items()}
        if not all(map(str.isdecimal, own.values())) or not (
            0 < int(own["partitions"]) <= _MOST_PARTITIONS
        ):
            raise ValueError(
                f"{self._shown!r}: partitions= is a number from 1 to {_MOST_PARTITIONS}, and "
                "wait_replicas= a number of replicas"
            )
        self.partitions, self._replicas = int(own["partitions"]), int(own["wait_replicas"])
        try:
            self._topology = topology(f"{base}?{urlencode(options)}")
        except TypeError as error:
            raise ValueError(f"{self._shown!r} has an unknown option: {error}") from None
        self._namespace = namespace
        self._channels = f"{namespace}:hints:".encode()
        self._connections: dict[tuple[str, str], AbstractConnection] = {}
        self._prefixes: list[str] = []
        self._lost_track = False
        self._refreshing = asyncio.Lock()

    async def open(self) -> int:
        try:
            async with asyncio.timeout(_PATIENCE):
                await self._topology.refresh()
                self.partitions = await self._agree_on_partitions()
                self._tags = script.hash_tags(self.partitions)
                self._prefixes = [f"{self._namespace}:{{{tag}}}:" for tag in self._tags]
                await self._ask(self._prefixes[0], "SCRIPT", "LOAD", script.SOURCE)
                seconds, micros = await self._ask(self._prefixes[0], "TIME")
        except _TROUBLE as error:
            raise self._unreachable(error) from None
        except TypeError as error:
            raise ValueError(f"{self._shown!r} has an unknown option: {error}") from None
        return int(seconds) * 1000 + int(micros) // 1000

    async def _agree_on_partitions(self) -> int:
        key = f"{self._namespace}:{{namespace}}:partitions"
        recorded = await self._ask(key, "SET", key, self.partitions, "NX", "GET")
        return int(recorded or self.partitions)

    async def _ask(self, key: str, *words: Any) -> Any:
        """One command on a connection of its own, to the primary that has `key`."""
        connection = self._topology.connection(self._topology.node_of(key))
        try:
            await connection.connect()
            await connection.send_command(*words)
            return await connection.read_response()
        finally:
            await connection.disconnect(nowait=True)

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].disconnect(nowait=True)
        await self._topology.close()

    def _unreachable(self, error: BaseException) -> Unreachable:
        return Unreachable(f"{self._shown}: {str(error) or 'no answer in time'}")

    async def execute(
        self, ops: Sequence[Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        if self._lost_track:
            with suppress(*_TROUBLE):
                async with asyncio.timeout(timeout):
                    await self._refresh()
        prefixes, count = self._prefixes, self.partitions
        routed = [
            (prefixes[crc32(op.key.encode()) % count if type(op.key) is str else op.key], op)  # type: ignore[index]
            for op in ops
        ]
        if not self._topology.sharded:
            return await self._send(lane, self._topology.node_of(""), [routed], timeout)
        places: dict[str, list[int]] = defaultdict(list)
        for at, (prefix, _) in enumerate(routed):
            places[prefix].append(at)
        by_node: dict[str, list[list[int]]] = defaultdict(list)
        for prefix, group in places.items():
            by_node[self._topology.node_of(prefix)].append(group)
        answers = await asyncio.gather(
            *(
                self._send(lane, node, [[routed[at] for at in group] for group in groups], timeout)
                for node, groups in by_node.items()
            )
        )
        order = [at for groups in by_node.values() for group in groups for at in group]
        replies = dict(zip(order, (r for _, found in answers for r in found), strict=True))
        now = min((now for now, _ in answers if now is not None), default=None)
        return now, [replies[at] for at in range(len(ops))]

    async def _send(
        self, lane: Lane, node: str, calls: list[_Call], timeout: float
    ) -> tuple[int | None, list[Any]]:
        connection = self._connections.get((lane, node))
        try:
            if connection is None:
                connection = self._connections[lane, node] = self._topology.connection(node)
            async with asyncio.timeout(timeout):
                try:
                    return await self._exchange(connection, lane, calls, timeout, load=False)
                except NoScriptError:
                    # The server is new, or was flushed. It may have lost the partition count too.
                    await connection.disconnect(nowait=True)
                    await self._agree_on_partitions()
                    return await self._exchange(connection, lane, calls, timeout, load=True)
        except BaseException as error:
            if connection is not None:
                await connection.disconnect(nowait=True)  # Replies may still be on their way.
            if not isinstance(error, (*_TROUBLE, KeyError)):
                raise
            self._lost_track = True
            return None, [self._unreachable(error)] * sum(map(len, calls))

    async def _exchange(
        self,
        connection: AbstractConnection,
        lane: Lane,
        calls: list[_Call],
        timeout: float,
        *,
        load: bool,
    ) -> tuple[int, list[Any]]:
        waits = self._replicas > 0 and lane != "read"
        requests = [script.request(call, self._channels, waits=waits, load=load) for call in calls]
        if waits:
            patience = b"%d" % max(1, timeout * 800)
            requests.append(script.command(b"WAIT", b"%d" % self._replicas, patience))
        if not connection.is_connected:
            await connection.connect()
        await connection.send_packed_command(requests, check_health=False)
        now, replies = 0, []
        for call in calls:
            now, found = script.replies(call, await connection.read_response())
            replies += found
        if waits and (confirmed := await connection.read_response()) < self._replicas:
            raise ResponseError(f"only {confirmed} of {self._replicas} replicas confirmed a write")
        return now, replies

    async def _refresh(self) -> None:
        async with self._refreshing:
            await self._topology.refresh()
            self._lost_track = False

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        connection = None
        try:
            async with asyncio.timeout(_PATIENCE):
                await self._refresh()
                node = self._topology.node_of(self._prefixes[0])
                connection = self._topology.connection(node)
                await connection.connect()
                await connection.send_command("SUBSCRIBE", self._channels + channel.encode())
                await connection.read_response(push_request=True)
            deliver("")
            await self._relay(connection, node, deliver if channel != WORK else self._work(deliver))
        except _TROUBLE as error:
            raise self._unreachable(error) from None
        finally:
            if connection is not None:
                await connection.disconnect(nowait=True)

    def _work(self, deliver: Callable[[str], None]) -> Callable[[str], None]:
        """The script knows a partition by its tag, and a worker by its number."""

        def translate(text: str) -> None:
            due, tag, queue = text.split(" ", 2)
            deliver(f"{due} {self._tags.index(tag)} {queue}")

        return translate

    async def _relay(
        self, connection: AbstractConnection, node: str, deliver: Callable[[str], None]
    ) -> None:
        heard = checked = time.monotonic()
        pinged = False
        while node == self._topology.node_of(self._prefixes[0]):
            message = await connection.read_response(timeout=1, push_request=True)
            now = time.monotonic()
            if message is not None:
                heard, pinged = now, False
                if message[0] == b"message":
                    deliver(message[2].decode(errors="replace"))
            elif now - heard > _PING_EVERY:
                if pinged:
                    raise TimeoutError
                await connection.send_command("PING")
                heard, pinged = now, True
            if now - checked >= 1 and not self._topology.sharded:
                # A primary that Sentinel has replaced goes on accepting writes for some seconds.
                checked = now
                with suppress(*_TROUBLE):
                    await self._refresh()
        raise ConnectionError("the primary has changed")

    async def diagnose(self) -> dict[str, str]:
        found = {"store": "redis", "partitions": str(self.partitions)}
        found["wait_replicas"] = str(self._replicas)
        try:
            async with asyncio.timeout(_PATIENCE):
                lines = (await self._ask(self._prefixes[0], "INFO")).decode().splitlines()
                info = dict(line.split(":", 1) for line in lines if ":" in line)
                found["version"] = info.get("valkey_version") or info["redis_version"]
                found["replicas"] = info.get("connected_slaves", "0")
                found["appendonly"] = "yes" if info.get("aof_enabled") == "1" else "no"
                found["maxmemory-policy"] = info.get("maxmemory_policy", "")
                with suppress(ResponseError):  # Managed services often turn CONFIG off.
                    words = await self._ask(self._prefixes[0], "CONFIG", "GET", *_SETTINGS)
                    text = [word.decode() for word in words]
                    found |= zip(text[::2], text[1::2], strict=True)
        except _TROUBLE as error:
            raise self._unreachable(error) from None
        return found
