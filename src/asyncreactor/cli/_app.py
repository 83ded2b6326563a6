"""Load the application's runtime from a `module:runtime` argument."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from asyncreactor import Runtime
from asyncreactor.cli._terminal import CommandError


def load_runtime(target: str) -> Runtime:
    """Import the `Runtime` that `target` names, looking in the working directory first.

    The runtime is not opened. Raises `CommandError` with the cause.
    """
    module_name, _, attribute = target.partition(":")
    if not (_is_dotted_name(module_name) and _is_dotted_name(attribute)):
        raise CommandError(
            f"{target!r} is not of the form module:runtime. For `runtime = Runtime(...)` "
            "in shop/app.py, write shop.app:runtime."
        )
    module = _import(module_name)
    found: object = module
    for name in attribute.split("."):
        try:
            found = getattr(found, name)
        except AttributeError:
            raise CommandError(f"{module_name} has no `{attribute}`. {_hint(module)}") from None
    if not isinstance(found, Runtime):
        raise CommandError(f"{target} is a {type(found).__name__}, not a Runtime. {_hint(module)}")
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
        raise CommandError(f"importing {name} failed.\n{details}") from error


def _hint(module: ModuleType) -> str:
    for name, value in vars(module).items():
        if isinstance(value, Runtime):
            return f"Did you mean {module.__name__}:{name}?"
    return "Add `runtime = Runtime(url, reactors=[...])` at the top level of the module."
