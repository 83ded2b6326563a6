"""Breaks a copy of the library, and runs tests against that copy."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "src" / "asyncreactor"
_QUICK_STORES = "not cluster and not postgres and not pgbouncer"


class Mutation(NamedTuple):
    name: str
    #: A file of the library, some text that it has once, and what takes the place of that.
    file: str
    old: str
    new: str
    #: The test that must then fail.
    test: str

    def applied(self):
        """The broken source."""
        source = (LIBRARY / self.file).read_text()
        if (count := source.count(self.old)) != 1:
            raise ValueError(f"{self.name}: {self.file} has {self.old!r} {count} times, not once")
        compile(broken := source.replace(self.old, self.new), self.file, "exec")
        return broken


class Copy:
    """The library, copied into an empty folder. That also keeps the compiled modules."""

    def __init__(self, folder):
        self._library = shutil.copytree(LIBRARY, Path(folder, "src", LIBRARY.name))
        self._environment = os.environ | {
            "PYTHONPATH": str(self._library.parent),
            "PYTHONPYCACHEPREFIX": str(Path(folder, "compiled")),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        self._times = itertools.count(1)

    @contextlib.contextmanager
    def broken_by(self, mutation):
        file = self._library / mutation.file
        file.write_text(mutation.applied())
        os.utime(file, (0, next(self._times)))  # Python compiles a file again if its time differs.
        yield
        shutil.copy2(LIBRARY / mutation.file, file)

    def run(self, *tests):
        """The finished pytest process. It stops at the first failure, and a hang counts as one."""
        options = ("-x", "-q", "--tb=line", "--timeout=15", "-p", "no:cacheprovider")
        return subprocess.run(
            [sys.executable, "-m", "pytest", *options, "-k", _QUICK_STORES, *tests],
            cwd=ROOT,
            env=self._environment,
            capture_output=True,
            text=True,
            check=False,
        )
