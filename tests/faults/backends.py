"""A real store that serves one trial after another. Only its clock is replaced.

It has an event loop of its own, which runs while the simulation stands still. So to a trial, the
store answers in no time.
"""

import asyncio
import contextlib
import hashlib
import tempfile
import time
import uuid
from unittest.mock import patch

import redis

from asyncreactor.basics.clock import Clock
from asyncreactor.stores import make_store, ops
from asyncreactor.stores.postgres import store as postgres_store
from asyncreactor.stores.redis import script
from tests.support import postgres_schemas
from tests.support.postgres_server import shared_postgres
from tests.support.shared_redis import delete_namespace, shared_redis

STORES = ("sqlite", "redis", "postgres")
_PATIENCE = 60


class Backend:
    def __init__(self, url):
        self.url, self.namespace = url, f"faults-{uuid.uuid4().hex}"
        self.store = make_store(url, self.namespace)
        #: How far the store's clock has leapt ahead of the processes'.
        self.leap = 0.0
        self._clock, self._epoch = None, int(time.time())
        self._loop = asyncio.new_event_loop()
        self._subscriptions, self._listeners, self._hints = {}, {}, []
        self._hints_may_come = False

    def __enter__(self):
        with self.on_its_clock():
            self.finish(self.store.open())
        return self

    def __exit__(self, *_):
        async def close():
            for task in self._subscriptions.values():
                task.cancel()
            await asyncio.gather(*self._subscriptions.values(), return_exceptions=True)
            await self.store.close()

        self.finish(close())
        self._loop.close()

    def time(self):
        return self._epoch + (self._clock.now if self._clock else 0) + self.leap

    def finish(self, work):
        simulation = asyncio._get_running_loop()
        if task := simulation and asyncio.current_task():
            asyncio._leave_task(simulation, task)  # From Python 3.14, a thread has one at a time.
        asyncio._set_running_loop(None)
        try:
            return self._loop.run_until_complete(work)
        finally:
            asyncio._set_running_loop(simulation)
            if task:
                asyncio._enter_task(simulation, task)

    @contextlib.contextmanager
    def serving(self, clock, *, punctual):
        """Be empty, and on this clock. With `punctual`, no hint is late."""
        self._clock, self._epoch, self.leap = clock, int(time.time()), 0.0
        if punctual:
            clock.before_a_leap = self._await_hints
        with self.on_its_clock():
            try:
                yield
            finally:
                self._listeners.clear()
                self._await_hints()
                self.empty()
                self._clock = None

    def apply(self, batch, sender):
        if not batch:
            return None, []
        self.act_for(sender)
        answer = self.execute(batch)
        self._hints_may_come |= not all(isinstance(op, ops.Read | ops.Renew) for op in batch)
        self._pass_hints_on()
        return answer

    def execute(self, batch):
        return self.finish(self.store.execute(batch, "write", _PATIENCE))

    def _await_hints(self):
        if self._hints_may_come:
            self._hints_may_come = False
            self.catch_up()
            self._pass_hints_on()

    def _pass_hints_on(self):
        hints, self._hints = self._hints, []
        for channel, text in hints:
            for deliver in self._listeners.get(channel, ()):
                deliver(text)

    async def listen(self, channel, deliver):
        if channel not in self._subscriptions:
            self.finish(self._subscribe(channel))
        assert not self._subscriptions[channel].done(), self._subscriptions[channel].exception()
        listeners = self._listeners.setdefault(channel, [])
        listeners.append(deliver)
        try:
            deliver("")
            await asyncio.Future()
        finally:
            listeners.remove(deliver)

    async def _subscribe(self, channel):
        subscribed = asyncio.Event()

        def heard(text):
            if subscribed.is_set():
                self._hints.append((channel, text))
            subscribed.set()

        self._subscriptions[channel] = asyncio.create_task(self.store.listen(channel, heard))
        await asyncio.wait_for(subscribed.wait(), _PATIENCE)

    # What differs between the stores.

    def on_its_clock(self):
        """A context in which the store tells the time by `self.time`."""
        raise NotImplementedError

    def empty(self):
        raise NotImplementedError

    def act_for(self, process):
        """Take on what the store of this process would remember, and no more."""

    def catch_up(self):
        """Receive the hints of all the operations so far."""


