"""How commands talk to the terminal."""

import sys
from typing import NoReturn

from rich.console import Console
from rich.text import Text


class CommandError(Exception):
    """A command cannot do what was asked. The message is shown without a traceback."""


def plain(value: object, style: str = "") -> Text:
    """Text that stays text: markup is not read, and control characters are spelled out."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(value))
    return Text("".join(shown), style)


def exit_with(error: BaseException) -> NoReturn:
    Console(stderr=True).print(Text("error: ", "bold red") + plain(error), soft_wrap=True)
    sys.exit(1)
