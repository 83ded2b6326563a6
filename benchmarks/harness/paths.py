"""Where the benchmarks keep their files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Not .nox/benchmarks: nox empties that, the session's own environment, at each start.
HOME = ROOT / ".nox" / "benchmark-data"


@contextmanager
def scratch() -> Iterator[Path]:
    """A directory on the checkout's disk. The system's own may be in memory, where sync is free."""
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=HOME) as directory:
        yield Path(directory)
