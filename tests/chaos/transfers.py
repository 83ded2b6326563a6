"""The sagas of the chaos run that release 0.1.0 can run too, and the log of all effects.

Every process appends to that log. A line is JSON: the time, the process, a verb, the run, the path,
the idempotency key of the effect, and the results that the step was handed or gave.
"""

import asyncio
import json
import os
import random
import time

from asyncreactor import Fail, Lock, Retry, current_step, interrupt, reactor, step
from tests.chaos.orders import PAYEES

LEASE = 3.0


class Log:
    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def write(self, verb, run_id, path="", key="", given=(), result=""):
        line = [time.time(), os.getpid(), verb, run_id, path, key, given, result]
        os.write(self._file, json.dumps(line).encode() + b"\n")  # Whole, even under SIGKILL.


async def post(*given):
    now, result = current_step(), os.urandom(6).hex()
    now.state.write("apply", now.run_id, now.path, now.idempotency_key, given, result)
    await asyncio.sleep(random.uniform(0, 0.1))
    return result


async def _take_back(verb, *given):
    now = current_step()
    await asyncio.sleep(random.uniform(0, 0.05))
    now.state.write(verb, now.run_id, now.path, now.forward_key, given)


def entry(name, body, **options):
    async def undo(result: str):
        await _take_back("undo", result)

    async def compensate(error: BaseException):
        await _take_back("compensate")

    built = step(name=name, **options)(body)
    built.undo(undo)
    built.compensate(compensate)
    return built


async def _debit(account: int) -> str:
    return await post()


async def _credit(payee: int, debited: str) -> str:
    result = await post(debited)
    if current_step().attempt == 1 and random.random() < 0.05:
        raise ConnectionError("the bank is busy")
    return result


async def _confirm(credits: list[str], refuse: bool) -> str:
    result = await post(*credits)
    if refuse:
        raise Fail("refused")
    return result


debit = entry("debit", _debit)
credit = entry("credit", _credit, retry=Retry(2, delay=0.05))
confirm = entry("confirm", _confirm)


@reactor(on_abort="undo")
def transfer(account: int, refuse: bool) -> str:
    return confirm([credit(0, debit(account))], refuse)


@reactor(on_abort="recover", gates=[Lock("account:{account}", wait=2)])
def locked(account: int, refuse: bool) -> str:
    return confirm([credit(0, debit(account))], refuse)


@reactor(on_abort="recover")
def handed_off(account: int, refuse: bool) -> str:
    return confirm([credit.options(handoff="before")(0, debit(account))], refuse)


@reactor(on_abort="undo")
def approved(account: int, refuse: bool) -> str:
    debited = debit(account)
    approval = interrupt("approval", bool, after=[debited])
    return confirm([credit.options(after=[approval])(0, debited)], refuse)


def _payroll(name, **options):
    @reactor(name=name, on_abort="undo")
    def payroll(account: int, refuse: bool) -> str:
        given = {"debited": debit(account)}
        credits = credit.map(range(PAYEES), args=given, concurrency=2, batch_size=2, **options)
        return confirm(credits, refuse)

    return payroll


payroll, shared_payroll = _payroll("payroll"), _payroll("shared_payroll", distribute=True)
REACTORS = [transfer, locked, handed_off, approved, payroll, shared_payroll]
