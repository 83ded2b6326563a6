"""Where an argument comes from: the plumbing that refs stand for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from asyncreactor.definition.sites import Site, here
from asyncreactor.errors import DefinitionError
from asyncreactor.values import containers
from asyncreactor.values.annotations import Shapes
from asyncreactor.values.limits import Limits, check_size
from asyncreactor.values.masking import hide, masker, secrets_in
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import (
    Live,
    Packed,
    Value,
    accept,
    convert,
    fits,
    is_secret,
    pack,
    pack_if_valid,
    stored_forms,
)
from asyncreactor.values.shape import LOOSE, Origin, Shape
from asyncreactor.values.unannotated import classes_in, shape_for
from asyncreactor.values.unions import widened
from asyncreactor.values.wrappers import Hidden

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
    def __init__(self, whole: Expr, key: Expr, site: Site, *, attribute: bool) -> None:
        self.site = site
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
        return shape_for(frozenset(classes_in(self.value)), self._shapes)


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
        self._written = here()

    def evaluate(self, env: Env) -> Any:
        args, kwargs = (part.evaluate(env) for part in self.parts)
        try:
            return self.fn(*args, **kwargs)
        except Exception as error:
            self._sign(error)
            raise

    def _sign(self, error: Exception) -> None:
        fn, (file, line) = self.fn, self._written
        fn = fn.func if isinstance(fn, partial) else fn
        name = getattr(fn, "__name__", type(fn).__name__)
        note = f"raised by transform({name}, ...), line {line} of {file}"
        with suppress(Exception):  # A frozen exception takes no note.
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def returns(self) -> Shape:
        if isinstance(self.fn, type):
            return self._shapes.of(self.fn)
        if inspect.isfunction(self.fn) or inspect.ismethod(self.fn):
            return self._shapes.of(self._shapes.hints(self.fn, ["return"]).get("return", Any))
        return LOOSE

    def shape(self) -> Shape:
        try:
            shape = self.returns()
        except DefinitionError:
            return LOOSE  # It may be a library's function; its consumer can still say.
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
        #: The latest shape whose values the parameter was found to take as they are.
        self.fits: Shape | None = None
        #: The key in the scope, if the expression is a whole input or result.
        self.link = expr.key if isinstance(expr, Read) else None
        self.reads = [part.key for part in expr.walk() if isinstance(part, Read)]
        self._transforms = any(isinstance(part, Transform) for part in expr.walk())

    @cached_property
    def wanted(self) -> Shape:
        return self._wanted()

    @cached_property
    def given(self) -> Shape:
        return self.expr.shape()

    @cached_property
    def shape(self) -> Shape:
        """What the value is stored as: the parameter's shape, unless the source's says more."""
        given, wanted = self.given, self.wanted
        if wanted.exact() or given is LOOSE or (wanted.runs_user_code and not given.runs_user_code):
            return wanted
        return Hidden(given) if wanted.secret else given

    @cached_property
    def _origin(self) -> Origin:
        shape, given = self.shape, self.given
        return Origin.VALIDATED if fits(shape, given) else Origin.between(given, shape)

    def _takes(self, shape: Shape) -> bool:
        if shape is not self.fits and fits(self.wanted, shape):
            self.fits = shape
        return shape is self.fits

    def checked(self, value: Value) -> Any:
        """A copy of a value, converted to what the parameter wants unless it is that."""
        copy = value.get()
        if value.shape is not self.fits and not self._takes(value.shape):
            given = value.expr.shape() if isinstance(value, Derived) else value.shape
            return convert(self.wanted, copy, Origin.between(given, self.wanted))
        return convert(self.wanted, None, Origin.VALIDATED) if copy is None else copy

    def linked(self, env: Env, limits: Limits, origin: str) -> Value:
        """A whole input or result. If the user's code has to convert it, that is done once, now."""
        value = env[self.link or ""]
        if self._takes(value.shape) or not self.wanted.runs_user_code:
            return value
        if self.shape is not self.wanted:
            return value
        converted = convert(self.shape, value.get(), Origin.between(value.shape, self.shape))
        try:
            return Packed(self.shape, self.masker(env)(pack(self.shape, converted, limits)), origin)
        except Mismatch:
            return value

    def compute(self, env: Env, limits: Limits, origin: str) -> Value:
        """Evaluate the expression. The result is `Packed` whenever it can be stored."""
        shape, value = self.shape, self.expr.evaluate(env)
        if (raw := pack_if_valid(shape, value, limits, self._origin)) is None:
            value = convert(shape, value, self._origin)
            try:
                raw = pack(shape, value, limits)
            except Mismatch:
                if self._transforms:
                    raise
                return Derived(self.expr, env) if self.reads else Live(value)
        return Packed(shape, self.masker(env)(raw), origin)

    def restore(self, raw: bytes | None, env: Env, origin: str) -> Value:
        """The value again, from what `compute` stored, if it stored anything."""
        if raw is not None:
            return Packed(self.shape, raw, origin)
        return Derived(self.expr, env) if self.link is None else env[self.link]

    @cached_property
    def from_a_secret(self) -> bool:
        return any(part.shape().secret for part in self.expr.walk())

    def masker(self, env: Env) -> Callable[[bytes], bytes]:
        """A part of a secret, or something computed from one, is stored as a secret too."""
        sources = [env[key] for key in self.reads]
        if self.from_a_secret or any(map(is_secret, sources)):
            return hide
        if secrets := secrets_in(stored_forms(sources)):
            return masker(secrets)
        return bytes


class Output(Binding):
    """What a reactor returns. Its nodes know their results best, and have checked them."""

    @cached_property
    def shape(self) -> Shape:
        given = self.given
        from_node = self.link is not None and not self.link.startswith("$")
        if from_node or given.exact() or not (self.wanted.exact() or given is LOOSE):
            return Hidden(given) if self.wanted.secret and not given.secret else given
        return self.wanted

    def store(self, env: Env, limits: Limits) -> bytes:
        value = env[self.link] if self.link and not self.link.startswith("$") else None
        if isinstance(value, Packed):
            check_size(value.raw, limits)
            raw = value.raw
            if value.shape is not self.shape:
                raw = widened(raw, value.shape, self.shape)
            return hide(raw) if self.shape.secret else raw
        raw = accept(self.shape, self.expr.evaluate(env), limits, Origin.VALIDATED)[1]
        return self.masker(env)(raw)
