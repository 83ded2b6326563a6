"""Labels and fairness keys: their templates, and the checks on their text."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias
from uuid import UUID

from asyncreactor.definition import checks, formatting
from asyncreactor.definition.functions import Function
from asyncreactor.errors import DefinitionError, InvalidInput
from asyncreactor.values.shape import Shape
from asyncreactor.values.signatures import signature

#: A format string over a reactor's parameters, or a function that takes some of them by name.
TemplateSource: TypeAlias = str | Callable[..., object]
LabelValue: TypeAlias = str | int | UUID

MOST_LABELS, LONGEST_LABEL = 16, 256
_STEP = re.compile(r"[^.\[\]]+")


def label_name(name: object, what: str, error: type[Exception]) -> str:
    fits = isinstance(name, str) and 0 < len(name) <= LONGEST_LABEL and name.isprintable()
    if not fits or "=" in str(name):
        raise error(
            f"{what}: a label's name is 1 to {LONGEST_LABEL} printable characters without `=`, "
            f"not {name!r:.100}"
        )
    return str(name)


def checked_labels(labels: object, what: str) -> dict[str, str]:
    """As text. Raises `InvalidInput`."""
    if not isinstance(labels, Mapping):
        raise InvalidInput(f'{what}: labels= takes a dict, as in labels={{"customer": "ada"}}')
    if len(labels) > MOST_LABELS:
        raise InvalidInput(f"{what}: a run has at most {MOST_LABELS} labels, not {len(labels)}")
    found = {}
    for given, value in labels.items():
        name = label_name(given, what, InvalidInput)
        if not isinstance(value, LabelValue) or isinstance(value, bool):
            raise InvalidInput(
                f"{what}: the label `{name}` must be text, a whole number or a UUID, and is "
                f"{'None' if value is None else f'a {type(value).__name__}'}"
            )
        # The text itself, also of an enum's member.
        text = found[name] = str.__str__(value) if isinstance(value, str) else str(value)
        if len(text) > LONGEST_LABEL:
            raise InvalidInput(
                f"{what}: the label `{name}` has {len(text):,} characters, and the most is "
                f"{LONGEST_LABEL}"
            )
        if not checks.is_unicode(text):
            raise InvalidInput(f"{what}: the label `{name}` is not valid Unicode")
    return found


class Template:
    """Makes text of a run's inputs."""

    def __init__(self, source: TemplateSource, function: Function, what: str) -> None:
        self._source = source
        self._function = function
        self._what = what
        #: Each place that it reads: a parameter, and then attributes and keys.
        self._places = list(self._read())
        self.needs = {name for name, *_ in self._places}
        for name in self.needs - set(function.names):
            raise DefinitionError(
                f"{what} uses `{name}`, which is not one of the reactor's parameters. "
                f"{checks.suggest(name, function.names)}"
            )

    def _read(self) -> Iterator[list[str]]:
        source = self._source
        if isinstance(source, str):
            yield from (_STEP.findall(f) or [""] for f in formatting.fields(source, self._what))
        elif callable(source) and not inspect.iscoroutinefunction(source):
            for each in signature(source).parameters.values():
                optional = each.default is not each.empty or each.kind is each.VAR_KEYWORD
                if not optional or each.name in self._function.names:
                    yield [each.name]
        else:
            raise DefinitionError(
                f"{self._what} must be a format string or a plain function, not {source!r}"
            )

    def refuse_secrets(self) -> None:
        """Call this once the annotations can be read."""
        for name, *steps in self._places:
            shape = self._function.parameters[name]
            for step in steps:
                shape = shape.member(int(step) if step.isdecimal() and len(step) < 20 else step)
            # A function may want only a harmless field of what it is given.
            if _is_secret(shape) if callable(self._source) else _has_secret(shape):
                raise DefinitionError(
                    f"{self._what} reads `{'.'.join((name, *steps))}`, which is or holds a Secret, "
                    "and labels are shown to everyone. Use a field that is not secret."
                )

    def text(self, inputs: Mapping[str, Any]) -> str:
        source = self._source
        try:
            if isinstance(source, str):
                return formatting.fill(source, inputs)
            made = source(**{name: inputs[name] for name in self.needs})
        except Exception as error:
            raise InvalidInput(
                f"{self._what} cannot be made of these inputs: it raised {type(error).__name__}"
            ) from error
        if made is None:
            raise InvalidInput(f"{self._what} is None for these inputs, and must be text")
        return str(made)


def _is_secret(shape: Shape) -> bool:
    return shape.secret or any(map(_is_secret, shape.alternatives()))


def _has_secret(shape: Shape) -> bool:
    return any(part.secret for _, part in shape.walk())


def label_templates(labels: object, function: Function, owner: str) -> dict[str, Template]:
    if not isinstance(labels, Mapping) or len(labels) > MOST_LABELS:
        raise DefinitionError(
            f"{owner}: labels= takes a dict of at most {MOST_LABELS} templates, as in "
            'labels={"customer": "{order.email}"}'
        )
    return {
        label_name(name, owner, DefinitionError): Template(
            source, function, f"{owner}: the label `{name}`"
        )
        for name, source in labels.items()
    }
