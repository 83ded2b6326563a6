"""Random sagas and trials. A seed fixes each."""

import dataclasses
import itertools
import random
from typing import NamedTuple

from tests.faults.clients import RESCUES
from tests.faults.faulty_store import FALSE_ALARM, FAULTS
from tests.faults.operators import ACTIONS
from tests.faults.shapes import (
    GATES,
    Choice,
    Flow,
    Interrupt,
    Loop,
    Map,
    Race,
    Sleep,
    Spawn,
    Step,
    Switch,
)
from tests.faults.trial import Trial

_MISBEHAVIOURS = ("raise", "fail", "skip", "flaky", "poll", "halt", "timeout", "bad_argument")
_MOST_NODES = 12
_DEEPEST = 4
_REPEATS_OR_ROLLS_BACK = {"map", "spawn", "choice", "race", "loop"}
_FEATURES = {"gates": 2, "flow": 2, "workers": 3, "pivots": 4, "waits": 3}


class _Within(NamedTuple):
    """What encloses a node."""

    kinds: frozenset = frozenset()
    #: The kind and key of each gate that is held around it, from the outside in.
    held: tuple = ()
    depth: int = 0

    def and_(self, *kinds):
        return self._replace(kinds=self.kinds.union(kinds))

    def any(self, *kinds):
        return not self.kinds.isdisjoint(kinds)

    @property
    def free(self):
        return not self.any(*_REPEATS_OR_ROLLS_BACK)


class _Author:
    """Writes one saga."""

    def __init__(self, dice, alone):
        self.dice = dice
        #: Whether only one run of it goes on at a time.
        self.alone = alone
        self.numbers = itertools.count()
        self.nodes = 0
        # Each feature is off in many sagas, so that the others meet undiluted.
        self.features = {feature for feature, one_in in _FEATURES.items() if self.chance(one_in)}
        self.misbehaves_one_in = self.pick(3, 5, 10)

    def chance(self, one_in):
        return self.dice.random() * one_in < 1

    def pick(self, *choices):
        return self.dice.choice(choices)

    def rarely(self, one_in, usual, *others):
        return self.pick(*others) if self.chance(one_in) else usual

    def may(self, feature, one_in):
        return feature in self.features and self.chance(one_in)

    def name(self, kind):
        self.nodes += 1
        return f"{kind}{next(self.numbers)}"

    def gate(self, within, name, one_in):
        """Keys go by how many gates are held around them, so that no waits can form a circle."""
        if not self.may("gates", one_in):
            return None, ""
        if within.held and within.held[-1][0] not in ("period", "spawn") and self.chance(4):
            return within.held[-1]  # It is lent.
        kind = self.pick(*GATES)
        own = kind == "period" or (kind == "ordered" and self.chance(3))
        return kind, name if own else "spawned " * within.any("spawn") + str(len(within.held))

    def step(self, within, needs=None):
        """A step with no `needs` is fed by the node around it."""
        wired, name = needs is not None, self.name("s")
        does = self.rarely(self.misbehaves_one_in, "ok", *_MISBEHAVIOURS[: None if wired else -1])
        if within.any("choice") and self.chance(4):
            does = self.pick("raise", "fail")
        gate, key = self.gate(within, name, 3)
        return Step(
            name,
            needs or (),
            does=does,
            at=self.pick(None, 0, 1, 2) if within.any("map", "loop") and does != "ok" else None,
            attempts=self.pick(1, 2, 3) if does in ("raise", "fail", "flaky", "timeout") else 1,
            hooks=self.rarely(5, "both", "none", "undo"),
            cleanup=self.rarely(6, "ok", "flaky", "broken"),
            gate=gate,
            key=key,
            pivot=within.free and self.may("pivots", 4),
            handoff=self.pick("before", "after")
            if within.free and wired and self.may("workers", 8)
            else None,
            cancellable=self.may("flow", 3 if within.any("race", "deadline") else 8),
            checkpoints=self.may("flow", 8),
        )

    def flow(self, within, needs=()):
        name, nodes, root = self.name("f"), [], not within.depth
        gate, key = self.gate(within, name, 3 if root else 2)
        timeout = self.pick(0.7, 1.3, 3.1) if self.may("flow", 10 if root else 6) else None
        inside = within.and_(*["deadline"] * bool(timeout))._replace(depth=within.depth + 1)
        if gate and gate != "rate":
            inside = inside._replace(held=(*within.held, (gate, key)))
            shared = key != name or within.any("map", "gate") or not self.alone
            # Clients answer only a run that is paused, and not one in which a branch waits for a
            # gate. Ordered locks and periods are not freed while their holder waits for an answer.
            if not root and gate in ("ordered", "period") and shared:
                inside = inside.and_("unanswered")
            inside = inside if root else inside.and_("gate")
        for _ in range(self.pick(2, 3, 4, 5) if root else self.pick(1, 2, 3)):
            if not nodes or self.nodes < _MOST_NODES:
                earlier = tuple(node.name for node in nodes[-3:] if self.chance(2))
                nodes.append(self.node(inside, earlier))
        if timeout and self.may("waits", 4):
            nodes.append(Interrupt(self.name("ask"), (nodes[-1].name,), ignored=True))
        return Flow(
            name,
            needs,
            nodes=tuple(nodes),
            concurrency=self.rarely(8, None, 1, 2),
            gate=gate,
            key=key,
            timeout=timeout,
            holds=within.free and self.may("flow", 8),
        )

    def component(self, within):
        return (
            self.flow(within) if self.nodes < _MOST_NODES and self.chance(2) else self.step(within)
        )

    def node(self, within, needs):
        if self.may("waits", 4):
            return self.interrupt(within, needs)
        if self.may("waits", 8):
            return Sleep(self.name("nap"), needs)
        if within.depth >= _DEEPEST:
            return self.step(within, needs)
        if self.may("workers", 6):
            return self.spawn(within, needs)
        return self.work(within, needs)

    def work(self, within, needs):
        if self.nodes < _MOST_NODES and self.may("flow", 3):
            return self.pick(self.choice, self.loop, self.race)(within, needs)
        others = (self.map, self.flow, self.switch) if self.nodes < _MOST_NODES else ()
        return self.pick(self.step, self.step, self.step, *others)(within, needs)

    def switch(self, within, needs):
        branches = (self.component(within), self.rarely(2, None, self.step(within)))
        return Switch(self.name("w"), needs, branches=branches, pick=self.rarely(4, 0, 1))

    def spawn(self, within, needs):
        inside = within.and_("spawn", "unanswered")._replace(held=(*within.held, ("spawn", "")))
        run = self.flow(inside) if self.chance(2) else Step(self.name("s"), hooks="none")
        return Spawn(run.name, needs, run=run, read=self.chance(2))

    def interrupt(self, within, needs):
        expires = within.any("unanswered") or self.may("workers", 4)
        by_name = not expires and self.may("flow", 2)
        return Interrupt(
            self.name("ask"),
            needs,
            expires=expires,
            has_default=expires and not self.chance(3),
            by_name=by_name,
            alike=by_name and within.any("map", "race", "choice", "deadline"),
            background=self.may("workers", 3),
            correlated=self.alone and not within.any("map", "loop", "spawn") and self.chance(3),
        )

    def choice(self, within, needs):
        count = self.pick(1, 2, 2, 3)
        choices = tuple(self.component(within.and_("choice")) for _ in range(count))
        return Choice(
            choices[0].name,
            needs,
            choices=choices,
            catches=count == 1 or self.chance(3),
            picky=count > 1 and all(type(each) is Step for each in choices[:-1]) and self.chance(2),
        )

    def race(self, within, needs):
        inside = within.and_("race")
        contenders = [
            self.work(inside, ()) if self.chance(3) else self.component(inside)
            for _ in range(self.pick(1, 2))
        ]
        if self.may("waits", 2):
            contenders.append(self.interrupt(inside, ()))
        if len(contenders) < 2 or self.chance(4):
            if self.may("waits", 4):
                contenders.append(Interrupt(self.name("ask"), ignored=True))
            contenders.append(Sleep(self.name("nap")))
        return Race(self.name("r"), needs, contenders=tuple(contenders), tolerate=self.chance(2))

    def loop(self, within, needs):
        body = self.component(within.and_("loop"))
        return Loop(
            body.name,
            needs,
            body=body,
            turns=self.pick(1, 2, 2, 3),
            final=within.free and self.chance(3),
            rests=self.may("waits", 3),
            # A turn that a period skips has no result to count the turns by.
            ends="count"
            if body.gate == "period"
            else self.rarely(2, "count", *["until"] * 3, "limit"),
        )

    def map(self, within, needs):
        each, atomic = self.component(within.and_("map")), not self.chance(3)
        bulk = isinstance(each, Step) and each.hooks != "none" and not each.gate
        repeated = within.any("map", "loop")
        return Map(
            each.name,
            needs,
            each=each,
            size=self.pick(0, 1, 2, 2, 3) if repeated else self.pick(0, 1, 2, 2, 3, 3, 4, 5),
            concurrency=self.pick(1, 2, 3, 5),
            atomic=atomic,
            max_failures=None if atomic else self.pick(None, 0, 1),
            undo_all=self.rarely(4, None, "ok", "broken") if bulk else None,
            streamed=self.chance(6),
            lazy=self.chance(6),
            distribute=self.may("workers", 2),
            batch_size=self.pick(1, 2, 100),
        )


