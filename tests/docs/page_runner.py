"""Run the Python blocks of the Markdown page named on the command line."""

import ast
import asyncio
import contextlib
import inspect
import io
import re
import sys
import textwrap
import types
from pathlib import Path

BLOCK = re.compile(
    r"^(?P<indent> *)```python\b[^\n]*\n(?P<code>.*?)^(?P=indent)```$"
    r"(?:\n+(?P=indent)```output\n(?P<output>.*?)^(?P=indent)```$)?",
    re.DOTALL | re.MULTILINE,
)


def run_page(page):
    text = page.read_text(encoding="utf-8")
    # Annotations are resolved through sys.modules, so the blocks need a real module.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start("code"))
            # The padding makes tracebacks point at lines of the page.
            source = "\n" * line + textwrap.dedent(block["code"])
            code = compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                result = eval(code, vars(module))
                if code.co_flags & inspect.CO_COROUTINE:
                    runner.run(result)
            if block["output"] and printed.getvalue() != textwrap.dedent(block["output"]):
                sys.exit(f"{page}:{line}: the block printed something else:\n{printed.getvalue()}")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
