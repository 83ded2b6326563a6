"""Runs workers and callers on one store, does faults to them, lets them finish and audits."""

import asyncio
import contextlib
import itertools
import random
import signal
import time
from collections import Counter, defaultdict

from tests.chaos import audit
from tests.chaos.orders import OLD
from tests.chaos.settling import PATIENCE, settle
from tests.chaos.stages import STAGES
from tests.chaos.transfers import LEASE
from tests.compatibility.releases import FIRST, source_of
from tests.support.processes import Processes
from tests.support.waiting import eventually

ROLES = ("worker", "worker", "caller", "caller")


class Crew:
    """The processes. One that is killed or told to stop is replaced at once."""

    def __init__(self, processes, dice, module, arguments):
        self._module = module
        self._processes, self._dice, self._arguments = processes, dice, arguments
        self._numbers = itertools.count()
        self._thaws = {}
        self.members, self.gone, self.freezes = [], [], []
        #: The environment of each process of the old release, by its id.
        self.old = {}

    async def hire(self, role, old=None):
        name = f"{OLD if old else ''}{role}{self._dice.getrandbits(24):06x}{next(self._numbers)}"
        process = await self._processes.python(
            "-m", self._module, role, name, *self._arguments, env=old
        )
        self.members.append((role, process))
        self.old |= {process.pid: old} if old else {}

    @property
    def outdated(self):
        return [member for member in self.members if member[1].pid in self.old]

    async def upgrade(self):
        """One process gives way to one of this release."""
        role, process = member = self._dice.choice(self.outdated)
        await process.line("ready", timeout=PATIENCE)
        self._send_off(member, signal.SIGTERM)
        await self.hire(role)

    def _send_off(self, member, number):
        member[1].signal(number)
        self.members.remove(member)
        self.gone.append(member[1])

    async def _victim(self):
        """A process that is at work, so that no signal is wasted on one that is starting."""
        role, process = self._dice.choice([m for m in self.members if m[1] not in self._thaws])
        await process.line("ready", timeout=PATIENCE)
        return role, process

    async def end(self, number):
        role, process = member = await self._victim()
        self._send_off(member, number)
        await self.hire(role, self.old.get(process.pid))

    async def freeze(self):
        def thaw():
            process.signal(signal.SIGCONT)
            self.freezes.append((process.pid, time.time()))
            del self._thaws[process]

        while len(self._thaws) > 1:
            await asyncio.sleep(0.05)
        _, process = await self._victim()
        process.signal(signal.SIGSTOP)
        seconds = self._dice.choice([0.3, 0.9, 1.5, 1.5]) * LEASE
        self._thaws[process] = asyncio.get_running_loop().call_later(seconds, thaw)

    def was_frozen(self, line):
        return any(pid == line.pid and -1 < line.time - at < 1 for pid, at in self.freezes)

    async def dismiss(self, role):
        while self._thaws:
            await asyncio.sleep(0.05)
        for member in [member for member in self.members if member[0] == role]:
            await member[1].line("ready", timeout=PATIENCE)
            self._send_off(member, signal.SIGTERM)
        for process in self.gone:
            await process.wait(timeout=PATIENCE)

    def crashes(self):
        expected = (0, -signal.SIGKILL, -signal.SIGTERM)
        broken = [process for process in self.gone if process.returncode not in expected]
        return [f"a process ended with {p.returncode}:\n{p.output[-3000:]}" for p in broken]


async def do_faults(crew, faults, dice, seconds, gap, only, old=None):
    """Hire the crew, and do each fault once and more for `seconds`. Gives how many of each."""
    faults = faults | {
        "sigkill": lambda: crew.end(signal.SIGKILL),
        "sigterm": lambda: crew.end(signal.SIGTERM),
        "sigstop": crew.freeze,
    }
    for role in ROLES:
        await crew.hire(role, old)
    for _, process in crew.members:
        await process.line("ready", timeout=PATIENCE)
    deadline, deck, done = time.monotonic() + seconds, list(only or faults), Counter()
    while deck or crew.outdated or time.monotonic() < deadline:
        dice.shuffle(deck)
        # A failover takes seconds in which nothing runs, so the others come more often.
        weights = [1 if "failover" in name else 3 for name in faults]
        name = deck.pop() if deck else dice.choices(list(faults), weights)[0]
        await asyncio.sleep(dice.uniform(0.5, 1.5) * gap)
        await faults[name]()
        done[name] += 1
        # The upgrade takes up the middle third of the time.
        behind = len(crew.outdated)
        if behind and deadline - time.monotonic() < seconds / 3 * (1 + behind / len(ROLES)):
            await crew.upgrade()
    return done


async def storm(stage, directory, *, seconds, seed, rate=50, gap=1.5, only=None):
    """Every fault of the stage at least once, and more for `seconds`. Gives counts and problems."""
    dice, log = random.Random(f"{stage} {seed}"), directory / "effects.log"
    async with STAGES[stage][0](directory, dice) as (url, faults):
        with quiet(Processes(directory), directory / "output.log") as processes:
            arguments = (url, log, rate / ROLES.count("caller"))
            crew = Crew(processes, dice, "tests.chaos.member", arguments)
            old = source_of(FIRST, directory / "old") if stage.endswith("upgrade") else None
            done = await do_faults(crew, faults, dice, seconds, gap, only, old)
            await work_flows_again(log)
            await crew.dismiss("caller")
            statuses, wrong = await settle(url, log)
            await crew.dismiss("worker")
    counts, unbalanced = audit.audit(lines := audit.read(log), statuses, crew.was_frozen)
    if old:
        counts["shared by both releases"] = shared = _shared_runs(lines, crew.old)
        wrong += [] if shared else ["no run was shared by both releases"]
    if counts["completed"] < seconds * rate / 3:
        wrong.append(f"only {counts['completed']} of {counts['asked']} runs completed")
    return counts, done, [*crew.crashes(), *wrong, *unbalanced]


def _shared_runs(lines, old_pids):
    releases = defaultdict(set)
    for line in lines:
        releases[line.run_id].add(line.pid in old_pids)
    return sum(len(found) == 2 for found in releases.values())


@contextlib.contextmanager
def quiet(processes, path):
    """What the processes wrote goes to a file."""
    try:
        yield processes
    finally:
        with path.open("w") as file, contextlib.redirect_stdout(file):
            processes.__exit__()


async def work_flows_again(log):
    """After the last fault, the processes that lived through it must complete runs again."""
    start = log.stat().st_size

    def callers_are_told_of_completions():
        with log.open("rb") as lines:
            lines.seek(start)
            return lines.read().count(b'"completed"') >= 20

    await eventually(callers_are_told_of_completions, timeout=PATIENCE, interval=0.1)
