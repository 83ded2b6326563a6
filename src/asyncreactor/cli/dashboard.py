"""`asyncreactor dashboard`: serve the dashboard on this machine only."""

import socket
from typing import Annotated

from cyclopts import Parameter, validators

from asyncreactor.cli._store import ANYWHERE, Where, opened
from asyncreactor.cli._terminal import CommandError, say

_LOOPBACK = "127.0.0.1"


async def dashboard(
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))] = 8765,
    allow_actions: bool = False,
    where: Where = ANYWHERE,
) -> None:
    """Serve the dashboard on 127.0.0.1, until Ctrl-C.

    Parameters
    ----------
    port
        The port to listen on, or 0 for any free one.
    allow_actions
        Let anyone on this machine act on runs and schedules. Actions that run steps or hooks need
        --app. Without this, the dashboard is read-only.
    """
    try:
        import uvicorn

        from asyncreactor.dashboard import create_dashboard
        from asyncreactor.dashboard.access import ACTIONS
    except ImportError as error:
        raise CommandError(
            f"the dashboard needs {error.name}. Install asyncreactor[dashboard]."
        ) from None
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise CommandError(f"cannot listen on port {port}: {error.strerror}. See --port.") from None
    with listener:
        async with opened(where.existing()) as runtime:
            authorize = (lambda request, action: True) if allow_actions else None
            # A web page can point its own name at 127.0.0.1, but cannot forge the Host header.
            hosts = [_LOOPBACK, "localhost"]
            app = create_dashboard(runtime, authorize, hosts=hosts, more_actions=ACTIONS)
            config = uvicorn.Config(
                app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5
            )
            mode = "with actions" if allow_actions else "read-only"
            say(f"The dashboard is at http://{_LOOPBACK}:{listener.getsockname()[1]}/ ({mode})")
            await uvicorn.Server(config).serve([listener])
