"""Reads inputs and payloads."""

import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from asyncreactor.cli._terminal import CommandError


def _no_option(_: object, file: str | None) -> None:
    if file and file.startswith("-") and file != "-":
        raise ValueError("There is no such option.")


File = Annotated[str | None, Parameter(allow_leading_hyphen=True, validator=_no_option)]


def read_json(file: str) -> Any:
    """The JSON in a file, or with "-" on standard input. No error quotes a value."""
    name = "standard input" if file == "-" else file
    try:
        raw = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return json.loads(raw, object_pairs_hook=_object, parse_float=_number)
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise CommandError(f"{name}, {place}: not valid JSON ({_cause(error)})") from None
    except UnicodeDecodeError as error:
        row = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise CommandError(
            f"{name}, line {row}: not valid {error.encoding.upper()}. Save the file as UTF-8."
        ) from None
    except RecursionError:
        raise CommandError(f"{name}: the JSON is nested too deeply") from None
    except ArithmeticError:
        raise CommandError(f"{name}: a number's exponent is out of range") from None
    except ValueError as error:
        raise CommandError(f"{name}: {error}") from None


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "it is empty"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "a comma comes before this bracket"
    return error.msg


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object. Keep one.")
    return found


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits that were written."""
    number, exact = float(text), Decimal(text)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact
