"""The `asyncreactor` command. Each command group is one module, registered here."""

import io
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from asyncreactor import ReactorError, RunNotFound, ScheduleNotFound
from asyncreactor.cli import actions, gates, keys, schedules
from asyncreactor.cli._terminal import CommandError, Exit, UsageError, exit_with
from asyncreactor.cli.dashboard import dashboard
from asyncreactor.cli.demo import demo
from asyncreactor.cli.doctor import doctor
from asyncreactor.cli.elements import elements
from asyncreactor.cli.graph import graph
from asyncreactor.cli.listing import list_runs
from asyncreactor.cli.migrate import migrate
from asyncreactor.cli.run import run
from asyncreactor.cli.show import show
from asyncreactor.cli.start import start
from asyncreactor.cli.worker import worker
from asyncreactor.stores.protocol import redact

__all__ = ["main"]

_RUN, _SEE, _FIX = (Group.create_ordered(name) for name in ("Run", "See", "Fix"))

app = App(
    name="asyncreactor",
    help="Durable sagas for asyncio.",
    default_parameter=Parameter(negative=()),
)
app.command(run, group=_RUN)
app.command(start, group=_RUN, version_flags=())
app.command(worker, group=_RUN)
app.command(demo, group=_RUN)
app.command(list_runs, name="list", group=_SEE)
app.command(show, group=_SEE)
app.command(elements, group=_SEE)
app.command(graph, group=_SEE)
app.command(dashboard, group=_SEE)
app.command(doctor, group=_SEE)
app.command(migrate, group=_FIX)
app.command(actions.undo, group=_FIX)
app.command(actions.cancel, group=_FIX)
app.command(actions.recover, group=_FIX)
app.command(actions.repair, group=_FIX)
app.command(actions.retry, group=_FIX)
app.command(actions.delete, group=_FIX)
app.command(actions.dismiss, group=_FIX)
app.command(actions.resume, group=_FIX)
app.command(actions.send, group=_FIX)
_gates = app.command(App(name="gates", default_command=gates.view, group=_FIX))
_gates.command(gates.skip)
_gates.command(gates.reset)
_schedules = app.command(App(name="schedules", default_command=schedules.view, group=_FIX))
_schedules.command(schedules.view, name="list")
_schedules.command(schedules.pause)
_schedules.command(schedules.resume)
_schedules.command(schedules.trigger)
_schedules.command(schedules.backfill)
_schedules.command(schedules.delete)
_keys = app.command(App(name="keys", default_command=keys.view, group=_FIX))
_keys.command(keys.new)


def main(arguments: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else list(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(words, exit_on_error=False, print_error=False)
    except (CycloptsError, UsageError) as error:
        exit_with(f"{_without_passwords(error, words)} See --help.", Exit.USAGE)
    except (CommandError, ReactorError) as error:
        code = Exit.NOT_FOUND if isinstance(error, RunNotFound | ScheduleNotFound) else Exit.ERROR
        exit_with(_without_passwords(error, words), code)


def _without_passwords(error: Exception, words: Sequence[str]) -> str:
    """A URL in the wrong place comes back in the complaint about it."""
    text = str(error)
    for word in words:
        if "://" in word:
            url = word.partition("=")[2] if word.startswith("-") else word
            for quote in (str, lambda value: repr(value)[1:-1]):
                text = text.replace(quote(url), quote(redact(url)))
    return text
