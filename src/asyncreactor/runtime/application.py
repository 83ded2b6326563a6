"""What an open runtime does with the application's database. Importing this needs SQLAlchemy."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from asyncreactor.basics.log import log
from asyncreactor.database import rows
from asyncreactor.database.database import Database
from asyncreactor.database.trouble import Trouble
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.services import Services
from asyncreactor.owner.transactions import Transactions
from asyncreactor.runtime import outbox, sweeping
from asyncreactor.runtime.carrying import Carrier


class Application:
    def __init__(self, given: object, namespace: str, shared: bool = False) -> None:
        self.database = Database(given, namespace, shared)

    async def open(self, services: Services) -> None:
        await self.database.open()
        self._services, self.carrier = services, Carrier(services, self.database)
        services.application = self
        services.transactions = partial(Transactions, database=self.database)
        services.connection.fetch_missing = self.carrier.fetch

    async def keep_swept(self) -> None:
        await sweeping.keep_swept(self._services, self.database)

    async def start(self, session: object, run_id: str, new: NewRun, chosen: bool) -> None:
        hint = self.carrier.hint if self.carrier.listening else None
        await outbox.start(self._services, self.database, session, run_id, new, chosen, hint)

    async def carry(self, queues: Collection[str], stopping: "asyncio.Future[None]") -> None:
        await self.carrier.serve(queues, stopping)

    async def carry_all(self) -> None:
        """For a sandbox, which serves every queue."""
        while await self.carrier.carry_due({"", *(plan.queue for plan in self._services.plans)}):
            pass

    async def forget_all(self) -> None:
        with suppress(Trouble):
            await rows.delete_namespace(self.database)

    async def forget(self, run_id: str, nonce: str) -> None:
        try:
            await rows.delete_entry(self.database, run_id, nonce)
            await rows.delete(self.database, [nonce])
        except Trouble as error:
            log(logging.INFO, "sweep_deferred", run_id=run_id, error=str(error))
