"""Text that a program passes on from its own users: paths, cursors, ids and templates."""

from dataclasses import dataclass
from datetime import date

from asyncreactor import Lock, ReactorError, Runtime, StoreUnavailable, reactor, step
from tests.fuzz import mutations
from tests.fuzz.running import Target


async def _listed(items):
    return [item async for item in items]


_PATHS = [
    ("1", "kinds", "each"),
    ("1", "kinds", "each[1]"),
    ("1", "paused", "second"),
    ("1", "paused-in-map", "ask[0].reply"),
    ("1", "spawn-reported", "line"),
    ("2", "endless", "turn[126].more"),
    ("2", "held", "c[1]"),
]
_PATH_WORDS = ["[0]", "[1]", "[01]", "[-1]", "[99]", "[٣]", ".a", ".reply", f"[{'9' * 5000}]"]
_TAKE_A_PATH = {
    "value": lambda run, path: run.value(path),
    "inspect": lambda run, path: run.inspect(path=path),
    "elements": lambda run, path: _listed(run.elements(path, state=None)),
    # No interrupt takes this payload.
    "resume": lambda run, path: run.resume(path, "text"),
    "send": lambda run, path: run.send(path, "text"),
}


def _path(random):
    format, run_id, path = random.choice(_PATHS)
    return (
        format,
        run_id,
        random.choice([*_TAKE_A_PATH]),
        mutations.text(random, [path], _PATH_WORDS),
    )


async def use_path(given, bench):
    format, run_id, call, path = given
    await _TAKE_A_PATH[call]((await bench.shared(format)).get(run_id), path)


_QUERIES = {
    "cursor": ("1900000000000order-1", lambda rt, text: _listed(rt.list(cursor=text))),
    "cursor by label": (
        "1900000000000order-1",
        lambda rt, text: _listed(rt.list(cursor=text, labels={"shop": "lisbon"})),
    ),
    "label": ("lisbon", lambda rt, text: _listed(rt.list(labels={"shop": text}))),
    "label's name": ("shop", lambda rt, text: _listed(rt.list(labels={text: "lisbon"}))),
    "reactor": ("absent", lambda rt, text: _listed(rt.list(reactor=text))),
    "waiting": ("reply", lambda rt, text: _listed(rt.list(waiting=text))),
    "status": ("pending", lambda rt, text: _listed(rt.list(status=text))),
    "id": ("order-1", lambda rt, text: rt.get(text).status()),
    "gate": (f"lock:{'0' * 32}", lambda rt, text: rt.skip_gate(text)),
    "gate to reset": (f"period:{'0' * 32}", lambda rt, text: rt.reset_gate(text)),
    "schedule": ("nightly", lambda rt, text: rt.schedules.pause(text)),
}


def _query(random):
    name = random.choice([*_QUERIES])
    return name, mutations.text(random, [_QUERIES[name][0]])


async def ask(given, bench):
    name, text = given
    try:
        await _QUERIES[name][1](bench.runtime, text)
    except StoreUnavailable as error:
        raise AssertionError("the store was blamed") from error


@dataclass
class Order:
    email: str
    lines: list[int]
    extras: dict[str, float]
    day: date


_ORDER = Order("ada@example.com", [1, 2], {"tip": 1.5}, date(2031, 1, 2))
_TEMPLATES = [
    "account:{n}",
    "{order.email!r:>20}",
    "{order.lines[0]:03d}/{order.extras[tip]:.2f}",
    "{{{order.day:%Y-%m}}}",
    "{order.email:.{n}}",
]
_TEMPLATE_WORDS = ["{n}", "{}", "{0}", "{big}", ":{big}", "!x", ":c", ".__class__", "[9]", ":>"]


@step
async def work() -> None:
    pass


def _template(random):
    return random.choice(["gate", "label", "fair"]), mutations.text(
        random, _TEMPLATES, _TEMPLATE_WORDS
    )


async def fill_template(given, _):
    use, template = given
    options = {
        "gate": lambda: {"gates": [Lock(template)]},
        "label": lambda: {"labels": {"name": template}},
        "fair": lambda: {"fair": template},
    }

    @reactor(**options[use]())
    def saga(order: Order, n: int, big: int) -> None:
        return work()

    async with Runtime("memory://", keys=[]) as runtime:
        (await saga.using(runtime=runtime).run(_ORDER, 3, 10**9)).unwrap()


TARGETS = {
    "paths": Target(_path, use_path, ReactorError, 600),
    "queries": Target(_query, ask, ReactorError, 400),
    "templates": Target(_template, fill_template, ReactorError, 250),
}
