import asyncio
from functools import partial
from json import JSONDecodeError
from unittest.mock import Mock

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased
from opentelemetry.trace import StatusCode

from asyncreactor import Fail, Halt, Retry, Runtime, Skip, Worker, first, interrupt, reactor, step
from asyncreactor.observe.otel import Tracing
from tests.observe.helpers import Spans, abort_at
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, chain


@pytest.fixture
def spans():
    return Spans()


@pytest.fixture
def traced(open_runtime, spans):
    """Each runtime has a listener of its own, as each process would."""
    return lambda **options: open_runtime(listeners=[spans.listener()], **options)


async def test_steps_and_hooks_nest_under_the_run_under_the_caller(traced, spans, ledger):
    a = ledger.step("a", run=times(1, OSError("flaky")), retry=Retry(delay=0))
    async with traced():
        with spans.tracer.start_as_current_span("request"):
            await chain(a, ledger.step("b", run=ValueError("boom"))).using(id=RUN_ID).run()

    assert spans.tree() == [
        *("request", "  run saga", "    step a", "    step a"),
        *("    step b", "    compensate b", "    undo a"),
    ]
    earlier, second = spans.named("step a")
    assert dict(second.attributes) == {
        "asyncreactor.run_id": RUN_ID,
        "asyncreactor.path": "a",
        "asyncreactor.attempt": 2,
    }
    assert (earlier.status.description, second.status.is_unset) == ("OSError: flaky", True)
    (event,) = earlier.events
    assert event.attributes["exception.type"] == "OSError"
    assert "Traceback" in event.attributes["exception.stacktrace"]
    (run,) = spans.named("run saga")
    assert run.attributes["asyncreactor.status"] == "failed"
    assert run.status.status_code is StatusCode.ERROR
    assert run.attributes["error.type"] == "ValueError"


async def test_fallbacks_turns_and_the_losers_of_a_race_have_spans(traced, spans):
    began = asyncio.Event()

    @step
    async def card(n: int) -> int:
        raise Fail("declined")

    @step
    async def bank(n: int) -> int:
        return n

    @step
    async def count(n: int) -> int:
        return n + 1

    @step
    async def quick(n: int) -> int:
        await began.wait()
        return n

    @step
    async def slow(n: int) -> int:
        began.set()
        await asyncio.sleep(0.05)
        return n

    @slow.undo
    async def take_back(n: int) -> None:
        pass

    @reactor
    def saga() -> int:
        n = count.loop(card.fallback(bank)(0), until=lambda n: n == 2)
        return first(quick(n), slow(n))

    async with traced():
        assert (await saga.run()).unwrap() == 2

    assert [line.strip() for line in spans.tree()[2:]] == [
        *("step card", "step bank", "step count[]", "step count[]"),
        *("step quick", "step slow", "undo slow"),
    ]
    paths = [span.attributes["asyncreactor.path"] for span in spans.named("step count[]")]
    assert paths == ["count[0]", "count[1]"]


async def test_errors_are_named_by_their_qualified_class(traced, spans, ledger):
    hold = Hold()
    async with traced():
        await chain(ledger.step("a", run=JSONDecodeError("no", "", 0)), name="failing").run()
        await abort_at(hold, chain(ledger.step("b", run=hold), name="aborted"))
        await chain(ledger.step("c"), name="fine").run()

    def error_type(name):
        [span] = spans.named(name)
        return span.attributes.get("error.type")

    assert error_type("step a") == error_type("run failing") == "json.decoder.JSONDecodeError"
    assert spans.named("step a")[0].events[0].attributes["exception.type"] == error_type("step a")
    assert error_type("run aborted") == "asyncio.exceptions.CancelledError"
    assert error_type("run fine") is error_type("step c") is None


async def test_a_steps_own_spans_nest_under_it(spans):
    @step
    async def fetch(n: int) -> int:
        await asyncio.sleep(0)
        with spans.tracer.start_as_current_span("GET", attributes={"n": n}):
            await asyncio.sleep(0)
        return n

    @step
    def query(values: list[int]) -> None:
        spans.tracer.start_span("SELECT").end()

    @step
    async def rows():
        yield 0
        spans.tracer.start_span("FETCH").end()
        yield 1

    @reactor
    def saga():
        query(fetch.map(rows()))

    async with Runtime("memory://", listeners=[spans.listener()]):
        (await saga.run()).unwrap()

    assert [line.removeprefix("    ") for line in spans.tree()[2:]] == [
        *("step rows", "  FETCH", "step fetch[]", "  GET", "step fetch[]", "  GET"),
        *("step query", "  SELECT"),
    ]
    paths = {
        s.context.span_id: s.attributes["asyncreactor.path"] for s in spans.named("step fetch[]")
    }
    assert {s.attributes["n"]: paths[s.parent.span_id] for s in spans.named("GET")} == {
        0: "fetch[0]",
        1: "fetch[1]",
    }


