"""A TCP relay to a loopback port that counts round trips and can delay each request."""

import asyncio
import selectors
from typing import cast

from benchmarks.programs.parent import Parent

HOST = "127.0.0.1"


def new_loop() -> asyncio.AbstractEventLoop:
    # epoll rounds a timeout up to whole milliseconds, which could double a 1 ms delay.
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


class Relay:
    def __init__(self, port: int, delay: float) -> None:
        self.port = port
        self.delay = delay
        self.round_trips = 0


class FromClient(asyncio.Protocol):
    """A round trip begins with a connection's first bytes, or the first after a reply."""

    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self.answered = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client = cast("asyncio.Transport", transport)
        self.client.pause_reading()
        self.connecting = asyncio.create_task(self.connect())

    async def connect(self) -> None:
        loop = asyncio.get_running_loop()
        self.server, _ = await loop.create_connection(
            lambda: FromServer(self), HOST, self.relay.port
        )
        self.client.resume_reading()

    def data_received(self, data: bytes) -> None:
        self.relay.round_trips += self.answered
        self.answered = False
        asyncio.get_running_loop().call_later(self.relay.delay, self.server.write, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.connecting.add_done_callback(lambda _: self.server.close())


class FromServer(asyncio.Protocol):
    def __init__(self, link: FromClient) -> None:
        self.link = link

    def data_received(self, data: bytes) -> None:
        self.link.answered = True
        self.link.client.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.link.client.close()


async def main(parent: Parent, port: int, delay: float) -> None:
    relay = Relay(port, delay)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: FromClient(relay), HOST, 0, backlog=512)
    parent.send(server.sockets[0].getsockname()[1])
    async for _ in parent.requests():
        parent.send(relay.round_trips)
