"""The parent's side of a child process. Messages are lines of JSON on its standard streams."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from benchmarks.harness.paths import ROOT, scratch


class ChildFailed(Exception):
    """A child ended when it owed a message."""


class Child:
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self.process = process
        self._log = log

    async def receive(self, limit: float = 60) -> Any:
        assert self.process.stdout
        line = await asyncio.wait_for(self.process.stdout.readline(), limit)
        if not line:
            status = await self.process.wait()
            raise ChildFailed(f"exit status {status}\n{self._log.read_text()[-3000:]}")
        return json.loads(line)

    async def ask(self, message: object = None, limit: float = 60) -> Any:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        return await self.receive(limit)


@asynccontextmanager
async def child(
    program: str, python: str | Path = sys.executable, **arguments: object
) -> AsyncIterator[Child]:
    """Run `main(parent, **arguments)` of a module in `programs`, and kill it on leaving."""
    with scratch() as directory, (directory / "log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            python,
            *("-m", "benchmarks.programs", program, json.dumps(arguments)),
            cwd=ROOT,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            limit=2**24,
        )
        try:
            yield Child(process, directory / "log")
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
