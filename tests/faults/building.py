"""Turns a shape into a real reactor, whose bodies and hooks act on the ledger of their process."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

import asyncreactor as ar
from tests.faults import shapes
from tests.faults.meaning import FAILED

STALL = 120
_WAIT = 900
_WAITS = {"wait": _WAIT, "rollback_wait": _WAIT}
_GATES = {
    "lock": functools.partial(ar.Lock, **_WAITS),
    "semaphore": functools.partial(ar.Semaphore, limit=shapes.SEMAPHORE_LIMIT, **_WAITS),
    "rate": functools.partial(ar.RateLimit, per_second=shapes.RATE_LIMIT, wait=_WAIT),
    "period": functools.partial(ar.Period, every=36_000, wait=_WAIT),
    "ordered": functools.partial(ar.OrderedLock, strict=False, wait=_WAIT, stall_timeout=STALL),
}


class Boom(Exception):
    pass


async def plain(value):
    """A result as the model would write it, but with each step's serial number still on."""
    match value:
        case ar.Success(inner):
            return await plain(inner)
        case ar.Failure():
            return FAILED
        case ar.Results():
            return [await plain(item) async for item in value]
        case list() | tuple():
            return [await plain(item) for item in value]
        case dict():
            return {name: await plain(item) for name, item in value.items()}
    return value


@contextlib.asynccontextmanager
async def _recorded(verb):
    context = ar.current_step()
    process = context.state
    await process.unless_dead()
    call = process.world.ledger.begin(verb, context)
    endings = {ar.Skip: "skip", ar.Halt: "halt", ar.RetryAfter: "poll"}
    try:
        yield process.world, call
    except BaseException as error:
        cut = isinstance(error, asyncio.CancelledError)
        process.world.ledger.end(call, "cut" if cut else endings.get(type(error), "raised"))
        raise
    process.world.ledger.end(call, "ok")


async def _work(call, seconds):
    await asyncio.sleep(seconds)
    await call.process.unless_dead()


async def _body(shape, item, given):
    async with _recorded("run") as (world, call):
        ledger, does = world.ledger, shape.behaviour(call.path)
        call.result = f"{call.path}#{call.began[1]}"
        if shape.hooks != "none" and does not in ("skip", "halt"):
            ledger.effects[call.key] = (call.run_id, call.path)
        call.item, call.given = item, await plain(given)
        if shape.checkpoints:
            call.progress = ar.current_step().progress, ledger.checkpoints.get(call.key)
            await ar.current_step().checkpoint(call.began[1])
            ledger.checkpoints[call.key] = max(call.began[1], ledger.checkpoints.get(call.key, 0))
        seconds = shapes.duration(world.pace, call.path, call.attempt)
        await _work(call, 1000 if does == "timeout" else seconds)
        if does == "skip":
            raise ar.Skip(call.result)
        if does == "halt":
            raise ar.Halt("halted on purpose")
        polls = does == "poll" and all(c.how != "poll" for c in ledger.earlier(call))
        if polls or does in ("raise", "fail") or (does == "flaky" and call.attempt == 1):
            # With no compensate, a body that raises must leave nothing, but for a successor's work.
            latest = [each for each in ledger.calls if each.key == call.key][-1]
            if shape.hooks == "undo" and (latest is call or latest.how in ("poll", "raised")):
                ledger.effects.pop(call.key, None)
            if polls:
                raise ar.RetryAfter(shapes.RETRY_DELAY)
            raise (ar.Fail if does == "fail" else Boom)(call.path)
        return call.result


async def _hook(verb, cleanup, given):
    async with _recorded(verb) as (world, call):
        ledger, call.given = world.ledger, await plain(given)
        await _work(call, world.hook_time)
        if (cleanup == "broken" and not ledger.repaired) or (
            cleanup == "flaky" and not ledger.earlier(call)
        ):
            raise Boom(f"{verb} {call.path}")
        keys = [call.forward_key]
        if verb == "undo_all":
            keys = [body.key for body in ledger.calls if body.result in call.given]
        for key in keys:
            ledger.effects.pop(key, None)


def _gates(shape):
    return [_GATES[shape.gate](f"key {shape.key}")] if shape.gate else []


def _step(shape):
    async def body(item=None, given=None) -> str:
        return await _body(shape, item, given)

    async def undo(result):
        await _hook("undo", shape.cleanup, [result])

    async def compensate(error):
        await _hook("compensate", shape.cleanup, [])

    built = ar.step(
        name=shape.name,
        retry=ar.Retry(shape.attempts, delay=shapes.RETRY_DELAY, backoff="fixed", jitter=0),
        timeout=shapes.STEP_TIMEOUT if shape.does == "timeout" else None,
        undo_retry=ar.Retry(2, delay=0) if shape.cleanup == "flaky" else None,
        gates=_gates(shape),
        cancellable=shape.cancellable,
    )(body)
    if shape.hooks != "none":
        built.undo(undo)
    if shape.hooks == "both":
        built.compensate(compensate)
    return built.options(pivot=shape.pivot, handoff=shape.handoff)


