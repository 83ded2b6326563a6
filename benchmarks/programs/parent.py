"""The child's side of the conversation with the suite that started it."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from typing import Any


class Parent:
    def __init__(self) -> None:
        # Messages get a private copy of standard output, so that no library's log can mix in.
        self._messages = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self._messages, flush=True)

    async def requests(self) -> AsyncIterator[Any]:
        """Each message from the parent, until it goes away."""
        reader = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
        )
        async for line in reader:
            yield json.loads(line)
