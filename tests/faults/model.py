"""What a saga should do, worked out from its shape alone. Nothing here imports the library.

`predictions` plays one completion order out, with no store, and says which bodies start when, which
hooks run and how the run ends. All that it is told is when the clients answered the interrupts.
"""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.faults.model_parts import Domain, Gate, Run, Timeline, first_of, resolve
from tests.faults.shapes import (
    NAP,
    RETRY_DELAY,
    STEP_TIMEOUT,
    Flow,
    Interrupt,
    Map,
    Race,
    Sleep,
    Step,
    beside,
    duration,
    join,
    lineage,
    within,
)
from tests.faults.virtual_time import simulate

_MOST_PLAYS = 30
_LOCKS = ("lock", "semaphore")


@dataclass
class Prediction:
    status: str
    #: Where it failed or halted.
    path: str | None
    #: When each attempt of each step starts.
    starts: dict
    #: How often each (hook, path) is called.
    hooks: Counter
    rollback_failures: set
    #: How far off a start may be.
    slack: float


def predictions(saga, pace, answers):
    """One for each way of breaking the ties at gates. `None` stands for what it cannot tell."""
    ties = []
    for _ in range(_MOST_PLAYS if pace else 0):
        play = _Play(pace, answers, ties)
        yield simulate(lambda clock, play=play: play.prediction(clock, saga))
        ways = play.timeline.ways
        ties = (ties + [0] * len(ways))[: len(ways)]
        while ties and ties[-1] + 1 == ways[len(ties) - 1]:
            ties.pop()
        if not ties:
            return
        ties[-1] += 1
    yield None


class _At(NamedTuple):
    """Where a node stands."""

    path: str
    domain: Domain
    #: The gates that are held around it, each with the place that holds it.
    held: tuple = ()
    #: The tasks in which the losers of its reactor's races settle.
    settling: list | None = None
    #: The spawned runs whose outcomes it is given, and the map whose `undo_all` it has.
    reads: tuple = ()
    bulk: tuple | None = None

    def to(self, path, domain=None):
        return _At(path, domain or self.domain, self.held, self.settling)


def _frees_its_slot(shape):
    return any(
        isinstance(node, Interrupt | Sleep) or getattr(node, "rests", 0) or getattr(node, "read", 0)
        for node in shape.walk()
    )


