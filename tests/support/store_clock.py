"""Move the clock of a real store, which every runtime follows."""

import hashlib
import time

from asyncreactor.stores.redis import script
from asyncreactor.stores.sqlite.store import SqliteStore
from tests.support.postgres_schemas import set_clock


class StoreClock:
    """Leases lapse by this clock too, so give runtimes a `lease_ttl` longer than is skipped."""

    def __init__(self, url, monkeypatch):
        self._skipped = 0
        self._patch = monkeypatch.setattr
        self._url = url
        self._source = script.SOURCE
        if url.startswith("sqlite"):
            shared = property(lambda store: self._time, lambda store, own: None)
            monkeypatch.setattr(SqliteStore, "clock", shared, raising=False)

    def _move_the_script(self):
        real = b"local clock = call('TIME')\n"
        assert self._source.count(real) == 1
        source = self._source.replace(real, real + b"clock[1] = clock[1] + %d\n" % self._skipped)
        self._patch(script, "SOURCE", source)
        self._patch(script, "DIGEST", hashlib.sha1(source).hexdigest().encode())

    def _time(self):
        return time.time() + self._skipped

    async def skip(self, seconds, *runtimes):
        """Move it by whole seconds, and have these runtimes notice."""
        self._skipped += seconds
        if self._url.startswith("postgres"):
            set_clock(self._url, f"{{real}} + {self._skipped * 1000}")
        elif not self._url.startswith("sqlite"):
            self._move_the_script()
        for runtime in runtimes:
            await runtime.gates()  # Every reply tells the time.
