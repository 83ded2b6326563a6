"""Empty stores for one measurement each. Every server listens on loopback alone."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness.environments import conda_programs
from benchmarks.harness.machine import redis_program
from benchmarks.harness.paths import scratch

HOST = "127.0.0.1"


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0


@contextmanager
def _serving(
    command: Sequence[str | Path],
    directory: Path,
    ready: Callable[[], bool],
    stop: signal.Signals = signal.SIGKILL,
    **options: Any,
) -> Iterator[None]:
    log = directory / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=directory, stdout=output, stderr=output, **options) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while not ready():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.02)
            yield
        finally:
            server.send_signal(stop)


@contextmanager
def redis() -> Iterator[str]:
    port = _free_port()
    command = [redis_program(), "--bind", HOST, "--port", str(port), "--save", ""]
    # A rewrite forks at a moment of its own choosing, which would land on one contender.
    command += ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]
    with scratch() as directory, _serving(command, directory, lambda: _listening(port)):
        yield f"redis://{HOST}:{port}"


@contextmanager
def sqlite() -> Iterator[str]:
    with scratch() as directory:
        yield f"sqlite:///{directory / 'store.db'}"


@contextmanager
def postgresql() -> Iterator[str]:
    programs = conda_programs("postgresql=18")
    port = str(_free_port())
    # PostgreSQL refuses to run as root.
    account: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}
    with scratch() as directory:
        if account:
            shutil.chown(directory, **account)
        create = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.check_output([programs / "initdb", *create], cwd=directory, **account)
        with _serving(
            [programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", ""],
            directory,
            lambda: _succeeds(programs / "pg_isready", "-h", HOST, "-p", port, "-U", "postgres"),
            signal.SIGQUIT,
            **account,
        ):
            login = ("-h", HOST, "-p", port, "-U", "postgres")
            subprocess.check_output([programs / "createdb", *login, "benchmark"])
            yield f"postgresql://postgres@{HOST}:{port}/benchmark"


@contextmanager
def temporal() -> Iterator[str]:
    program = conda_programs("temporalio-cli") / "temporal"
    port = _free_port()
    address = f"{HOST}:{port}"
    command = ["server", "start-dev", "--headless", "--ip", HOST, "--port", str(port)]
    command += ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
    for feature in ("enableEagerWorkflowStart", "enableActivityEagerExecution"):
        command += ["--dynamic-config-value", f"system.{feature}=true"]
    probe = ["operator", "namespace", "describe", "--namespace", "default", "--address", address]
    with (
        scratch() as directory,
        _serving(
            [program, *command],
            directory,
            lambda: _listening(port) and _succeeds(program, *probe, "--disable-config-file"),
            env={"HOME": str(directory), "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
        ),
    ):
        yield address
