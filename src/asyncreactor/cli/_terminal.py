"""How commands talk to the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum
from typing import Any, NoReturn

from rich.console import Console
from rich.text import Text

from asyncreactor.inspection import to_data
from asyncreactor.inspection.wording import counted as counted
from asyncreactor.inspection.wording import span as span

_COLOURS = {
    "green": ("completed", "ok"),
    "red": ("failed", "aborted", "cut_off", "rollback_failed", "problem"),
    "yellow": ("rolling_back", "compensating", "undoing", "halted", "retrying", "warning"),
    "cyan": ("running", "paused", "waiting"),
    "magenta": ("cancelled", "compensated", "undone"),
    "dim": ("pending", "not_taken", "skipped", "stopped"),
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words}


class Exit(IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    #: The command worked, but the run did not end as was asked, or `doctor` found a problem.
    TROUBLE = 3
    UNFINISHED = 4
    NOT_FOUND = 5


class CommandError(Exception):
    """A command cannot do what was asked. The message is shown without a traceback."""


class UsageError(CommandError):
    """Its options do not go together."""


def _spelled(text: str) -> str:
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def plain(value: object, style: str = "") -> Text:
    """Text that stays text: markup is not read, and control characters are spelled out."""
    return Text("\n".join(map(_spelled, str(value).split("\n"))), style)


def line(value: object, style: str = "", *, width: int | None = None) -> Text:
    """The same on one line, so that it cannot pass for another row, and cut to `width`."""
    text = str(value)
    if width is not None and len(text) > width:
        text = f"{text[: width - 3]}..."
    return Text(_spelled(text), style)


def state(word: str) -> Text:
    return line(word, _STYLES.get(word, ""))


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def columns(rows: Iterable[Sequence[str | Text]], indent: str = "") -> list[Text]:
    """Rows in aligned columns. No cell is cut or wrapped, so that an id can be copied."""
    cells = [[cell if isinstance(cell, Text) else line(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        text = Text(indent)
        for cell, width in zip(row, widths, strict=True):
            text.append(cell).append(" " * (width - cell.cell_len + 2) if width else "")
        text.rstrip()
        lines.append(text)
    return lines


def say(*lines: str | Text, stderr: bool = False) -> None:
    texts = (text if isinstance(text, Text) else line(text) for text in lines)
    Console(stderr=stderr).print(Text("\n").join(texts), soft_wrap=True)


def say_json(thing: Any) -> None:
    """ASCII only, so that no terminal acts on any of it."""
    Console().out(json.dumps(to_data(thing), indent=2), highlight=False)


def exit_with(error: object, code: Exit = Exit.ERROR) -> NoReturn:
    say(Text.assemble(("error: ", "bold red"), plain(error)), stderr=True)
    sys.exit(int(code))
