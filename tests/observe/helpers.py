from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from asyncreactor import events
from asyncreactor.observe.otel import Tracing
from tests.support.sagas import cancel, launch
from tests.support.waiting import eventually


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


async def abort_at(hold, saga, *arguments):
    task = launch(saga, *arguments)
    await hold.reached()
    await cancel(task)
    hold.release()