class Sqlite(Backend):
    """In memory, and with no thread."""

    def __init__(self):
        super().__init__("memory://")

        async def call(fn, *arguments):
            return fn(*arguments)

        self.store.clock, self.store._call = self.time, call

    def on_its_clock(self):
        return contextlib.nullcontext()

    def execute(self, batch):
        try:
            self.store.execute(batch, "write", _PATIENCE).send(None)
        except StopIteration as returned:
            return returned.value
        raise AssertionError("SQLite had to wait, although nothing else uses it")

    def empty(self):
        db = self.store._database._db
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            db.execute(f"DELETE FROM {table}")


class Redis(Backend):
    def __init__(self, url):
        super().__init__(f"{url}{'&' if '?' in url else '?'}partitions=2")
        self._server_url, self._client = url, redis.Redis.from_url(url)
        assert script.SOURCE.count(b"call('TIME')") == 1
        self._source = script.SOURCE.replace(b"call('TIME')", b"{0, ARGV[#ARGV] * 1000}")
        self._digest = hashlib.sha1(self._source).hexdigest().encode()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._client.close()
        delete_namespace(self._server_url, self.namespace)

    def on_its_clock(self):
        """The script takes the time from its last argument instead of from the server."""
        command = script.command
        return patch.multiple(
            script,
            SOURCE=self._source,
            DIGEST=self._digest,
            command=lambda *words: command(*words, b"%d" % (self.time() * 1000)),
        )

    def empty(self):
        found = self._client.scan_iter(match=f"{self.namespace}:*", count=10_000)
        if keys := [key for key in found if b"{namespace}" not in key]:
            self._client.unlink(*keys)

    def catch_up(self):
        """The server has sent them by the time that it answers another request."""
        self.execute([ops.Read("", [])])


class Postgres(Backend):
    """`url` names a schema that is its alone."""

    def __init__(self, url):
        super().__init__(url)
        postgres_schemas.set_clock(url, "coalesce(current_setting('faults.now', true), '0')")
        self._db = postgres_schemas.connect(url)
        schema = postgres_schemas.schema_of(url)
        self._tables = [f"{schema}.{table}" for table in postgres_schemas.tables(self._db)]
        self._db.commit()
        self._db.autocommit = True
        self._memories, self._emptied = {}, 0

    def __exit__(self, *error):
        super().__exit__(*error)
        self._db.close()

    def on_its_clock(self):
        """Each transaction begins by setting what `clock()` gives."""
        exchange = postgres_store.Session.exchange

        def timed(session, statements):
            if statements[0][0].startswith("BEGIN"):
                now = ("SELECT set_config('faults.now', ?, true)", [int(self.time() * 1000)], [])
                statements = [statements[0], now, *statements[1:]]
            return exchange(session, statements)

        stack = contextlib.ExitStack()
        stack.enter_context(patch.object(postgres_store.Session, "exchange", timed))
        if self._clock:
            stack.enter_context(patch.object(postgres_store, "monotonic", self._clock.time))
        return stack

    def act_for(self, process):
        if process not in self._memories:
            self._memories[process] = {}, (clock := Clock())
            clock.observe(int(self.time() * 1000), self._clock.now)
        self.store._remembered, self.store._clock = self._memories[process]

    def empty(self):
        self._memories.clear()
        self._db.execute(";".join(f"DELETE FROM {table}" for table in self._tables))
        self._emptied += 1
        if self._emptied % 100 == 0:
            self._db.execute(f"VACUUM {', '.join(self._tables)}")


@contextlib.contextmanager
def backend(name):
    """The store of this name, with a server of its own if it needs one."""
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        if name == "sqlite":
            yield enter(Sqlite())
        elif name == "redis":
            yield enter(Redis(enter(shared_redis(enter(tempfile.TemporaryDirectory())))))
        else:
            schemas = enter(postgres_schemas.Schemas(enter(shared_postgres())))
            yield enter(Postgres(enter(schemas.lend())))
