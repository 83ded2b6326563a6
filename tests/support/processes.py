"""Real Python subprocesses, and a log of effects that they share with the test.

    child = await processes.python("-m", "tests.aborts.caller", url, namespace)
    await effects.saw("run b")
    child.signal(signal.SIGTERM)
    assert await child.wait() == -signal.SIGTERM

A child can import from `tests`. Its stdout and stderr are collected together.
"""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import asyncreactor
from tests.support.ledger import label_of, perform
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, command, *, directory, env):
        # A file, not a pipe: a child that writes a lot never blocks on its reader.
        descriptor, name = tempfile.mkstemp(suffix=".out", dir=directory)
        self._output = Path(name)
        with os.fdopen(descriptor, "wb") as output:
            self._child = subprocess.Popen(
                command,
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    @property
    def returncode(self):
        """None while it runs, and minus the signal's number if one ended it."""
        return self._child.poll()

    async def line(self, text, *, timeout=30):
        """Wait for a whole line that contains `text`, and return it."""

        def find():
            ended = self.returncode is not None
            found = next((line for line in self.output.split("\n")[:-1] if text in line), None)
            assert found or not ended, f"exited with {self.returncode} before printing {text!r}"
            return found

        return await eventually(find, timeout=timeout)

    def signal(self, number):
        self._child.send_signal(number)

    async def wait(self, *, timeout=30):
        def has_exited():
            return self.returncode is not None

        await eventually(has_exited, timeout=timeout)
        return self.returncode

    async def kill(self):
        self.signal(signal.SIGKILL)
        await self.wait()

    def reap(self):
        """End the child and any children of its own."""
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()


class Processes:
    """Starts children in `directory`. On exit it reaps them and prints what they wrote."""

    def __init__(self, directory):
        self._directory = directory
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self._started:
            process.reap()
        for process in self._started:
            print(f"--- process {process.pid} ({process.returncode}) ---\n{process.output}")

    async def python(self, *arguments, env=None):
        """Run `python *arguments`, with `env` added to the environment."""
        process = await asyncio.to_thread(
            Process,
            [sys.executable, "-u", *map(str, arguments)],
            directory=self._directory,
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        )
        self._started.append(process)
        return process

    async def script(self, source, *arguments, env=None):
        """Run this source text, which may be indented, as a script."""
        descriptor, path = tempfile.mkstemp(suffix=".py", dir=self._directory)
        with os.fdopen(descriptor, "w") as file:
            file.write(textwrap.dedent(source))
        return await self.python(path, *arguments, env=env)


class EffectLog:
    """Events from several processes in one file. Each opens it as `EffectLog(path)`."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def record(self, event):
        # One unbuffered append: it is never interleaved, and outlives a SIGKILL.
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{os.getpid()} {event}\n".encode())

    @property
    def entries(self):
        """Every (process id, event), in order."""
        lines = (line.split(" ", 1) for line in self.path.read_text().split("\n")[:-1])
        return [(int(pid), event) for pid, event in lines]

    @property
    def events(self):
        return [event for _, event in self.entries]

    def events_of(self, pid):
        return [event for owner, event in self.entries if owner == pid]

    async def saw(self, event, *, times=1, timeout=30):
        await eventually(lambda: self.events.count(event) >= times, timeout=timeout)

    def step(self, name, *, run=None, undo=None, compensate=None, **options):
        """Like `Ledger.step`, with the events written here and no count of effects."""

        async def act(verb, action):
            self.record(f"{verb} {label_of(name, asyncreactor.current_step().path)}")
            await perform(action)

        async def body(value=None, other=None):
            await act("run", run)
            return name if value is None else value

        async def undo_hook(result):
            await act("undo", undo)

        async def compensate_hook(error):
            await act("compensate", compensate)

        body.__name__ = name
        built = asyncreactor.step(name=name, **options)(body)
        built.undo(undo_hook)
        built.compensate(compensate_hook)
        return built
