"""The hardware and software under a measurement, and a process's memory. Linux only."""

import os
import platform
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path


def _field(file: str, name: str) -> str | None:
    found = re.search(rf"^{name}\s*:\s*(.+)$", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else None


def _megabytes(file: str, name: str) -> float:
    return int(str(_field(file, name)).removesuffix(" kB")) * 1024 / 1e6


def resident_megabytes(pid: int, *, peak: bool = False) -> float:
    # getrusage will not do for the peak: a child inherits its parent's.
    return _megabytes(f"/proc/{pid}/status", "VmHWM" if peak else "VmRSS")


def redis_program() -> str:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise SystemExit("The benchmarks need redis-server or valkey-server on PATH.")
    return program


def describe_machine() -> dict[str, str]:
    if platform.system() != "Linux":
        raise SystemExit("The benchmarks read /proc, so they need Linux.")
    redis = subprocess.check_output([redis_program(), "--version"], text=True)
    processor = _field("/proc/cpuinfo", "model name") or platform.machine()
    return {
        "Processor": f"{processor}, {len(os.sched_getaffinity(0))} cores",
        "Memory": f"{_megabytes('/proc/meminfo', 'MemTotal') / 1000:.0f} GB",
        "System": platform.platform(),
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "Python": f"{platform.python_version()}, with asyncio's own event loop",
        "Redis": f"{redis.partition(' sha=')[0]}, on loopback, append-only file synced each second",
        "SQLite": sqlite3.sqlite_version,
    }
