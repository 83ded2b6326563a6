"""`asyncreactor worker`: serve an application's runs, in one process or several."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Annotated

from cyclopts import Parameter, validators
from rich.console import Console

from asyncreactor import ReactorError, Runtime, Worker
from asyncreactor.cli._app import load_runtime
from asyncreactor.cli._terminal import CommandError, exit_with, plain

_Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]

#: Seconds before a dead process is replaced, so that one that cannot start does not spin.
_RESTART_DELAY = 1.0


def worker(
    target: str,
    /,
    *,
    concurrency: _Count = 100,
    queue: Annotated[tuple[str, ...], Parameter(show_default=False)] = ("default",),
    grace: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 30,
    processes: _Count = 1,
) -> None:
    """Run started and handed-off runs, fire timers, and recover runs whose process died.

    SIGTERM or Ctrl-C stops it: steps in flight get the grace period, and unfinished runs go back
    to the other workers. Ctrl-C during that wait ends it at once.

    Parameters
    ----------
    target
        The application's Runtime, as module:name. For example, shop.app:runtime.
    concurrency
        The most runs that each process works on at once.
    queue
        A queue to serve, instead of the one named "default". Repeat it to serve several.
    grace
        Seconds that steps in flight get to finish at shutdown.
    processes
        How many processes to run. With more than one, a process that dies is replaced.
    """
    settings = _Settings(target, concurrency, queue, grace)
    runtime, built = settings.load()
    if processes == 1:
        asyncio.run(_serve(runtime, built, settings))
    else:
        _Supervisor(settings).run(processes)


@dataclass(frozen=True)
class _Settings:
    target: str
    concurrency: int
    queues: tuple[str, ...]
    grace: float

    def load(self) -> tuple[Runtime, Worker]:
        runtime = load_runtime(self.target)
        # This does nothing if the application has set up logging itself.
        logging.basicConfig(format="%(asctime)s %(process)d %(levelname)s %(message)s")
        try:
            return runtime, Worker(
                runtime, concurrency=self.concurrency, queues=self.queues, grace=self.grace
            )
        except (ValueError, ReactorError) as error:
            raise CommandError(error) from error


async def _serve(
    runtime: Runtime, worker: Worker, settings: _Settings, supervisor: Connection | None = None
) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        if not stopping.is_set():
            stopping.set()
            worker.stop()
            _say(f"worker {os.getpid()} is stopping; steps in flight have {settings.grace:g} s")
        if supervisor:
            loop.remove_reader(supervisor)
        else:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    async with runtime:
        # After opening, so that these replace the handlers of `handle_signals=True`.
        loop.add_signal_handler(signal.SIGTERM, stop)
        loop.add_signal_handler(signal.SIGINT, stop)
        if supervisor:
            supervisor.send_bytes(b"ready")
            loop.add_reader(supervisor, stop)  # The pipe becomes readable if the supervisor dies.
        _say(f"worker {os.getpid()} is serving {', '.join(settings.queues)} for {settings.target}")
        await worker.run()
    _say(f"worker {os.getpid()} has stopped")


def _serve_supervised(settings: _Settings, supervisor: Connection) -> None:
    try:
        asyncio.run(_serve(*settings.load(), settings, supervisor))
    except (CommandError, ReactorError) as error:
        exit_with(error)


class _Supervisor:
    """Keeps a number of worker processes alive, and passes a shutdown on to them."""

    def __init__(self, settings: _Settings) -> None:
        self._settings = settings
        self._children: dict[BaseProcess, Connection] = {}
        self._stopping = False

    def run(self, count: int) -> None:
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        try:
            pipes = [self._start() for _ in range(count)]
            if not all(map(_became_ready, pipes)) and not self._stopping:
                raise CommandError("a worker process could not start. Its error is above.")
            while not self._stopping:
                self._replace_the_dead()
        finally:
            self._each(BaseProcess.terminate)
            self._each(BaseProcess.join)
        # A process that was still starting up ends by the signal itself, and has lost nothing.
        if any(child.exitcode not in (0, -signal.SIGTERM) for child in self._children):
            sys.exit(1)

    def _start(self) -> Connection:
        # Not a fork: each process imports the application afresh, and shares no connection.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            child = context.Process(target=_serve_supervised, args=(self._settings, theirs))
            child.start()
        self._children[child] = ours
        return ours

    def _replace_the_dead(self) -> None:
        wait([child.sentinel for child in self._children], timeout=_RESTART_DELAY)
        if self._stopping or all(child.is_alive() for child in self._children):
            return
        time.sleep(_RESTART_DELAY)
        for child in list(self._children):
            if not self._stopping and not child.is_alive():
                _say(f"worker {child.pid} exited with code {child.exitcode}; starting another")
                self._children.pop(child).close()
                self._start()

    def _on_signal(self, number: int, frame: object) -> None:
        impatient = self._stopping and number == signal.SIGINT
        self._stopping = True
        self._each(BaseProcess.kill if impatient else BaseProcess.terminate)

    def _each(self, action: Callable[[BaseProcess], object]) -> None:
        for child in self._children:
            action(child)


def _became_ready(pipe: Connection) -> bool:
    try:
        return bool(pipe.recv_bytes())
    except EOFError:
        return False


def _say(message: str) -> None:
    Console(stderr=True).print(plain(message), soft_wrap=True)
