"""Transfers whose steps are transactional, on tables that have no constraint to stop a repeat.

An entry has the numbers of the entries that its step was handed, or of the one that it takes back.
"""

import asyncio
import random
from zlib import crc32

from sqlalchemy import text

from asyncreactor import Fail, Lock, Retry, current_step, first, reactor, step

ACCOUNTS, PAYEES, TURNS = 500, 4, 2
TABLES = f"""
CREATE TABLE entries (number BIGSERIAL, run_id TEXT, path TEXT, sign INT, given BIGINT[]);
CREATE TABLE orders (run_id TEXT);
CREATE TABLE accounts AS SELECT generate_series(0, {ACCOUNTS - 1}) AS id, 0 AS balance
"""
_POST = text("""
WITH moved AS (UPDATE accounts SET balance = balance + :sign WHERE id = :account)
INSERT INTO entries (run_id, path, sign, given) VALUES (:run_id, :path, :sign, :given)
RETURNING number""")
ORDER = text("INSERT INTO orders VALUES (:run_id)")


def account_of(run_id, path):
    return crc32(f"{run_id} {path}".encode()) % ACCOUNTS


async def post(sign, *given):
    """The log shows how often a body began, whether or not it committed."""
    now = current_step()
    now.state.write("apply" if sign > 0 else "undo", now.run_id, now.path)
    entry = {"run_id": now.run_id, "path": now.path, "sign": sign, "given": [*filter(None, given)]}
    number = await now.session.scalar(_POST, entry | {"account": account_of(now.run_id, now.path)})
    await asyncio.sleep(random.uniform(0, 0.02))
    return number


def entry(name, body, **options):
    async def undo(result: int):
        await post(-1, result)

    built = step(name=name, transactional=True, **options)(body)
    built.undo(undo)
    return built


async def _follow(earlier: int = 0) -> int:
    return await post(1, earlier)


async def _credit(payee: int, debited: int) -> int:
    number = await post(1, debited)
    if current_step().attempt == 1 and random.random() < 0.05:
        raise ValueError("the payee is busy")
    return number


async def _decline(payee: int, debited: int) -> int:
    await post(1, debited)
    raise Fail("declined")


async def _confirm(credits: list[int], refuse: bool) -> int:
    number = await post(1, *credits)
    if refuse:
        raise Fail("refused")
    return number


@step(transactional=True)
async def order_receipt(refuse: bool) -> None:
    """It starts a run in its own transaction, which rolls back if it refuses."""
    now = current_step()
    await now.session.execute(ORDER, {"run_id": (run_id := f"{now.run_id}+receipt")})
    await receipt.using(id=run_id, session=now.session).start()
    if refuse:
        raise Fail("refused")


debit, instalment = entry("debit", _follow), entry("instalment", _follow)
credit = entry("credit", _credit, retry=Retry(2, delay=0.05))
decline, confirm = entry("decline", _decline), entry("confirm", _confirm)
wire, swift = entry("wire", _follow, cancellable=True), entry("swift", _follow)


def _transfer(name, **options):
    @reactor(name=name, **options)
    def transfer(account: int, refuse: bool) -> int:
        return confirm([credit(0, debit())], refuse)

    return transfer


@reactor(on_abort="undo")
def payroll(account: int, refuse: bool) -> int:
    shared = {"concurrency": 2, "batch_size": 2, "distribute": True}
    return confirm(credit.map(range(PAYEES), args={"debited": debit()}, **shared), refuse)


@reactor(on_abort="undo")
def looped(account: int, refuse: bool) -> int:
    return confirm([instalment.loop(debit(), max_turns=TURNS)], refuse)


@reactor(on_abort="recover")
def fallen_back(account: int, refuse: bool) -> int:
    return confirm([decline.fallback(credit)(0, debit())], refuse)


@reactor(on_abort="undo")
def raced(account: int, refuse: bool) -> int:
    debited = debit()
    return confirm([first(wire(debited), swift(debited))], refuse)


@reactor(on_abort="recover")
def receipted(account: int, refuse: bool) -> None:
    order_receipt.options(after=[debit()])(refuse)


@reactor
def receipt() -> int:
    return debit()


_PLAIN = {"debit", "credit", "confirm"}
#: Each saga that callers ask for, with what may be in place once it has completed.
ENDINGS = {
    _transfer("transfer", on_abort="undo"): [_PLAIN],
    _transfer("locked", on_abort="recover", gates=[Lock("{account}", wait=600)]): [_PLAIN],
    # The store forgets this one as it ends, so a start that was carried twice would run twice.
    _transfer("fleeting", on_abort="recover", retention=0): [_PLAIN],
    payroll: [{"debit", "confirm", *(f"credit[{n}]" for n in range(PAYEES))}],
    looped: [{"debit", "confirm", *(f"instalment[{n}]" for n in range(TURNS))}],
    fallen_back: [_PLAIN],
    raced: [{"debit", "confirm", "wire"}, {"debit", "confirm", "swift"}],
    receipted: [{"debit"}],
}
REACTORS = [*ENDINGS, receipt]
