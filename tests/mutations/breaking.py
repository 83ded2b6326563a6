"""Breaks a copy of the library, and runs tests against that copy."""

import os
import shutil
import subprocess
import sys
import tempfile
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


def run_tests(tests, mutation=None):
    """The finished pytest process. It stops at the first failure, and a hang counts as one."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(LIBRARY, Path(folder, LIBRARY.name))
        if mutation:
            (copy / mutation.file).write_text(mutation.applied())
        options = ("-x", "-q", "--tb=line", "--timeout=30", "-p", "no:cacheprovider")
        return subprocess.run(
            [sys.executable, "-m", "pytest", *options, "-k", _QUICK_STORES, *tests],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
            check=False,
        )
