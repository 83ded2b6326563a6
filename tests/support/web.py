import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from tests.support.servers import HOST
from tests.support.waiting import eventually


@asynccontextmanager
async def serving(app):
    """Serves the app on a real socket, and gives its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server((HOST, 0)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            await eventually(lambda: server.started)
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task
