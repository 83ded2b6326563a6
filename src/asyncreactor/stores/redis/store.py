"""Sends operations to Redis."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from zlib import crc32

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError, ResponseError

from asyncreactor.stores.ops import OK, Op
from asyncreactor.stores.protocol import WORK, CredentialProvider, Lane, Unreachable, redact
from asyncreactor.stores.redis import appending, script
from asyncreactor.stores.redis.exchange import ask, exchange, is_cross_slot, is_redirection
from asyncreactor.stores.redis.layout import Layout, partitions_key, survey
from asyncreactor.stores.redis.script import Call
from asyncreactor.stores.redis.server import check_wait, describe_server
from asyncreactor.stores.redis.subscription import subscribe
from asyncreactor.stores.redis.topology import TROUBLE, Node, topology
from asyncreactor.stores.redis.url import parse

_PATIENCE = 5.0
#: How long a call waits for a search for the primaries, before it tries the ones it knows.
_GLANCE = 0.1
#: A brace in a namespace would be taken for the hash tag.
_ESCAPES = str.maketrans({"%": "%25", "{": "%7B", "}": "%7D"})

_Answer = tuple[int | None, list[Any]]


class RedisStore:
    def __init__(self, url: str, namespace: str, provider: CredentialProvider | None) -> None:
        settings = parse(url, provider)
        self.partitions = settings.partitions
        self._shown = redact(url)
        self._replicas = settings.wait_replicas
        self._topology = topology(settings)
        self._namespace = namespace.translate(_ESCAPES)
        self._channels = f"{self._namespace}:hints:"
        self._connections: dict[tuple[Lane, Node], AbstractConnection] = {}
        self._home = partitions_key(self._namespace)
        #: Known while the store is open.
        self._layout: Layout | None = None
        self._lost_track = False

    async def open(self) -> int:
        try:
            async with asyncio.timeout(_PATIENCE):
                await self._topology.refresh()
                async with self._connected() as connection:
                    layout = await self._survey(connection)
                    if self._replicas:
                        await check_wait(connection)
                    for source in (script.SOURCE, appending.SOURCE):
                        await ask(connection, "SCRIPT", "LOAD", source)
                    seconds, micros = await ask(connection, "TIME")
        except BaseException as error:
            await self.close()
            if isinstance(error, TROUBLE):
                raise self._unreachable(error) from None
            raise
        self._layout, self.partitions = layout, len(layout.prefixes)
        return int(seconds) * 1000 + int(micros) // 1000

    async def _survey(self, connection: AbstractConnection) -> Layout:
        cluster = self._topology.sharded
        return await survey(connection, self._namespace, self.partitions, cluster=cluster)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[AbstractConnection]:
        """A connection of its own, to the primary that has the number of partitions."""
        connection = self._topology.connection(self._topology.node_of(self._home))
        try:
            yield connection
        finally:
            await connection.disconnect(nowait=True)

    async def close(self) -> None:
        self._layout = None
        while self._connections:
            await self._connections.popitem()[1].disconnect(nowait=True)
        await self._topology.close()

    def _unreachable(self, problem: object) -> Unreachable:
        if is_redirection(problem):
            fix = "Begin the URL with redis+cluster:// or rediss+cluster://."
            problem = (
                f"a slot has moved ({problem})"
                if self._topology.sharded
                else f"this server is a node of a Cluster. {fix}"
            )
        return Unreachable(f"{self._shown}: {str(problem) or 'no answer in time'}")

    async def execute(self, ops: Sequence[Op[Any]], lane: Lane, timeout: float) -> _Answer:
        deadline = asyncio.get_running_loop().time() + timeout
        if self._lost_track and self._layout:
            self._lost_track = False
            await asyncio.wait([self._topology.start_refresh()], timeout=min(timeout / 2, _GLANCE))
        if not ((layout := self._layout) and ops):
            return None, [self._unreachable("the store is closed")] * len(ops)
        prefixes, count = layout.prefixes, self.partitions
        try:
            call: Call = [
                (
                    prefixes[
                        key if isinstance(key := op.key, int) else crc32(key.encode()) % count
                    ],
                    op,
                )
                for op in ops
            ]
            if len(call) == 1 and await self._appended(*call[0], layout, lane, deadline):
                return None, [OK]
            if not layout.together:
                return await self._scatter(call, layout, lane, deadline)
            return await self._send(self._topology.node_of(""), [call], layout, lane, deadline)
        except script.UNSENDABLE:
            faults = [script.fault(op) for op in ops]
            if not any(faults):
                raise
        sound = [op for op, fault in zip(ops, faults, strict=True) if not fault]
        now, replies = await self.execute(sound, lane, timeout)
        rest = iter(replies)
        return now, [fault or next(rest) for fault in faults]

    async def _appended(
        self, prefix: str, op: Op[Any], layout: Layout, lane: Lane, deadline: float
    ) -> bool:
        """Whether the short cut stored it. The full call deals with any trouble."""
        if self._replicas or layout.escapes_braces or not (words := appending.request(prefix, op)):
            return False
        node = self._topology.node_of(prefix)
        connection = self._connections.get((lane, node))
        if connection is None or not connection.is_connected:
            return False
        try:
            async with self._topology.patience(node, deadline):
                [response] = await exchange(connection, [words])
                if isinstance(response, NoScriptError):
                    await ask(connection, "SCRIPT", "LOAD", appending.SOURCE)
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if not isinstance(error, TROUBLE):
                raise
            return False
        return bool(response == appending.APPENDED)

    async def _scatter(self, call: Call, layout: Layout, lane: Lane, deadline: float) -> _Answer:
        """One call for each partition, pipelined to each shard, and all shards at once."""
        places: dict[Node, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for at, (prefix, _) in enumerate(call):
            places[self._topology.node_of(prefix)][prefix].append(at)
        sends = [
            self._send(
                node,
                [[call[at] for at in group] for group in groups.values()],
                layout,
                lane,
                deadline,
            )
            for node, groups in places.items()
        ]
        if len(sends) == 1:
            answers: Sequence[_Answer | BaseException] = [await sends[0]]
        else:
            answers = await asyncio.gather(*sends, return_exceptions=True)
        times, replies = [], [None] * len(call)
        for groups, answer in zip(places.values(), answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            times.append(answer[0])
            order = (at for group in groups.values() for at in group)
            for at, reply in zip(order, answer[1], strict=True):
                replies[at] = reply
        return min(filter(None, times), default=None), replies

    async def _send(
        self, node: Node, calls: list[Call], layout: Layout, lane: Lane, deadline: float
    ) -> _Answer:
        waits = self._replicas > 0 and lane != "read"
        requests = [
            script.request(call, self._channels, waits=waits, escapes_braces=layout.escapes_braces)
            for call in calls
        ]
        if waits:
            requests.append(script.wait(self._replicas, 0.8 * _until(deadline)))
        known = self._connections.get((lane, node))
        connection = self._connections[lane, node] = known or self._topology.connection(node)
        try:
            async with self._topology.patience(node, deadline):
                if known and not known.is_connected:
                    await self._confirm(layout, deadline)
                responses = await exchange(connection, requests)
                if NoScriptError in map(type, responses):
                    await self._confirm(layout, deadline)
                    await ask(connection, "SCRIPT", "LOAD", script.SOURCE)
                    responses = await _repeat_unknown(connection, requests, responses)
                if layout.together and is_cross_slot(responses[0]):
                    await self._confirm(layout, deadline)
            if waits:
                responses = self._if_replicated(responses.pop(), responses)
        except BaseException as error:
            await connection.disconnect(nowait=True)  # Replies may still be on their way.
            if not isinstance(error, TROUBLE):
                raise
            responses = [error] * len(calls)
        now, replies = None, []
        for call, response in zip(calls, responses, strict=True):
            if isinstance(response, BaseException):
                # A redirection is among these. The caller repeats the operation in any case.
                self._lost_track = True
                replies += [self._unreachable(response)] * len(call)
            else:
                now, found = script.replies(call, response)
                replies += found
        return now, replies

    async def _confirm(self, layout: Layout, deadline: float) -> None:
        """Raises if the server has been sharded, or has lost the number of partitions."""
        found = layout
        with suppress(*TROUBLE):  # In a Cluster it is on a shard that this call may not need.
            async with asyncio.timeout(_until(deadline) / 4), self._connected() as connection:
                found = await self._survey(connection)
        if found.prefixes != layout.prefixes:
            raise ResponseError(
                f"the namespace was made anew with {len(found.prefixes)} partitions, and this "
                f"process has {self.partitions}. Restart it."
            )
        if found != layout:
            self._layout = self._layout and found
            raise ResponseError("the server has changed how it spreads keys")

    def _if_replicated(self, confirmed: Any, responses: list[Any]) -> list[Any]:
        if isinstance(confirmed, int):
            if confirmed >= self._replicas:
                return responses
            confirmed = ResponseError(f"{confirmed} of {self._replicas} replicas confirmed a write")
        return [found if isinstance(found, ResponseError) else confirmed for found in responses]

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        numbers = {tag: n for n, tag in enumerate(script.hash_tags(self.partitions))}

        def translate(text: str) -> None:
            """The script knows a partition by its tag, and a worker by its number."""
            match text.split(" ", 2):
                case [due, tag, queue] if tag in numbers and due.isdecimal():
                    deliver(f"{due} {numbers[tag]} {queue}")
                case _:  # Channels are shared by all the databases of a server.
                    deliver("")

        try:
            relay = translate if channel == WORK else deliver
            await subscribe(self._topology, self._any_key(), self._channels + channel, relay)
        except TROUBLE as error:
            raise self._unreachable(error) from None

    def _any_key(self) -> str:
        if self._layout is None:
            raise self._unreachable("the store is closed")
        return self._layout.prefixes[0]

    async def diagnose(self) -> dict[str, str]:
        self._any_key()
        try:
            async with asyncio.timeout(_PATIENCE), self._connected() as connection:
                found = await describe_server(connection)
        except TROUBLE as error:
            raise self._unreachable(error) from None
        return found | {"partitions": str(self.partitions), "wait_replicas": str(self._replicas)}


def _until(deadline: float) -> float:
    return deadline - asyncio.get_running_loop().time()


async def _repeat_unknown(
    connection: AbstractConnection, requests: list[bytes], responses: list[Any]
) -> list[Any]:
    """Behind a proxy only some shards may have lacked the script. A `WAIT` is always repeated."""
    again = [n for n, found in enumerate(responses) if isinstance(found, NoScriptError | int)]
    repeated = dict(
        zip(again, await exchange(connection, [requests[n] for n in again]), strict=True)
    )
    return [repeated.get(n, response) for n, response in enumerate(responses)]
