"""The sagas and schedules of the chaos run that release 0.1.0 does not have."""

from datetime import timedelta

import asyncreactor as ar
from asyncreactor import Fail, current_step, first, interrupt, reactor, sleep, step
from tests.chaos.orders import TURNS
from tests.chaos.transfers import confirm, credit, debit, entry, post, transfer

_PATIENT = {"wait": 600}


async def _decline(payee: int, debited: str) -> str:
    await post(debited)
    raise Fail("declined")


async def _pass_on(before: str) -> str:
    return await post(before)


async def _in_two_parts(before: str) -> str:
    now = current_step()
    if now.progress is None:
        now.state.write("begin", now.run_id, now.path, now.idempotency_key)
        await now.checkpoint("half")
        now.state.write("checkpoint", now.run_id, now.path, now.idempotency_key)
    return await post(before)


async def _pay(before: str, letter: int) -> str:
    if letter != current_step().index:
        raise RuntimeError(f"turn {current_step().index} got the letter {letter}")
    return await post(before)


card, hold, pay = entry("card", _decline), entry("hold", _pass_on), entry("pay", _pay)
left, right = entry("left", _pass_on, cancellable=True), entry("right", _pass_on)
instalment = entry("instalment", _in_two_parts)
limited = entry(
    "credit",
    _pass_on,
    gates=[
        ar.Period("once:{before}", every=3600, **_PATIENT),
        ar.Semaphore("tellers", limit=8, rollback_wait=600, **_PATIENT),
        ar.RateLimit("bank", per_second=20, **_PATIENT),
    ],
)


@step
async def notify(parent_debit: str) -> None:
    now = current_step()
    now.state.write("notify", now.run_id.partition("/")[0], "notify", now.idempotency_key)


@reactor(on_abort="undo", labels={"account": "{account}"})
def fallen_back(account: int, refuse: bool) -> str:
    return confirm([card.fallback(credit)(0, debit(account))], refuse)


@reactor(on_abort="recover", fair="{refuse}")
def caught(account: int, refuse: bool) -> str:
    debited = debit(account)
    return confirm([credit.options(after=[card.catch(0, debited)])(0, debited)], refuse)


@reactor(timeout=0.5)
def late(payee: int, debited: str) -> str:
    return interrupt("never", str, after=[hold(debited)])


@reactor(on_abort="recover")
def overdue(account: int, refuse: bool) -> str:
    return confirm([late.fallback(credit)(0, debit(account))], refuse)


@reactor(on_abort="undo")
def raced(account: int, refuse: bool) -> str:
    debited = debit(account)
    return confirm([first(left(debited), right(debited))], refuse)


@reactor(on_abort="recover")
def unanswered(account: int, refuse: bool) -> str:
    debited = debit(account)
    waited = first(interrupt("never", str, after=[debited]), sleep(0.3, after=[debited]))
    default = interrupt("nor_this", str, after=[waited], timeout=0.2, default="")
    return confirm([credit.options(after=[default])(0, debited)], refuse)


@reactor(on_abort="undo")
def looped(account: int, refuse: bool) -> str:
    return confirm([instalment.loop(debit(account), max_turns=TURNS, every=0.05)], refuse)


@reactor
def turn(before: str) -> str:
    return pay(before, interrupt("letter", int))


@reactor(on_abort="recover")
def messaged(account: int, refuse: bool) -> str:
    return confirm([turn.loop(debit(account), max_turns=TURNS)], refuse)


@reactor(on_abort="recover", gates=[ar.OrderedLock("payer:{account}", strict=False, **_PATIENT)])
def gated(account: int, refuse: bool) -> str:
    return confirm([limited(debit(account))], refuse)


@reactor(on_abort="recover")
def notifying(account: int, refuse: bool) -> str:
    debited = debit(account)
    notify.spawn(debited)
    return confirm([credit.options(handoff="after")(0, debited)], refuse)


@reactor(on_abort="recover", on_failure="hold")
def held(account: int, refuse: bool) -> str:
    return confirm([credit(0, debit(account))], refuse)


REACTORS = [fallen_back, caught, overdue, raced, unanswered, looped, messaged, gated, notifying]
REACTORS += [held]

_EACH_TICK = {"inputs": {"account": 0, "refuse": False}, "catch_up": timedelta(hours=1)}
DECLARED = ar.Schedule("declared", transfer, cron="* * * * * *", overlap="allow", **_EACH_TICK)
STORED = ar.Schedule("stored", transfer, every=1, overlap="queue", **_EACH_TICK)
