"""A user's function, with its parameters and their shapes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from asyncreactor.definition import checks
from asyncreactor.errors import DefinitionError
from asyncreactor.values.annotations import Shapes, local_types
from asyncreactor.values.shape import Shape


class Function:
    """Annotations are resolved on first use, so they may name a class that is defined later."""

    def __init__(self, fn: Callable[..., Any], owner: str) -> None:
        if not callable(fn):
            raise DefinitionError(f"{owner} needs a function, not {fn!r}. Options go by keyword.")
        self.fn = fn
        self.owner = owner
        inner = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
        self._inner = inner if inspect.isroutine(inner) else type(inner).__call__
        self.shapes = Shapes(local_types(self._inner), owner)
        self.is_async = inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(self._inner)
        self.is_stream = inspect.isasyncgenfunction(self._inner)
        if inspect.isgeneratorfunction(self._inner):
            raise DefinitionError(f"{owner} is a plain generator. To stream, make it `async def`.")
        parameters = inspect.signature(fn).parameters.values()
        for p in parameters:
            if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                raise DefinitionError(
                    f"{owner}: arguments are checked and stored by name, so `{p}` cannot be used. "
                    "Name each parameter, or take a list or a dict."
                )
        self.names = [p.name for p in parameters]
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self._positional_only = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return self.shapes.hints(self._inner)

    @cached_property
    def parameters(self) -> dict[str, Shape]:
        return {name: self.shapes.of(self._hints.get(name, Any)) for name in self.names}

    @cached_property
    def returns(self) -> Shape:
        return self.shapes.of(self._hints.get("return", Any))

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Name the arguments of a call. Raises `TypeError` if they do not fit."""
        if len(args) > len(self._positional):
            most = len(self._positional)
            raise TypeError(f"takes {most} positional arguments, but {len(args)} were given.")
        named = dict(zip(self._positional, args, strict=False))
        for name in kwargs:
            if name not in self.names:
                raise TypeError(f"has no parameter `{name}`. {checks.suggest(name, self.names)}")
            if name in named:
                raise TypeError(f"got `{name}` twice. Pass it once.")
        named.update(kwargs)
        for name in self.names:
            if name not in named and name not in self.defaults:
                raise TypeError(f"is missing the argument `{name}`. Pass it, or give it a default.")
        return named

    def call(self, arguments: dict[str, Any]) -> Any:
        if not self._positional_only:
            return self.fn(**arguments)
        rest = self.defaults | arguments
        return self.fn(*[rest.pop(name) for name in self._positional_only], **rest)


def name_of(fn: object, given: str | None, what: str) -> str:
    name = given if given is not None else getattr(fn, "__name__", None)
    if name is None:
        raise DefinitionError(f"{fn!r} is not a named function. Use @{what}(name=...) on one.")
    return checks.node_name(name, f"the name of a {what}")