async def test_one_trace_across_abort_handoff_spawn_and_pause(traced, spans, ledger):
    hold = Hold()
    a, b, c, d = ledger.steps("a b c d", a=hold)
    child = chain(d, name="child")

    def spawn(after):
        return child.options(after=after).spawn()

    saga = chain(a, b.options(handoff="before"), spawn, partial(interrupt, "ok", bool), c)
    async with traced():
        await abort_at(hold, saga)
    async with traced(reactors=[saga]) as operator:
        await operator.get(RUN_ID).recover()
    async with traced(reactors=[saga]) as runtime, Worker(runtime):
        assert (await runtime.get(RUN_ID).result(timeout=30)).status == "paused"
        await ledger.saw("run d")
    async with traced(reactors=[saga]) as web:
        with spans.tracer.start_as_current_span("webhook") as webhook:
            assert (await web.get(RUN_ID).resume("ok", True)).status == "completed"

    (root,) = spans.named("create saga")
    assert [s.name for s in spans.all if s.context.trace_id != root.context.trace_id] == ["webhook"]
    assert {s.name for s in spans.all} >= {"run child", "step a", "step b", "step c", "step d"}
    stretches = spans.named("run saga")
    statuses = [span.attributes["asyncreactor.status"] for span in stretches]
    assert (statuses[0], statuses[-2:]) == ("aborted", ["paused", "completed"])
    assert [link.context for link in stretches[-1].links] == [webhook.get_span_context()]


async def test_workers_continue_the_starters_trace_and_baggage(traced, spans, ledger):
    seen = []
    saga = chain(ledger.step("a", run=lambda: seen.append(baggage.get_baggage("tenant"))))
    async with traced() as runtime:
        runs = []
        for tenant in ("north", "south"):
            token = context.attach(baggage.set_baggage("tenant", tenant))
            with spans.tracer.start_as_current_span(tenant):
                runs.append(await saga.start())
            context.detach(token)
        async with Worker(runtime):
            for run in runs:
                await run.result(timeout=30)

    assert spans.tree() == [
        "north",
        "  run saga",
        "    step a",
        "south",
        "  run saga",
        "    step a",
    ]
    assert sorted(seen) == ["north", "south"]


async def test_a_distributed_maps_elements_stay_in_the_trace(traced, spans, ledger):
    hold = Hold()
    each = ledger.step("each", run=hold)

    @reactor
    def saga():
        each.map(range(4), distribute=True, batch_size=1, concurrency=1)

    async with traced() as owner, traced(reactors=[saga]) as helper, Worker(helper):
        task = asyncio.create_task(saga.using(runtime=owner).run())
        await hold.reached(2)  # Each process runs one at a time, so the helper has one.
        hold.release()
        (await task).unwrap()
    assert len(spans.named("step each[]")) == 4
    assert len({span.context.trace_id for span in spans.all}) == 1


async def test_skip_and_halt_are_not_errors(spans, ledger):
    async with Runtime("memory://", listeners=[spans.listener()]):
        await chain(*ledger.steps("a b", a=Skip(), b=Halt("enough"))).run()
    assert all(span.status.is_unset for span in spans.all)
    signals = [span.attributes.get("asyncreactor.signal") for span in spans.all]
    assert list(filter(None, signals)) == ["skip", "halt"]


async def test_a_reactor_can_be_traced_alone(spans, ledger):
    async with Runtime("memory://"):
        await chain(ledger.step("a"), name="other").run()
        await chain(ledger.step("b"), listeners=[spans.listener()]).run()
    assert spans.tree() == ["create saga", "  run saga", "    step b"]


async def test_a_run_is_sampled_as_a_whole(ledger):
    spans = Spans(sampler=ParentBased(TraceIdRatioBased(0.5)))
    a, b = ledger.steps("a b")
    saga = chain(a, b.options(handoff="before"))
    async with Runtime("memory://", listeners=[spans.listener()]) as runtime:
        for _ in range(40):
            await runtime.advance((await saga.run()).run_id)
    runs = [{s.attributes["asyncreactor.run_id"] for s in spans.named(f"step {n}")} for n in "ab"]
    assert runs[0] == runs[1]
    assert 0 < len(runs[0]) < 40


async def test_a_sampler_that_raises_fails_no_step(ledger, caplog):
    spans = Spans(sampler=Mock(**{"should_sample.side_effect": OSError}))
    async with Runtime("memory://", listeners=[spans.listener()]):
        assert (await chain(*ledger.steps("a b")).run()).status == "completed"
    assert "tracing_failed" in caplog.text


async def test_with_no_sdk_configured_runs_are_unaffected(ledger):
    async with Runtime("memory://", listeners=[Tracing()]):
        outcome = await chain(*ledger.steps("a b", b=ValueError())).run()
    assert (outcome.path, ledger.in_place) == ("b", [])