def trials(seed):
    """One saga: undisturbed, for the model to predict, and then with faults."""
    dice = random.Random(seed)
    author = _Author(dice, alone=dice.random() < 0.8)
    saga, queued = author.flow(_Within()), author.chance(4)
    calm = Trial(saga, dice.randrange(1, 1000), queued=queued, instant=True)
    # A run that is made afresh would find its periods used up by one that the judge has forgotten.
    has_a_period = any(getattr(node, "gate", None) == "period" for node in saga.walk())
    return calm, Trial(
        dataclasses.replace(saga, on_abort=author.rarely(6, "keep", "undo", "recover")),
        pace=author.rarely(4, dice.randrange(1, 1000), 0),
        faults=_faults(dice),
        # A run that is cancelled past its pivot cannot be undone.
        rescue=author.pick(*RESCUES[: -1 if "pivots" in author.features else None]),
        queued=queued,
        regret=author.chance(3),
        runs=1 if author.alone else 2,
        filed=author.chance(4),
        then=author.rarely(3, None, *ACTIONS[: 1 if has_a_period else None]),
    )


def _faults(dice):
    """A few, or a storm in which they also strike the recoveries from those before."""
    count, gap = dice.choice([(3, 10), (20, 6), (30, 4), (40, 3)])
    gaps = [dice.randrange(30), *(1 + int(dice.expovariate(1 / gap)) for _ in range(count - 1))]
    return tuple((at, dice.choice([*FAULTS, FALSE_ALARM])) for at in itertools.accumulate(gaps))
