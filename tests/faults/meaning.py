"""What holds of a saga in every completion order. Nothing here imports the library."""

from dataclasses import dataclass, field

from tests.faults.shapes import (
    BEFORE,
    DEFAULT,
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
    beside,
    join,
)

FAILED = "<failed>"
UNSEEN = object()


@dataclass
class Meaning:
    #: Whether it can complete.
    completes: bool = True
    #: Whether timing alone can make it fail, as with a deadline.
    may_fail: bool = False
    may_halt: bool = False
    #: If it completes: its value, the effects in place, the runs it has spawned and the nodes that
    #: a period has skipped.
    value: object = None
    effects: set = field(default_factory=set)
    spawned: set = field(default_factory=set)
    skipped: set = field(default_factory=set)
    #: The elements and choices that can fail, and the contenders, which may all lose.
    doomed: set = field(default_factory=set)
    #: The choices and contenders, and for each fallback the choices before it.
    boundaries: set = field(default_factory=set)
    replaces: dict = field(default_factory=dict)
    #: For each turn of a final loop, its effects.
    lasting: dict = field(default_factory=dict)

    @property
    def can_fail(self):
        return self.may_fail or not self.completes

    def allow_for(self, part):
        """Take in what may happen in a part, whether or not it completes."""
        self.may_halt |= part.may_halt
        for name in ("doomed", "boundaries", "replaces", "lasting"):
            getattr(self, name).update(getattr(part, name))
        return part

    def keep(self, part):
        self.effects |= part.effects
        self.spawned |= part.spawned
        self.skipped |= part.skipped
        return part.value

    def need(self, part):
        """Take in a part without which it fails. Gives the part's value."""
        self.completes &= part.completes
        self.may_fail |= part.may_fail
        return self.keep(self.allow_for(part))