def _flow(shape, looped=False):
    """The library reads the source of what makes refs, which is quick if that tests no classes."""
    readable = [n.name for n in shape.nodes if getattr(n, "read", type(n) is not shapes.Sleep)]
    returned = [n.name for n in shape.nodes if not isinstance(n, shapes.Sleep | shapes.Spawn)]

    def body(item=None):
        refs = {}
        for node in shape.nodes:
            given = [refs[name] for name in node.needs if name in readable]
            refs[node.name] = _add(node, [refs[name] for name in node.needs], given)
        return {name: refs[name] for name in returned} | ({shapes.BEFORE: item} if looped else {})

    options = {"concurrency": shape.concurrency, "on_abort": shape.on_abort}
    options |= {"timeout": shape.timeout, "on_failure": "hold" if shape.holds else "undo"}
    return ar.reactor(name=shape.name, gates=_gates(shape), **options)(body)


def _component(shape, looped=False):
    return shape and (_step(shape) if shape.is_step else _flow(shape, looped))


build = functools.lru_cache(maxsize=4)(_flow)


def _refuse():
    raise Boom("a bad argument")


def _add(node, after, given):
    return _KINDS[node.__class__](node, after, given)


def _call(node, after, given):
    given = ar.transform(_refuse) if node.does == "bad_argument" else given
    return _step(node).options(after=after)(given=given)


def _switch(node, after, given):
    branches = dict(enumerate(map(_component, node.branches)))
    return ar.switch(node.pick, branches, name=node.name, after=after)


def _spawn(node, after, given):
    return _component(node.run).options(name=node.name, after=after, wait=_WAIT).spawn()


def _choice(node, after, given):
    first, *others = map(_component, node.choices)
    on = Boom if node.picky else Exception
    chain = functools.reduce(lambda x, y: x.fallback(y, on=on), others, first.options(after=after))
    return chain.catch() if node.catches else chain()


def _race(node, after, given):
    contenders = [_add(each, after, given) for each in node.contenders]
    return ar.first(*contenders, name=node.name, tolerate=node.tolerate)


def _turns_in(state):
    if isinstance(state, dict):
        return 1 + _turns_in(state[shapes.BEFORE])
    return state and 1 + int(state.rpartition("[")[2].partition("]")[0])


def _loop(node, after, given):
    until = {"until": lambda state: _turns_in(state) == node.turns, "limit": lambda state: False}
    return (
        _component(node.body, looped=True)
        .options(after=after)
        .loop(
            0,
            until=until.get(node.ends),
            max_turns=node.turns + (node.ends == "until"),
            every=shapes.NAP * node.rests,
            final=node.final,
        )
    )


def _interrupt(node, after, given):
    return ar.interrupt(
        node.name,
        str,
        after=after,
        timeout=shapes.NAP if node.expires else None,
        background=node.background,
        correlation_id=node.name if node.correlated else None,
        **({"default": shapes.DEFAULT} if node.has_default else {}),
    )


def _map(node, after, given):
    async def stream() -> AsyncIterator[int]:
        for index in range(node.size):
            yield index

    async def undo_all(results):
        await _hook("undo_all", node.undo_all, results)

    source = list(range(node.size))
    if node.streamed:
        source = ar.step(name=f"{node.name}_source")(stream).options(after=after)()
    return (
        _component(node.each)
        .options(name=node.name, after=after)
        .map(
            source,
            args={"given": given} if node.each.is_step else None,
            concurrency=node.concurrency,
            atomic=node.atomic,
            max_failures=node.max_failures,
            undo_all=undo_all if node.undo_all else None,
            lazy=node.lazy,
            distribute=node.distribute,
            batch_size=node.batch_size,
        )
    )


_KINDS = {
    shapes.Step: _call,
    shapes.Flow: lambda node, after, given: _flow(node).options(after=after)(),
    shapes.Map: _map,
    shapes.Switch: _switch,
    shapes.Spawn: _spawn,
    shapes.Choice: _choice,
    shapes.Race: _race,
    shapes.Loop: _loop,
    shapes.Sleep: lambda node, after, given: ar.sleep(shapes.NAP, name=node.name, after=after),
    shapes.Interrupt: _interrupt,
}
