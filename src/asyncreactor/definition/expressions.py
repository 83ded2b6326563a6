"""Where an argument comes from: the plumbing that refs stand for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from asyncreactor.errors import DefinitionError
from asyncreactor.values import containers
from asyncreactor.values.annotations import Shapes
from asyncreactor.values.packed import Live, Packed, Value, check_size, convert, pack
from asyncreactor.values.scalars import Hidden
from asyncreactor.values.shape import LOOSE, Mismatch, Shape
from asyncreactor.values.wire import SCALARS, Limits

#: What a scope can read: its nodes' values by name, and its inputs by `$name`.
Env = Mapping[str, Value]


class Expr:
    parts: tuple["Expr", ...] = ()

    def evaluate(self, env: Env) -> Any:
        raise NotImplementedError

    def shape(self) -> Shape:
        """As much as is known of the value before anything runs."""
        raise NotImplementedError

    def walk(self) -> Iterator["Expr"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Read(Expr):
    def __init__(self, key: str, shape: Callable[[], Shape]) -> None:
        self.key = key
        self._shape = shape

    def evaluate(self, env: Env) -> Any:
        return env[self.key].get()

    def shape(self) -> Shape:
        return self._shape()


class Member(Expr):
    def __init__(self, whole: Expr, key: Expr, *, attribute: bool) -> None:
        self.parts = (whole, key)
        self.attribute = attribute

    def evaluate(self, env: Env) -> Any:
        whole, key = (part.evaluate(env) for part in self.parts)
        return getattr(whole, key) if self.attribute else whole[key]

    def shape(self) -> Shape:
        whole, key = self.parts
        return whole.shape().member(key.value if isinstance(key, Constant) else ...)


class Constant(Expr):
    def __init__(self, value: Any, shapes: Shapes) -> None:
        self.value = value
        self._shapes = shapes

    def evaluate(self, env: Env) -> Any:
        return self.value

    def shape(self) -> Shape:
        known = {cls: self._shapes.of(cls) for cls in _classes(self.value) if cls not in SCALARS}
        known = {cls: shape for cls, shape in known.items() if shape.exact()}
        return containers.Mixed(known) if known else LOOSE


def _classes(value: Any) -> set[type]:
    if type(value) is dict:
        return _classes([*value, *value.values()])
    if type(value) in (list, tuple, set, frozenset):
        return set().union(*map(_classes, value))
    return {type(value)}


class Group(Expr):
    """A list, tuple or dict with refs in it."""

    def __init__(self, cls: type, items: Mapping[Any, Expr]) -> None:
        self.cls = cls
        self.keys = list(items)
        self.parts = tuple(items.values())

    def evaluate(self, env: Env) -> Any:
        values = [part.evaluate(env) for part in self.parts]
        return dict(zip(self.keys, values, strict=True)) if self.cls is dict else self.cls(values)

    def shape(self) -> Shape:
        shapes = [part.shape() for part in self.parts]
        if self.cls is dict:
            return containers.Keyed("dict", dict(zip(self.keys, shapes, strict=True)), self.keys)
        return containers.Row(shapes, self.cls)


class Transform(Expr):
    def __init__(self, fn: Callable[..., Any], args: Expr, kwargs: Expr, shapes: Shapes) -> None:
        self.fn = fn
        self.parts = (args, kwargs)
        self._shapes = shapes

    def evaluate(self, env: Env) -> Any:
        args, kwargs = self.parts
        return self.fn(*args.evaluate(env), **kwargs.evaluate(env))

    def shape(self) -> Shape:
        if isinstance(self.fn, type):
            shape = self._shapes.of(self.fn)
        elif inspect.isfunction(self.fn) or inspect.ismethod(self.fn):
            try:
                shape = self._shapes.of(self._shapes.hints(self.fn).get("return", Any))
            except DefinitionError:
                return LOOSE  # It may be a library's function; its consumer can still say.
        else:
            return LOOSE
        return shape if shape.exact() else LOOSE


class Derived:
    """A part of other values, worked out anew for each reader."""

    __slots__ = ("env", "expr", "shape")

    def __init__(self, expr: Expr, env: Env) -> None:
        self.expr = expr
        self.env = env
        self.shape: Shape = LOOSE

    def get(self) -> Any:
        return self.expr.evaluate(self.env)


class Binding:
    """An expression that feeds one parameter."""

    def __init__(self, expr: Expr, wanted: Callable[[], Shape]) -> None:
        self.expr = expr
        self._wanted = wanted
        self._fits: Shape | None = None
        #: The key in the scope, if the expression is a whole input or result.
        self.link = expr.key if isinstance(expr, Read) else None
        self.reads = [part.key for part in expr.walk() if isinstance(part, Read)]
        self._transforms = any(isinstance(part, Transform) for part in expr.walk())

    @cached_property
    def wanted(self) -> Shape:
        return self._wanted()

    @cached_property
    def shape(self) -> Shape:
        """What the value is stored as: the parameter's shape, unless the source's says more."""
        given = self.expr.shape()
        if self.wanted.exact() or given is LOOSE:
            return self.wanted
        return Hidden(given) if self.wanted.secret else given

    def checked(self, value: Value) -> Any:
        """A fresh copy of a value, converted to what the parameter wants unless it is that."""
        copy, shape = value.get(), value.shape
        if shape is not self._fits or copy is None:
            wanted = self.wanted
            same = shape.hint is not Any and shape.hint == wanted.hint
            if copy is None or not (same or wanted is LOOSE):
                return convert(wanted, copy)
            self._fits = shape
        return copy

    def compute(self, env: Env, limits: Limits, origin: str) -> Value:
        """Evaluate the expression. The result is `Packed` whenever it can be stored."""
        value = convert(self.shape, self.expr.evaluate(env))
        try:
            return Packed(self.shape, pack(self._masking, value, limits), origin)
        except Mismatch:
            if self._transforms:
                raise
            return Derived(self.expr, env) if self.reads else Live(value)

    def restore(self, raw: bytes | None, env: Env, origin: str) -> Value:
        """The value again, from what `compute` stored, if it stored anything."""
        return Derived(self.expr, env) if raw is None else Packed(self.shape, raw, origin)

    @cached_property
    def _masking(self) -> Shape:
        """A part of a secret, or something computed from one, is a secret too."""
        tainted = any(part.shape().secret for part in self.expr.walk())
        return Hidden(self.shape) if tainted and not self.shape.secret else self.shape


class Output(Binding):
    """What a reactor returns. Its nodes know their results best, and have checked them."""

    @cached_property
    def shape(self) -> Shape:
        given = self.expr.shape()
        from_node = self.link is not None and not self.link.startswith("$")
        if from_node or given.exact() or not (self.wanted.exact() or given is LOOSE):
            return Hidden(given) if self.wanted.secret and not given.secret else given
        return self.wanted

    def store(self, env: Env, limits: Limits) -> bytes:
        value = env[self.link] if self.link and not self.link.startswith("$") else None
        if isinstance(value, Packed) and value.shape.secret == self.shape.secret:
            check_size(value.raw, limits)
            return value.raw
        return pack(self._masking, convert(self.shape, self.expr.evaluate(env)), limits)
