"""Makes a form from a payload's type, and a payload from what was typed into it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from enum import Enum
from typing import Any, Literal

from asyncreactor.errors import FieldError, InvalidInput
from asyncreactor.inspection.data import from_json, to_data
from asyncreactor.values.annotations import Alias
from asyncreactor.values.containers import Keyed
from asyncreactor.values.layout import ABSENT
from asyncreactor.values.limits import Limits
from asyncreactor.values.mismatch import Mismatch, listed
from asyncreactor.values.objects import Object
from asyncreactor.values.packed import accept
from asyncreactor.values.scalars import FORMS, Enumeration, Literals, Scalar, Subclassed, Text
from asyncreactor.values.shape import Origin, Shape

_DEEPEST = 3
_NONE = type(None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Field:
    """One control. `keys` lead from the payload to its value."""

    keys: tuple[str, ...]
    control: Literal["text", "number", "date", "choice", "json"]
    #: The name of its type, and how one is written.
    hint: str
    #: What leaving it empty means.
    empty: Literal["missing", "default", "null"] = "missing"
    default: str = ""
    choices: tuple[Any, ...] = ()
    secret: bool = False

    @property
    def place(self) -> str:
        """As a `FieldError` names it."""
        return ".".join(("payload", *self.keys))

    @property
    def options(self) -> list[tuple[str, str]]:
        """Each choice as JSON, and as it is shown."""
        words = {"true": "Yes", "false": "No"}
        written = [(json.dumps(choice), choice) for choice in self.choices]
        return [(text, words.get(text, str(choice))) for text, choice in written]


def fields_of(shape: Shape) -> list[Field]:
    """None at all for a payload that can only be `None`."""
    return (
        [] if shape.kind is _NONE else list(_fields(shape, Field(keys=(), control="json", hint="")))
    )


def _fields(shape: Shape, field: Field) -> Iterator[Field]:
    field = replace(field, hint=shape.label, secret=field.secret or shape.secret)
    shape = _meant(shape)
    rules = list[str]()
    while len(others := [each for each in shape.alternatives() if each.kind is not _NONE]) == 1:
        if len(shape.alternatives()) > 1 and field.empty == "missing":
            field = replace(field, empty="null")
        rules += [f"{name} {bound}" for name, bound in getattr(shape, "rules", ())]
        shape = _meant(others[0])
    # An object that may be left out is one box, or its required fields would make it required.
    members = _members(shape) if field.empty == "missing" and len(field.keys) < _DEEPEST else []
    for key, member, required, default in members:
        inner = Field(keys=(*field.keys, key), control="json", hint="", secret=field.secret)
        if not required:
            shown = "" if default is ABSENT or member.secret else json.dumps(to_data(default))
            inner = replace(inner, empty="default", default=shown[:80])
        yield from _fields(member, inner)
    if not members:
        field = _control(shape, field)
        yield replace(field, hint=", ".join([field.hint, *map(_in_words, rules)]))


def _meant(shape: Shape) -> Shape:
    return _meant(shape.shape) if isinstance(shape, Alias) else shape


def _in_words(rule: str) -> str:
    name, _, bound = rule.partition(" ")
    words = {"gt": "more than", "ge": "at least", "lt": "less than", "le": "at most"}
    return f"{words.get(name, name.replace('_', ' '))} {bound}"


def _members(shape: Shape) -> list[tuple[str, Shape, bool, Any]]:
    """Each field's key in JSON, its shape, whether it is required, and its default."""
    if isinstance(shape, Keyed):
        return [(key, each, key in shape.required, ABSENT) for key, each in shape.fields.items()]
    if not isinstance(shape, Object) or getattr(shape.cls, "__pydantic_root_model__", False):
        return []
    layout, members = shape.layout, []
    keys = {name: key for key, name in layout.outside_names.items()}
    for name, field in layout.fields.items():
        if name in keys:
            required = field.default is ABSENT and not (field.factory or field.derive)
            members.append((str(keys[name]), shape.fields[name], required, field.default))
    return members


def _control(shape: Shape, field: Field) -> Field:
    if isinstance(shape, Enumeration | Literals):
        allowed = shape.allowed if isinstance(shape, Literals) else list(shape.cls)
        values = [each.value if isinstance(each, Enum) else each for each in allowed]
        if all(isinstance(value, str | int | None) for value in values):
            return replace(field, control="choice", choices=tuple(values), hint="one of these")
    if isinstance(shape, Scalar | Subclassed | Text):
        if shape.cls is bool:
            return replace(field, control="choice", choices=(True, False), hint="yes or no")
        if issubclass(shape.cls, int | float):
            whole = issubclass(shape.cls, int)
            return replace(field, control="number", hint="a whole number" if whole else "a number")
        if shape.cls is date:
            return replace(field, control="date", hint="a date")
        example = f"{shape.label}, such as {FORMS[shape.cls]}" if shape.cls in FORMS else ""
        return replace(field, control="text", hint=example or shape.label.replace("str", "text"))
    if hasattr(getattr(shape, "cls", None), "get_secret_value"):
        return replace(field, control="text", hint="text")
    return replace(field, hint=f"{field.hint}, as JSON")


def payload_of(shape: Shape, typed: Mapping[str, str], limits: Limits) -> object:
    """Raises `InvalidInput` if a field is empty or unreadable, with all else that is wrong."""
    holder, problems = dict[str, Any](), dict[str, str]()
    for field in fields_of(shape):
        *outer, key = ("payload", *field.keys)
        within = holder
        for name in outer:
            within = within.setdefault(name, {})
        text = typed.get(field.place, "").replace("\r\n", "\n")
        if text if field.control == "text" else text.strip():
            try:
                within[key] = text if field.control in ("text", "date") else from_json(text)
            except (ValueError, RecursionError) as error:
                is_json = field.control == "json"
                problems[field.place] = f"this is not {f'JSON: {error}' if is_json else 'a number'}"
        elif field.empty == "null":
            within[key] = None
        elif field.empty == "missing":
            problems[field.place] = "this is required"
    if not problems:
        return holder.get("payload")
    with suppress(KeyError):
        try:
            accept(shape, holder["payload"], limits, Origin.OUTSIDE)
        except Mismatch as error:
            problems = dict(error.within("payload")) | problems
    errors = [FieldError(*problem) for problem in problems.items()]
    raise InvalidInput(f"nothing was sent: {listed(errors)}", errors)
