"""Load the application's runtime, or one of its reactors, from a `module:name` argument."""

import difflib
import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from asyncreactor import Reactor, Runtime
from asyncreactor.cli._terminal import CommandError
from asyncreactor.stores.protocol import redact

T = TypeVar("T")


def load_runtime(target: str) -> Runtime:
    """Import the `Runtime` that `target` names, looking in the working directory first.

    The runtime is not opened. Raises `CommandError` with the cause.
    """
    return _load(target, Runtime, "runtime", "runtime = Runtime(url, reactors=[...])")


def load_reactor(target: str) -> Reactor[..., Any]:
    return _load(target, Reactor, "checkout", "@reactor def checkout(...)")


def _load(target: str, cls: type[T], example: str, definition: str) -> T:
    module_name, _, attribute = target.partition(":")
    if not (_is_dotted_name(module_name) and _is_dotted_name(attribute)):
        raise CommandError(
            f"{target!r} is not of the form module:{cls.__name__.lower()}. For `{definition}` "
            f"in shop/app.py, write shop.app:{example}."
        )
    module = _import(module_name)
    others = [name for name, value in vars(module).items() if isinstance(value, cls)]
    if nearest := difflib.get_close_matches(attribute, others, n=1, cutoff=0):
        hint = f"Did you mean {module_name}:{nearest[0]}?"
    else:
        hint = f"Add `{definition}` at the top level of the module."
    found: object = module
    for name in attribute.split("."):
        try:
            found = getattr(found, name)
        except AttributeError:
            raise CommandError(f"{module_name} has no `{attribute}`. {hint}") from None
    if not isinstance(found, cls):
        raise CommandError(f"{target} is a {type(found).__name__}, not a {cls.__name__}. {hint}")
    return found


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _import(name: str) -> ModuleType:
    # A console script has its own directory on the path, where `python -m` has the working one.
    directory = str(Path.cwd())
    if directory not in sys.path:
        sys.path.insert(0, directory)
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            hint = " Leave out the .py." if name.endswith(".py") else ""
            raise CommandError(
                f"there is no module {name} in {directory} or among the installed packages.{hint}"
            ) from None
        details = "".join(traceback.format_exception(error)).rstrip()
        # A traceback quotes source lines, and one of them may have the store's URL.
        details = re.sub(r"://\S+", lambda url: redact(url[0]), details)
        raise CommandError(f"importing {name} failed.\n{details}") from error