@dataclass
class Reading:
    """Timing can leave a node several endings. What a run did says which it came to.

    That evidence only ever chooses among the endings that the shape allows.
    """

    #: The effects that stayed, and were not reported.
    in_place: set = field(default_factory=set)
    #: Whether another run may stand at its gates, and whether a fault may cost it its place.
    rivalled: bool = False
    struck: bool = False
    #: Recoveries count a map's failures from zero, so one with a result may have had too many.
    recounted: bool = False

    def of(self, node, path="", shown=UNSEEN):
        """`shown` is the value that the node did have."""
        whole = Meaning()
        _KINDS[type(node)](self, whole, node, path, UNSEEN if shown == FAILED else shown)
        if getattr(node, "gate", None) == "period" and (self.rivalled or "[" in path):
            self._behind_a_period(whole, path, shown)
        return whole

    def _likeliest(self, endings, shown):
        def fit(ending):
            possible = ending.value == shown, ending.effects <= self.in_place
            return *possible, len(ending.effects), -len(ending.skipped)

        return max(endings, key=fit)

    def _behind_a_period(self, whole, path, shown):
        whole.may_fail = whole.can_fail or self.struck
        if not path:
            whole.may_halt = True
            return
        skip = Meaning(skipped={path} if shown is None else set())
        if self._likeliest([whole] * whole.completes + [skip], shown) is skip:
            whole.completes, whole.value = True, None
            whole.effects, whole.spawned, whole.skipped = set(), set(), skip.skipped

    def step(self, whole, node, path, shown):
        does = node.behaviour(path)
        works = does in ("ok", "poll") or (does == "flaky" and node.attempts > 1)
        whole.completes, whole.may_halt = works or does == "skip", does == "halt"
        whole.value, whole.effects = path, {path} if works and node.hooks != "none" else set()

    def flow(self, whole, node, path, shown):
        whole.value = {}
        for inner in node.nodes:
            value = whole.need(self.of(inner, join(path, inner.name), _within(shown, inner.name)))
            whole.value |= {} if isinstance(inner, Spawn | Sleep) else {inner.name: value}
        whole.may_fail |= node.timeout is not None

    def map(self, whole, node, path, shown):
        whole.value, elements = [], []
        for index in range(node.size):
            at, seen = f"{path}[{index}]", _within(shown, index)
            elements.append(found := whole.allow_for(self.of(node.each, at, seen)))
            whole.doomed |= {at} if found.can_fail else set()
            if node.atomic:
                whole.value.append(whole.need(found))
            else:
                endings = [found] * found.completes + [Meaning(value=FAILED)] * found.can_fail
                whole.value.append(whole.keep(self._likeliest(endings, seen)))
        if node.max_failures is not None:
            whole.may_fail = sum(each.can_fail for each in elements) > node.max_failures
            if not (self.recounted and shown is not UNSEEN):
                whole.completes = sum(not each.completes for each in elements) <= node.max_failures

    def switch(self, whole, node, path, shown):
        if branch := node.branches[node.pick]:
            whole.value = whole.need(self.of(branch, join(path, branch.name), shown))

    def choice(self, whole, node, path, shown):
        endings, tried, can_fail = [], [], False
        for choice in node.choices:
            whole.replaces[at := beside(path, choice.name)] = tuple(tried)
            whole.boundaries.add(at)
            found = whole.allow_for(self.of(choice, at, shown))
            endings += [found] * found.completes
            if not found.can_fail:
                break
            whole.doomed.add(at)
            tried.append(at)
            refused = node.picky and choice is not node.choices[-1] and not choice.booms(at)
            can_fail |= refused or choice is node.choices[-1] or _may_leave_something(choice)
            can_fail |= node.picky and choice.gate == "period"
            if refused:
                break
        endings += [Meaning(value=FAILED)] * (can_fail and node.catches)
        whole.completes, whole.may_fail = bool(endings), can_fail and not node.catches
        if shown is UNSEEN:  # As in a finished turn of a run that has no value.
            endings = [e for e in endings if e.effects and e.effects <= self.in_place] or endings
        if endings:
            whole.value = whole.keep(self._likeliest(endings, FAILED if shown is UNSEEN else shown))

    def race(self, whole, node, path, shown):
        paths = {each: beside(path, each.name) for each in node.contenders}
        found = [whole.allow_for(self.of(each, at, shown)) for each, at in paths.items()]
        whole.boundaries.update(paths.values())
        whole.doomed |= whole.boundaries
        able = [each for each in found if each.completes]
        whole.completes = bool(able)
        whole.may_fail = (all if node.tolerate else any)(each.can_fail for each in found)
        if able:
            whole.value = whole.keep(self._likeliest(able, shown))

    def loop(self, whole, node, path, shown):
        seen = [shown]
        while len(seen) < node.turns:
            seen.append(_within(seen[-1], BEFORE))
        whole.value, whole.completes = 0, node.ends != "limit"
        for turn in range(node.turns):
            found = self.of(node.body, at := f"{path}[{turn}]", seen.pop())
            value = whole.need(found)
            whole.value = value | {BEFORE: whole.value} if isinstance(value, dict) else value
            whole.lasting |= {at: found.effects} if node.final else {}

    def spawn(self, whole, node, path, shown):
        whole.spawned = {path}

    def interrupt(self, whole, node, path, shown):
        whole.completes = node.has_default or not (node.expires or node.ignored)
        whole.value = DEFAULT if node.has_default else node.answer(path)


_KINDS = {
    Step: Reading.step,
    Flow: Reading.flow,
    Map: Reading.map,
    Switch: Reading.switch,
    Choice: Reading.choice,
    Race: Reading.race,
    Loop: Reading.loop,
    Spawn: Reading.spawn,
    Interrupt: Reading.interrupt,
    Sleep: lambda *_: None,
}


def _may_leave_something(shape):
    return any(
        getattr(node, "undo_all", None) == "broken"
        or (isinstance(node, Step) and (node.cleanup == "broken" or node.hooks == "undo"))
        for node in shape.walk()
    )


def _within(value, key):
    try:
        return value[key] if isinstance(value, dict | list) else UNSEEN
    except (LookupError, TypeError):
        return UNSEEN
