"""Reads inputs and payloads."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from asyncreactor.cli._terminal import CommandError
from asyncreactor.inspection.data import from_json


def _no_option(_: object, file: str | None) -> None:
    if file and file.startswith("-") and file != "-":
        raise ValueError("There is no such option.")


File = Annotated[str | None, Parameter(allow_leading_hyphen=True, validator=_no_option)]


def read_json(file: str) -> Any:
    """The JSON in a file, or with "-" on standard input. No error quotes a value."""
    name = "standard input" if file == "-" else file
    try:
        raw = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return from_json(raw)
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
