"""The three payouts, and the reading of the ledger after each."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from asyncreactor import Cancelled, Failure, Runtime, Success
from asyncreactor.cli._terminal import CommandError, plain
from asyncreactor.cli.demo.payout import TREASURY, Office, Payee, payout

ESCROWS = JANUARY, FEBRUARY, MARCH = "escrow-january", "escrow-february", "escrow-march"


class Scenes:
    def __init__(self, runtime: Runtime, office: Office, console: Console, people: int) -> None:
        self._runtime = runtime
        self._office = office
        self._console = console
        self._payees = [
            Payee(f"person-{number}", cents=150_000 + number * 7_919 % 250_000)
            for number in range(people)
        ]
        self._total = sum(payee.cents for payee in self._payees)

    async def play(self) -> None:
        opening = {payee.account: 0 for payee in self._payees} | dict.fromkeys(ESCROWS, 0)
        opening[TREASURY] = 3 * self._total
        await self._office.bank.open_accounts(opening)
        self._console.print(
            f"A payout funds an escrow account, pays {len(self._payees):,} people from it,"
            f" and files a report.\nThe treasury holds {_money(opening[TREASURY])}."
        )
        paid_once = opening | {payee.account: payee.cents for payee in self._payees}
        paid_once[TREASURY] -= self._total

        await self._succeed()
        await self._audit(JANUARY, paid_once, "everyone has January's pay")
        await self._fail_late()
        await self._audit(FEBRUARY, paid_once, "exactly as before February")
        await self._cancel_and_undo()
        await self._audit(MARCH, paid_once, "exactly as before March")

    async def _succeed(self) -> None:
        with self._scene("1. January: every step succeeds"):
            outcome = await payout.using(runtime=self._runtime).run(JANUARY, self._payees)
        match outcome:
            case Success(report):
                self._say("outcome", f"Success: {_money(report.cents)} to {report.people:,} people")
            case _:
                raise CommandError(f"the payout should have succeeded, but gave {outcome}")

    async def _fail_late(self) -> None:
        self._office.accepts_reports = False
        with self._scene("2. February: the last step fails, so everyone is refunded"):
            outcome = await payout.using(runtime=self._runtime).run(FEBRUARY, self._payees)
        self._office.accepts_reports = True
        match outcome:
            case Failure(step="file_report", error=error, rollback_failures=()):
                self._say("outcome", f"Failure at file_report: {error}")
            case _:
                raise CommandError(f"the payout should have failed at its report: {outcome}")

    async def _cancel_and_undo(self) -> None:
        run = self._runtime.get(f"march-{uuid.uuid4().hex[:8]}")
        with self._scene("3. March: the task is cancelled half-way, then undo() is called"):
            await self._cancel_half_way(run.id)
            paid, _ = await self._office.bank.payments_from(MARCH)
            self._say("cancel()", f"the run is {await run.status()}, with {paid:,} people paid")
            outcome = await run.undo()
        match outcome:
            case Cancelled(rollback_failures=()):
                self._say("undo()", "Cancelled, with no rollback failures")
            case _:
                raise CommandError(f"undo() should have reversed the payout, but gave {outcome}")

    async def _cancel_half_way(self, run_id: str) -> None:
        advance_bar = self._office.on_paid
        to_go = (len(self._payees) + 1) // 2

        def count_down() -> None:
            nonlocal to_go
            advance_bar()
            to_go -= 1
            if to_go == 0:
                task.cancel()

        self._office.on_paid = count_down
        march = payout.using(id=run_id, runtime=self._runtime)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(march.run(MARCH, self._payees), name="march payout")
        await self._runtime.get(run_id).result()

    async def _audit(self, escrow: str, expected: dict[str, int], meaning: str) -> None:
        made, taken_back = await self._office.bank.payments_from(escrow)
        self._say("ledger", f"{made:,} payments made, {taken_back:,} reversed")
        balances = await self._office.bank.balances()
        if wrong := [name for name in expected if balances[name] != expected[name]]:
            name = wrong[0]
            raise CommandError(
                f"{len(wrong):,} balances are wrong:"
                f" {name} has {_money(balances[name])}, not {_money(expected[name])}"
            )
        self._say("checked", f"all {len(balances):,} balances are right: {meaning}", "green")

    @contextmanager
    def _scene(self, title: str) -> Iterator[None]:
        """Show a title, and a bar each for payments and refunds while the block runs."""
        self._console.print(f"\n[bold]{title}")
        columns = TextColumn("   {task.description:<9}"), BarColumn(), MofNCompleteColumn()
        started = time.perf_counter()
        with Progress(*columns, console=self._console) as progress:
            paid = progress.add_task("paid", total=len(self._payees))
            refunded = progress.add_task("refunded", total=len(self._payees), visible=False)
            self._office.on_paid = lambda: progress.advance(paid)
            self._office.on_refunded = lambda: progress.update(refunded, advance=1, visible=True)
            yield
        self._say("took", f"{time.perf_counter() - started:.1f} s")

    def _say(self, label: str, text: str, style: str = "") -> None:
        self._console.print(plain(f"   {label:<9} {text}", style), soft_wrap=True)


def _money(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"
