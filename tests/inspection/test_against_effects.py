"""Whatever goes wrong and wherever, a report accounts for exactly the effects that are left."""

import asyncio
import itertools
import re
from contextlib import suppress

import pytest

from asyncreactor import current_step, reactor, switch
from tests.support.ledger import Ledger, label_of


@pytest.fixture
def url(sqlite_url):
    """A report is worked out from records, which are the same in every store."""
    return f"{sqlite_url}?synchronous=normal"


def build(ledger, act):
    def make(name, **options):
        return ledger.step(name, run=act, undo=act, compensate=act, **options)

    a, c, e, inner, branch, bulk, part = map(
        make, ["a", "c", "e", "inner", "branch", "bulk", "part"]
    )
    mail, last = make("mail", hooks=()), ledger.step("last", run=OSError())

    @reactor
    def child(value):
        return mail(c(value))

    @reactor
    def element(item):
        return inner.options(after=[e(item)]).map([0], concurrency=1)

    @reactor
    def saga():
        done = switch(child(a()), {"a": branch})
        done = element.options(after=[done]).map([0, 1, 2], concurrency=1, batch_size=2)
        done = part.options(after=[done]).map([0, 1], concurrency=1, atomic=False)
        last(bulk.options(after=[done]).map([0], concurrency=1))

    return saga


async def every_node(run, path=None):
    nodes = {node.path: node for node in (await run.inspect(path=path)).nodes}
    for node in list(nodes.values()):
        if node.kind == "map" and node.path != path:
            nodes |= await every_node(run, node.path)
    return nodes


def label(path):
    return label_of(re.sub(r"\[\d+\]", "", path).rpartition(".")[2], path)


@pytest.mark.parametrize("trouble", [OSError, asyncio.CancelledError])
async def test_trouble_at_every_call(runtime, trouble):
    for turn in itertools.count():
        ledger, calls, struck = Ledger(), itertools.count(), []

        def act(turn=turn, calls=calls, struck=struck):
            if next(calls) == turn:
                struck.append(current_step().path)
                raise trouble

        with suppress(asyncio.CancelledError):
            await build(ledger, act).using(id=f"run-{turn}").run()
        if not struck:
            break
        run = runtime.get(f"run-{turn}")
        await run.result()
        report, nodes = await run.inspect(), await every_node(run)

        left = {"completed", "failed", "cut_off", "compensating", "undoing", "rollback_failed"}
        steps = [n.path for n in nodes.values() if n.kind == "step" and n.state in left]
        assert sorted(map(label, steps)) == sorted(ledger.in_place), ledger.events
        finished = [p for p in steps if nodes[p].state not in ("failed", "cut_off")]
        assert set(report.in_place) == {path.partition("[")[0] for path in finished}, ledger.events
        if trouble is asyncio.CancelledError:
            assert [*report.cut_off, *report.unfinished] == struck
    assert turn == 25
