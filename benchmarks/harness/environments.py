"""An environment of its own for each peer and server, made on first use and then kept."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness.paths import HOME


class Unavailable(Exception):
    """This machine lacks the means to install a peer."""


def _place(requirements: Sequence[str]) -> Path:
    return HOME / "environments" / re.sub(r"[^\w.]+", "-", " ".join(requirements))


def _install(place: Path, *commands: Sequence[str | Path]) -> None:
    print(f"  installing {place.name}", file=sys.stderr)
    shutil.rmtree(place, ignore_errors=True)
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
        if done.returncode:
            raise RuntimeError(f"could not install {place.name}:\n{done.stderr[-2000:]}")
    (place / "installed").touch()


def python_with(requirements: Sequence[str]) -> Path:
    """The interpreter of an environment with these packages; with none, the running one."""
    if not requirements:
        return Path(sys.executable)
    place = _place([sys.implementation.cache_tag, *requirements])
    python = place / "bin" / "python"
    if not (place / "installed").exists():
        _install(
            place,
            [sys.executable, "-m", "venv", place],
            [python, "-m", "pip", "install", "--disable-pip-version-check", *requirements],
        )
    return python


def conda_programs(package: str) -> Path:
    """The directory of programs in an environment with this conda-forge package."""
    place = _place([package])
    if not (place / "installed").exists():
        conda = shutil.which("micromamba") or shutil.which("conda")
        if conda is None:
            raise Unavailable(f"installing {package} needs micromamba or conda on PATH")
        channel = ["--override-channels", "--channel", "conda-forge"]
        _install(place, [conda, "create", "--yes", "--prefix", place, *channel, package])
    return place / "bin"
