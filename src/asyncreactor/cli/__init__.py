"""The `asyncreactor` command. Each command group is one module, registered here."""

from cyclopts import App

from asyncreactor import ReactorError
from asyncreactor.cli._terminal import CommandError, exit_with
from asyncreactor.cli.demo import demo
from asyncreactor.cli.worker import worker

__all__ = ["main"]

app = App(name="asyncreactor", help="Durable sagas for asyncio.")
app.command(demo)
app.command(worker)


def main() -> None:
    try:
        app()
    except (CommandError, ReactorError) as error:
        exit_with(error)
