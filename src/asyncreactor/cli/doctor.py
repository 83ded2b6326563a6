"""`asyncreactor doctor`: check the store, the workers and the runs."""

from asyncreactor import StoreUnavailable
from asyncreactor.basics.clock import moment
from asyncreactor.cli._application_tables import check_outbox, with_driver
from asyncreactor.cli._store import ANYWHERE, Json, Where, forbid_migrations, opened
from asyncreactor.cli._terminal import Exit, columns, say, say_json, state
from asyncreactor.inspection import census, live_workers
from asyncreactor.inspection.findings import Finding, of_schedules, of_store, of_work
from asyncreactor.stores.protocol import Unreachable


async def doctor(
    *, database: str | None = None, as_json: Json = False, where: Where = ANYWHERE
) -> int:
    """Check the store and its settings, the workers, and whether runs are stuck.

    The exit code is 3 if it finds a problem. Warnings do not count.

    Parameters
    ----------
    database
        The URL of the application's own database, to check its outbox. With --app, that runtime's
        database is checked anyway.
    """
    database = None if database is None else with_driver(database)
    findings: list[Finding] = []
    try:
        async with opened(forbid_migrations(where.existing())) as runtime:
            connection = runtime._connection
            findings += await of_store(connection)
            workers, counts = await live_workers(connection), await census(connection)
            findings += of_work(workers, counts, moment(connection.clock.now()))
            findings += of_schedules(await runtime.schedules.list(), moment(connection.clock.now()))
            findings += await check_outbox(runtime, database)
    except (StoreUnavailable, Unreachable) as error:
        findings.append(Finding("store", "problem", str(error)))
    if as_json:
        say_json(findings)
    else:
        say(*columns((state(found.level), found.check, found.detail) for found in findings))
    return Exit.TROUBLE if any(found.level == "problem" for found in findings) else Exit.OK
