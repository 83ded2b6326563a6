"""`asyncreactor demo`: a payout that succeeds, one that fails late and one that is cancelled."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter, validators
from rich.console import Console

from asyncreactor import Runtime
from asyncreactor.cli._terminal import CommandError, plain
from asyncreactor.cli.demo.bank import Bank
from asyncreactor.cli.demo.payout import Office
from asyncreactor.cli.demo.scenes import Scenes


async def demo(
    *,
    url: str | None = None,
    people: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10_000,
    ledger: Path | None = None,
    namespace: str = "asyncreactor-demo",
) -> None:
    """Pay 10,000 people three times: a success, a late failure, and a cancellation.

    The money moves in a SQLite ledger of the demo's own. After each payout every balance is
    read back and checked; the exit code is 1 if one is wrong.

    Parameters
    ----------
    url
        Where runs are stored, such as redis://localhost. By default, a temporary SQLite file.
    people
        How many people to pay.
    ledger
        A new file to keep the ledger in, to look at afterwards. By default, a temporary one.
    namespace
        The store's namespace for the demo's runs. They expire a minute after they end.
    """
    console = Console(highlight=False)
    with TemporaryDirectory(prefix="asyncreactor-demo-") as scratch:
        bank = Bank(ledger or Path(scratch, "ledger.db"))
        office = Office(bank)
        try:
            runtime = Runtime(
                url or f"sqlite:///{Path(scratch, 'runs.db')}",
                namespace=namespace,
                retention=60,
                state=office,
            )
        except ValueError as error:
            raise CommandError(error) from error
        async with runtime, bank:
            await Scenes(runtime, office, console, people).play()
    if ledger:
        console.print(plain(f"The ledger is in {ledger}"), soft_wrap=True)
