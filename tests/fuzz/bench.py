"""The stores that the targets work on."""

import shutil
from contextlib import AsyncExitStack
from functools import cache

from asyncreactor import Runtime
from tests.compatibility import dumps
from tests.compatibility import flow_sagas as flow
from tests.compatibility import sagas as s

FORMATS = ("1", "2", "2_service")
REACTORS = [*s.REACTORS, s.ask, s.racing, flow.endless, flow.flowing]


class Bench(AsyncExitStack):
    """`url` is a store of any kind. The stored runs of each format are in SQLite, in `folder`."""

    def __init__(self, folder, url="memory://", namespace="fuzz"):
        super().__init__()
        self.runtime = Runtime(url, namespace=namespace, keys=[])
        self._folder = folder
        self._original = cache(self._restore)
        self._opened = {}

    async def __aenter__(self):
        await self.enter_async_context(self.runtime)
        for n in range(3):
            await self.runtime.start("absent", id=f"order-{n}", labels={"shop": "lisbon"})
        return self

    def _restore(self, format):
        file = self._folder / f"original-{format}.db"
        dumps.restore(f"sqlite:///{file}", dumps.NAMESPACE, format)
        return file

    def copy(self, format, name="copy"):
        """The URL of a fresh copy of a format's stored runs."""
        return f"sqlite:///{shutil.copy(self._original(format), self._folder / f'{name}.db')}"

    async def shared(self, format):
        """An open runtime on a format's stored runs, for inputs that leave them as they are."""
        if format not in self._opened:
            runtime = runtime_on(self.copy(format, f"shared-{format}"))
            self._opened[format] = await self.enter_async_context(runtime)
        return self._opened[format]


def runtime_on(url):
    options = {"namespace": dumps.NAMESPACE, "reactors": REACTORS, "state": s.World()}
    return Runtime(f"{url}?synchronous=normal", keys=[], **options)
