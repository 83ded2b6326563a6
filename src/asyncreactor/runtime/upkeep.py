"""Clears away what has expired, in every process, so that no worker is needed for it."""

import asyncio
from contextlib import suppress

from asyncreactor.errors import ReactorError
from asyncreactor.execution.host import Host
from asyncreactor.stores import ops

_LONGEST_PAUSE = 60.0


async def keep_tidy(host: Host) -> None:
    link = host.link
    pause = min(link.ttl / 3000, _LONGEST_PAUSE)
    while True:
        await asyncio.sleep(pause)
        partitions = list(range(link.store.partitions))
        with suppress(ReactorError):
            while partitions:
                replies = await asyncio.gather(*(link.ask(ops.Tidy(n)) for n in partitions))
                host.nudge([run_id for reply in replies for run_id in reply.wake])
                partitions = [n for n, reply in zip(partitions, replies, strict=True) if reply.more]
