import asyncio

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from asyncreactor import events, reactor
from asyncreactor.observe.otel import Tracing
from tests.support.waiting import eventually

RUN_ID = "run-1"


class Heard(list):
    """A listener that keeps its events."""

    async def __call__(self, event):
        self.append(event)

    def of(self, *kinds):
        return [event for event in self if isinstance(event, kinds)]

    async def one(self, kind):
        (event,) = await self.some(kind)
        return event

    async def some(self, kind, count=1):
        await eventually(lambda: len(self.of(kind)) >= count, timeout=10, interval=0.002)
        return self.of(kind)

    def story(self, *kinds):
        return [
            f"{type(event).__name__} {getattr(event, 'path', '')}".strip()
            for event in self.of(*kinds or [events.Event])
        ]


class Spans:
    def __init__(self, **options):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("application")

    def listener(self):
        return Tracing(tracer_provider=self.provider)

    @property
    def all(self):
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.all if span.name == name]

    def tree(self, parent=None, indent=""):
        children = [span for span in self.all if (span.parent and span.parent.span_id) == parent]
        return [
            line
            for span in children
            for line in (indent + span.name, *self.tree(span.context.span_id, indent + "  "))
        ]


def chain(*nodes, name="saga", **options):
    """A reactor that runs these one after another. A plain function is given `after=`."""

    @reactor(name=name, **options)
    def saga():
        after = []
        for node in nodes:
            after = [node.options(after=after)() if hasattr(node, "options") else node(after=after)]

    return saga


async def abort_at(hold, saga, *arguments):
    task = asyncio.create_task(saga.using(id=RUN_ID).run(*arguments))
    await hold.reached()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    hold.release()
