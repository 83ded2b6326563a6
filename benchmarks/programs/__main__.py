"""Start a program by name, on the event loop that it asks for."""

import asyncio
import importlib
import json
import sys

from benchmarks.programs.parent import Parent

parent = Parent()
program = importlib.import_module(f"benchmarks.programs.{sys.argv[1]}")
with asyncio.Runner(loop_factory=getattr(program, "new_loop", None)) as runner:
    runner.run(program.main(parent, **json.loads(sys.argv[2])))
