"""A TCP proxy on loopback that delays, cuts and loses traffic, and counts round trips.

async with Proxy(redis_url) as proxy, Runtime(proxy.url):
    proxy.drop_reply(b"EVALSHA", skip=2)
"""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.servers import HOST


@dataclass
class _Connection:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    request: bytearray | None = None  # What the client has sent since the last reply.

    def abort(self):
        self.client.transport.abort()
        self.server.transport.abort()


class Proxy:
    """Stands in front of the server at `url`.

    A *request* is all that a client sends before the server next answers on that connection,
    so a pipeline is one request and one round trip.
    """

    def __init__(self, url, *, delay=0.0):
        self.delay = delay  # Seconds added on the way to the server.
        self.requests = []  # Those that the server has answered.
        self.dropped = []  # Those whose reply was lost.
        self._target = urlsplit(url)
        self._connections = []
        self._tasks = set()
        self._refusing = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._drop = None

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, HOST, 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exc_info):
        self._listener.close()
        self.cut()
        self._flowing.set()
        await asyncio.gather(*self._tasks)
        await self._listener.wait_closed()

    @property
    def url(self):
        credentials, at, _ = self._target.netloc.rpartition("@")
        return self._target._replace(netloc=f"{credentials}{at}{HOST}:{self.port}").geturl()

    @property
    def round_trips(self):
        return len(self.requests)

    @property
    def connections(self):
        return len(self._connections)

    def cut(self):
        """Break every connection, and each new one until `restore()`."""
        self._refusing = True
        for connection in self._connections:
            connection.abort()

    def stall(self):
        """Keep connections open but pass nothing on until `restore()`."""
        self._flowing.clear()

    def restore(self):
        self._refusing = False
        self._flowing.set()

    def drop_reply(self, containing=b"", *, skip=0):
        """Let the server apply one request, then break that connection before the reply.

        It is the first request with these bytes in it, after `skip` such requests.
        """
        self._drop = (containing, skip)

    def _accept(self, reader, writer):
        task = asyncio.create_task(self._serve(reader, writer), name="proxy connection")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, from_client, client):
        try:
            address = self._target.hostname, self._target.port or 6379
            from_server, server = await asyncio.open_connection(*address)
        except OSError:
            client.transport.abort()
            return
        connection = _Connection(client, server)
        if self._refusing:
            connection.abort()
            return
        self._connections.append(connection)
        try:
            await asyncio.gather(
                self._pump(connection, from_client, self._to_server),
                self._pump(connection, from_server, self._to_client),
            )
        finally:
            self._connections.remove(connection)

    async def _pump(self, connection, reader, forward):
        try:
            while data := await reader.read(1 << 20):
                await self._flowing.wait()
                await forward(connection, data)
        except OSError:
            connection.abort()
        connection.client.close()
        connection.server.close()

    async def _to_server(self, connection, data):
        if self.delay:
            await asyncio.sleep(self.delay)
        if connection.request is None:
            connection.request = bytearray()
        connection.request += data
        connection.server.write(data)
        await connection.server.drain()

    async def _to_client(self, connection, data):
        if connection.request is not None:
            request, connection.request = bytes(connection.request), None
            self.requests.append(request)
            if self._chosen(request):
                self.dropped.append(request)
                raise ConnectionAbortedError
        connection.client.write(data)
        await connection.client.drain()

    def _chosen(self, request):
        if self._drop is None or self._drop[0] not in request:
            return False
        containing, skip = self._drop
        self._drop = (containing, skip - 1) if skip else None
        return not skip
