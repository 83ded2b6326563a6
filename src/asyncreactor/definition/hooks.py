"""Checks a compensate, an undo or an `undo_all` against its step."""

from collections.abc import Callable, Iterable
from typing import Any

from asyncreactor.definition import checks
from asyncreactor.definition.functions import Function
from asyncreactor.errors import DefinitionError


def hook(fn: Callable[..., Any], what: str, available: Iterable[str]) -> Function:
    """Check a hook: one parameter for its subject, and then any of `available`."""
    function, known = Function(fn, what), list(available)
    if not function.names or function.is_stream:
        raise DefinitionError(f"{what} must be a function that takes the result or error first.")
    for name in function.names[1:]:
        if name not in known and name not in function.defaults:
            raise DefinitionError(
                f"{what} asks for `{name}`, which is not a parameter of the step. "
                f"{checks.suggest(name, known)}"
            )
    return function


def check_takes_a_session(function: Function) -> None:
    """For the body or a hook of a transactional step."""
    if function.is_stream:
        raise DefinitionError(
            f"{function.owner} is a stream, whose items are stored as they come, so it cannot be "
            "transactional. Return a list."
        )
    if not function.is_async:
        raise DefinitionError(
            f"{function.owner} gets the AsyncSession of a transactional step, which a plain `def` "
            "cannot use. Make it `async def`. session.run_sync() calls synchronous code."
        )