class _Play:
    def __init__(self, pace, answers, ties):
        self.pace, self.answers, self.ties = pace, answers, ties
        self.starts, self.hooks, self.gates = defaultdict(list), Counter(), {}
        self.asking, self.unread = defaultdict(list), Counter()
        self.spawned, self.spans, self.handoffs = {}, [], []

    async def prediction(self, clock, saga):
        self.clock, self.timeline = clock, (timeline := Timeline(clock, self.ties))
        for at, address in self.answers:
            clock.call_at(at, self.answer, address)
        timeline.wake()
        task = asyncio.create_task(self.run(saga, "", run := Run()))
        while busy := [each for each in (task, *self.spawned.values()) if not each.done()]:
            if not await first_of(*busy, timeout=1000):
                unsure = timeline.is_open() or self.may_have_let_go
                return None if unsure else Prediction("stuck", None, {}, {}, set(), 0)
        for each in self.spawned.values():
            each.result()
        slack = timeline.slack
        timeline.open |= self.may_have_let_go
        # A hand-off holds everything up until the steps in flight have settled.
        timeline.open |= any(a < at + slack < b for a, b in self.spans for at in self.handoffs)
        if timeline.is_open():
            return None
        path = run.root.failure or run.halted_at
        return Prediction(task.result(), path, dict(self.starts), self.hooks, run.left, slack)

    @property
    def may_have_let_go(self):
        return any(gate.contended and gate.pauses for gate in self.gates.values())

    async def run(self, shape, path, run):
        await self.node(shape, _At(path, run.root))
        status = "halted" if run.halted_at else "completed"
        if run.root.failure:
            status = "aborted" if run.past_pivot or run.held else "failed"
        if status == "failed":
            self.roll_back(run.root)
        for place in run.root.places:
            place.leave()
        self.timeline.open |= run.failed_late and status != "failed"
        return status

    def fail(self, domain, path, *, at_once=False):
        run = domain.run
        if domain.failure is None:
            self.timeline.decides(domain, at_once=at_once)
            domain.failure = path
            run.held |= domain is run.root and not run.holding.isdisjoint(["", *lineage(path)])
            resolve(domain.stop)
            if domain is not run.root or not (run.past_pivot or run.held):
                resolve(domain.doom)

    async def idle(self, domain, seconds):
        """Wait, unless the domain is stopped first. True if the time has passed."""
        due = self.clock.now + seconds
        if await first_of(*domain.stops, timeout=seconds):
            self.timeline.open |= due - self.clock.now < self.timeline.slack
            return False
        self.timeline.wake(timer=True)
        return True

    async def node(self, node, at):
        """Play one node, and say whether it completed."""
        reads = node.each if isinstance(node, Map) else node
        if isinstance(reads, Step) and reads.does != "bad_argument":
            for spawned in at.reads:
                await first_of(spawned, *at.domain.stops)
        if at.domain.stopped:
            self.timeline.tries(at.domain, starts=False)
            return False
        return await getattr(self, type(node).__name__.lower())(node, at)

    async def enter(self, node, at):
        """Its place at its gate, or `None` if it is stopped first."""
        lender = next((p for name, p in reversed(at.held) if name == (node.gate, node.key)), None)
        if (name := (node.gate, node.key, lender)) not in self.gates:
            self.gates[name] = Gate(self.timeline, node.gate, lender is not None)
        place = (gate := self.gates[name]).join()
        await first_of(place.granted, *at.domain.stops)
        if not at.domain.stopped:
            at.domain.gates |= {gate} if node.gate in _LOCKS else set()
            return place
        if gate.has_room or place.granted.done():
            self.timeline.tries(at.domain, starts=place.arrived + 1e-6 > self.clock.now)
        self.leave(place, at, kept=node.gate == "ordered")
        return None

    def leave(self, place, at, *, kept):
        if kept:
            at.domain.places.append(place)
        else:
            place.leave()

    async def step(self, step, at):
        path, domain, run = at.path, at.domain, at.domain.run
        does, attempt, place, how = step.behaviour(path), 1, None, None
        self.handoffs += [self.clock.now] * (step.handoff == "before")
        if does == "bad_argument":
            self.fail(domain, path)
            return False
        while True:
            if step.gate and place is None and (place := await self.enter(step, at)) is None:
                break
            if place and place.gate.marked:
                how = "shut out"
                break
            how = await self.attempt(step, at, does, attempt)
            if step.gate in (*_LOCKS, "rate"):
                place = place.leave()
            if how in ("ok", "skip", "cut"):
                break
            if how == "halt":
                if not any(each.failure is _LOST for each in domain.chain):
                    self.timeline.decides(run.root, at_once=True)
                    run.halted_at = run.halted_at or path
                    resolve(run.halt)
                break
            again = how == "poll" or (how != "fail" and attempt < step.attempts)
            if not (again and await self.idle(domain, RETRY_DELAY)):
                self.timeline.open |= again and run.halt.done()
                if not again or domain.failure:
                    self.fail(domain, path, at_once=True)
                break
            attempt += how != "poll"
            does = "ok" if does in ("flaky", "poll") else does
        completed = how in ("ok", "skip", "shut out")
        self.timeline.open |= bool(step.gate) and how not in (None, "ok") and run.halt.done()
        if how not in (None, "shut out"):
            domain.begun.append((step, path, how, at.bulk))
        if place:
            place.gate.marked |= completed and step.gate == "period"
            failed = domain.failure == path
            self.leave(place, at, kept=not completed and (step.gate == "ordered" or not failed))
        run.past_pivot |= completed and step.pivot
        self.handoffs += [self.clock.now] * (completed and step.handoff == "after")
        return completed

    async def attempt(self, step, at, does, attempt):
        began = self.clock.now
        self.timeline.tries(at.domain, starts=True)
        self.starts[at.path].append(began)
        seconds = STEP_TIMEOUT if does == "timeout" else duration(self.pace, at.path, attempt)
        dooms = [each.doom for each in at.domain.chain] if step.cancellable else [asyncio.Future()]
        if cut := await first_of(*dooms, timeout=seconds):
            self.timeline.open |= began + seconds - self.clock.now < self.timeline.slack
        else:
            self.timeline.wake()
        self.spans.append((began, self.clock.now))
        return "cut" if cut else does

    async def flow(self, flow, at):
        place = None
        if flow.gate:
            if (place := await self.enter(flow, at)) is None:
                return False
            if place.gate.marked or flow.gate == "rate":
                place.leave()
            if place.gate.marked:
                if not at.path:
                    at.domain.run.halted_at = flow.name
                return True
            place.gate.pauses |= flow.gate in _LOCKS and any(
                isinstance(node, Interrupt) for node in flow.walk()
            )
            if flow.gate != "rate":
                at = at._replace(held=(*at.held, ((flow.gate, flow.key), place)))
        at.domain.run.holding |= {at.path} if flow.holds else set()
        nodes = asyncio.create_task(self.nodes(flow, at._replace(settling=[])))
        due = self.clock.now + (flow.timeout or 0)
        if not await first_of(nodes, timeout=flow.timeout):
            if at.domain.stopped:  # If that has only just happened, this might have come first.
                self.timeline.tries(at.domain, starts=True)
            else:
                self.timeline.wake(timer=True)
                self.fail(at.domain, at.path or flow.name)
        elif flow.timeout:
            self.timeline.open |= due - self.clock.now < self.timeline.slack
        completed = await nodes and not at.domain.stopped
        if place:
            place.gate.marked |= completed and flow.gate == "period"
            self.leave(place, at, kept=not completed)
        return completed

    async def nodes(self, flow, at):
        if flow.concurrency is not None and len(flow.nodes) > flow.concurrency:
            aside = any(isinstance(n, Race) or getattr(n, "streamed", 0) for n in flow.walk())
            self.timeline.open |= aside or _frees_its_slot(flow)
        todo, flying, done, run = list(flow.nodes), {}, set(), at.domain.run
        read = {node.name for node in flow.nodes if getattr(node, "read", False)}
        while True:
            for node in [node for node in todo if done >= set(node.needs)]:
                if len(flying) < (flow.concurrency or len(flow.nodes)):
                    todo.remove(node)
                    reads = [self.spawned[run, join(at.path, n)] for n in read & set(node.needs)]
                    inner = at.to(join(at.path, node.name))._replace(reads=reads)
                    flying[asyncio.create_task(self.node(node, inner))] = node
            if not flying:
                await asyncio.gather(*at.settling)
                return len(done) == len(flow.nodes)
            for task in await first_of(*flying):
                name = flying.pop(task).name
                done |= {name} if task.result() else set()
                if flow.concurrency and todo and flying:
                    self.timeline.decides()

    async def switch(self, node, at):
        branch = node.branches[node.pick]
        return not branch or await self.node(branch, at.to(join(at.path, branch.name)))

    async def sleep(self, node, at):
        return await self.idle(at.domain, NAP)

    async def spawn(self, node, at):
        self.timeline.tries(at.domain, starts=True)
        path = "" if isinstance(node.run, Flow) else node.run.name
        self.spawned[at.domain.run, at.path] = asyncio.create_task(self.run(node.run, path, Run()))
        return True

    def answer(self, address):
        self.timeline.wake(answer=True)
        if waiting := [each for each in self.asking[address] if not each.done()]:
            resolve(self.timeline.choose(waiting))
        else:
            self.unread[address] += 1

    async def interrupt(self, node, at):
        if node.expires:
            if (expired := await self.idle(at.domain, NAP)) and not node.has_default:
                self.fail(at.domain, at.path)
            return expired and node.has_default
        if self.unread[address := node.name if node.by_name else at.path]:
            self.unread[address] -= 1
            return True
        self.asking[address].append(answer := asyncio.Future())
        await first_of(answer, *at.domain.stops)
        return not answer.cancel()

    async def map(self, node, at):
        domain, run = at.domain, at.domain.run
        shared = node.distribute and domain is run.root and "[" not in at.path
        self.timeline.open |= node.size > node.concurrency and (shared or _frees_its_slot(node))
        indexes, settled, failures = iter(range(node.size)), [], []
        bulk = (node, at.path) if node.undo_all else None

        async def slot():
            for index in indexes:
                own = domain if node.atomic else domain.inner()
                inner = at.to(f"{at.path}[{index}]", own)._replace(bulk=bulk)
                completed = await self.node(node.each, inner)
                if own is not domain and own.failure:
                    run.failed_late |= domain.stopped
                    failures.append(own.failure)
                    self.timeline.open |= bool(run.holding) and domain is not run.root
                    too_many = node.max_failures is not None and len(failures) > node.max_failures
                    if too_many and (run.past_pivot or run.holding):
                        domain.adopt(own)
                    else:
                        self.roll_back(own)
                    if too_many:
                        self.fail(domain, own.failure)
                elif own is not domain:
                    domain.adopt(own)
                settled.append(completed or (own is not domain and own.failure))

        await asyncio.gather(*(slot() for _ in range(node.concurrency)))
        if shared and domain.doom.done():  # A step that a helper has is left to finish.
            self.timeline.open |= any(getattr(each, "cancellable", 0) for each in node.walk())
        return all(settled) and (node.max_failures is None or len(failures) <= node.max_failures)

    async def choice(self, node, at):
        domain = at.domain
        for choice in node.choices:
            own, path = domain.inner(), beside(at.path, choice.name)
            completed = await self.node(choice, at.to(path, own))
            last = choice is node.choices[-1] or (node.picky and not choice.booms(path))
            if not own.failure or (last and not node.catches):
                domain.adopt(own)
                if own.failure:
                    self.fail(domain, own.failure)
                return completed
            domain.run.failed_late |= domain.stopped
            self.roll_back(own)
            if last or any(within(left, path) for left, _ in domain.run.left):
                break
        if not node.catches:
            self.fail(domain, own.failure)
        return node.catches

    async def race(self, node, at):
        domain, domains = at.domain, {each: at.domain.inner() for each in node.contenders}
        flying = {
            asyncio.create_task(
                self.node(each, at.to(beside(at.path, each.name), own)._replace(reads=at.reads))
            ): each
            for each, own in domains.items()
        }

        for own in domains.values():  # Several may finish in no time.
            self.timeline.tries(own, starts=True)

        async def settle(losers):
            await asyncio.gather(*flying)
            for own in losers:
                self.roll_back(own)

        while flying:
            ended = await first_of(*flying)
            self.timeline.open |= len(ended) > 1 and not domain.stopped
            own = domains[contender := flying.pop(task := ended.pop())]
            if task.result() and not domain.stopped:
                domain.adopt(domains.pop(contender))
                for loser in domains.values():
                    self.fail(loser, _LOST)
                    loser.failure = _LOST
                at.settling.append(asyncio.create_task(settle(domains.values())))
                return True
            if own.failure and node.tolerate and len(domains) > 1:
                domain.run.failed_late |= domain.stopped
                self.roll_back(domains.pop(contender))
            elif own.failure and not domain.stopped:
                self.fail(domain, own.failure)
            self.timeline.open |= domain.run.halt.done()
        for own in domains.values():
            domain.adopt(own)
        return False

    async def loop(self, node, at):
        domain = at.domain
        for turn in range(node.turns):
            if turn and node.rests and not await self.idle(domain, NAP):
                return False
            if not await self.node(node.body, at.to(path := f"{at.path}[{turn}]")):
                self.timeline.open |= domain.run.halt.done() and node.ends == "limit"
                return False
            if domain.stopped:
                self.timeline.open |= domain.run.halt.done()
                return False
            if node.final:
                domain.begun[:] = [each for each in domain.begun if not within(each[1], path)]
        if node.ends == "limit":
            self.fail(domain, at.path)
        return node.ends != "limit"

    def roll_back(self, domain):
        run = domain.run
        for gate in domain.gates:  # A hook that has to wait for one holds up what follows.
            others = [place for place in gate.line if place not in domain.places]
            self.timeline.open |= len(others) >= gate.limit
        for place in domain.places:
            place.leave()
        for step, path, how, bulk in domain.begun:
            if how == "ok" and bulk and bulk[1] not in run.undone_in_bulk:
                run.undone_in_bulk.add(bulk[1])
                self.call(run, "undo_all", bulk[1], bulk[0].undo_all)
                retried = bulk[0].undo_all == "broken" and step.cleanup == "flaky"
                self.hooks["undo_all", bulk[1]] += retried
            elif how == "ok" and not bulk and step.hooks != "none":
                self.call(run, "undo", path, step.cleanup)
            elif how not in ("ok", "skip") and step.hooks == "both":
                self.call(run, "compensate", path, step.cleanup)
            elif how in ("timeout", "cut") and step.hooks == "undo":
                run.left.add((path, "outcome_unknown"))

    def call(self, run, hook, path, cleanup):
        self.hooks[hook, path] += 2 if cleanup == "flaky" else 1
        if cleanup == "broken":
            run.left.add((path, "raised"))


_LOST = "<lost>"
