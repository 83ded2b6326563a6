"""What must be true of the ledger after any trial, whatever the faults and the completion order."""

import itertools
import re
from collections import defaultdict

from tests.faults import gate_checks
from tests.faults.meaning import UNSEEN, Reading
from tests.faults.shapes import Choice, Flow, Interrupt, Loop, Race, by_name, last_name, within


def check(saga, world, endings, root_ids):
    calls, shapes = world.ledger.calls, by_name(saga)
    assert {call.run_id for call in calls} <= set(endings), "a body ran for an unknown run"
    _keys(calls)
    for run_id, ending in endings.items():
        ending.spawned = {_spawned_at(i) for i in endings if i.rpartition("/")[0] == run_id}
    roots = {i: saga if i in root_ids else shapes[last_name(_spawned_at(i))] for i in endings}
    gate_checks.check(shapes, world, roots)
    for root_id in root_ids:
        undone = root_id in world.undo_asked or (saga.on_abort == "undo" and world.struck)
        run = _Run(saga, world, endings[root_id], rivalled=len(root_ids) > 1)
        run.judge(may_be_undone=undone)
        _spawns(run, world, endings, roots)
    for told in world.told:
        final = endings[told.run_id].outcome.status
        if told.status in ("completed", "halted", "failed", "cancelled") and told.status != final:
            undone = told.status != "failed" and told.run_id in world.undo_asked
            assert undone and final == "cancelled", f"it is {final}, but a client got {told}"


def check_mended(before, after):
    """With every hook working, a repair or a second undo leaves only what no hook can take back."""
    assert after.outcome.status == before.outcome.status, f"mended, it is {after.outcome}"
    assert after.value == before.value, f"mended, its value is {after.value}"
    assert all(reason == "outcome_unknown" for _, reason in after.reported), after.reported


def _spawned_at(run_id):
    return run_id.rpartition("/")[2].partition("~")[0]


def _spawns(parent, world, endings, roots):
    outcome, meant, spawned, began = parent.ending.outcome, parent.meaning, {}, set()
    for run_id in (i for i in endings if i.rpartition("/")[0] == outcome.run_id):
        path = _spawned_at(run_id)
        assert spawned.setdefault(path, run_id) == run_id, f"{path} was spawned twice"
        run = _Run(roots[run_id], world, endings[run_id], rivalled=True)
        wanted = outcome.status == "completed" and not parent.doomed_around(path)
        run.judge(may_be_undone=not (run.calls or wanted))
        _spawns(run, world, endings, roots)
        lasts = any(within(path, turn) for turn in meant.lasting)
        began |= {run_id} if run.calls and not lasts else set()
    if outcome.status == "completed":
        assert meant.spawned <= set(spawned), f"not spawned: {meant.spawned - set(spawned)}"
        assert all(map(parent.doomed_around, set(spawned) - meant.spawned)), spawned
    elif outcome.status in ("failed", "cancelled"):
        assert began <= set(outcome.left_running), "a spawned run began, and was not reported"


def _starts_afresh(shape):
    """Whether `recover()` can give failed steps their attempts again."""
    return any(getattr(node, "pivot", 0) or getattr(node, "holds", 0) for node in shape.walk())


def _keys(calls):
    keys = {(call.run_id, call.path, call.verb): call.key for call in calls}
    assert len(set(keys.values())) == len(keys), "two bodies or hooks share an idempotency key"
    for call in calls:
        assert call.key == keys[call.run_id, call.path, call.verb], f"the key changed: {call}"
        if call.verb in ("undo", "compensate"):
            own = keys.get((call.run_id, call.path, "run"), call.forward_key)
            assert call.forward_key == own, f"not the step's own key: {call}"


def _results_in(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [result for part in parts for result in _results_in(part)]
    return [value] if isinstance(value, str) and "#" in value else []


def _unnumbered(value):
    match value:
        case dict():
            return {name: _unnumbered(part) for name, part in value.items()}
        case list():
            return [_unnumbered(part) for part in value]
    return value and value.partition("#")[0]


def _members(node):
    """The node, with those that lie beside it in its reactor and are parts of it."""
    parts = node.inside() if isinstance(node, Choice | Race) else ()
    return [node, *(member for part in parts for member in _members(part))]


class _Run:
    def __init__(self, shape, world, ending, *, rivalled):
        calls = [call for call in world.ledger.calls if call.run_id == ending.outcome.run_id]
        self.shape, self.world, self.calls, self.ending = shape, world, calls, ending
        self.shapes, self.rivalled, struck = by_name(shape), rivalled, bool(world.struck)
        reported = {path for path, _ in ending.reported}
        self.unreported = {
            path
            for path in ending.in_place
            if path not in reported and re.sub(r"\[\d+\]$", "", path) not in reported
        }
        recounted = _starts_afresh(shape) and struck and ending.outcome.status == "completed"
        self.meaning = Reading(self.unreported, ending.spawned, rivalled, struck, recounted).of(
            shape,
            "" if isinstance(shape, Flow) else shape.name,
            UNSEEN if ending.value is None else _unnumbered(ending.value),
        )
        self.loops = {node.name for node in shape.walk() if isinstance(node, Loop)}
        self.bodies = [call for call in calls if call.verb == "run"]
        self.hooks = [call for call in calls if call.verb != "run"]
        self.tries = defaultdict(list)
        for call in calls:
            self.tries[call.verb, call.path].append(call)
        self.above = {}
        for flow in shape.walk():
            behind = {}
            for node in getattr(flow, "nodes", ()):
                above = set().union(*(behind[name] for name in node.needs))
                self.above |= {each.name: above for each in _members(node)}
                own = node.inside() if isinstance(node, Choice) else (node,)
                behind[node.name] = above | {each.name for each in own}

    def judge(self, *, may_be_undone):
        self.effects_match_the_outcome(may_be_undone)
        self.nothing_stored_is_repeated()
        self.results_are_the_stored_ones()
        self.bodies_wait_for_what_they_need()
        self.hooks_fit_their_steps()
        self.rollback_waits_for_steps_in_flight()
        self.rollback_goes_backwards()
        self.fallbacks_find_nothing_in_place()
        self.checkpoints_are_not_lost()
        self.items_are_their_own()

    def precedes(self, first, second):
        for a, b in zip(first.split("."), second.split("."), strict=False):
            if a != b and last_name(a) == last_name(b) and last_name(a) in self.loops:
                return int(a[len(last_name(a)) + 1 : -1]) < int(b[len(last_name(b)) + 1 : -1])
            if a != b:
                return last_name(a) in self.above.get(last_name(b), ())
        return False

    def doomed_around(self, path):
        """The boundaries around a path that fail, some because a stop denied a step its retry."""
        elements = [path[: index.end()] for index in re.finditer(r"\[\d+\]", path)]
        elements += [outer for outer in self.meaning.boundaries if within(path, outer)]
        stopped = self.ending.outcome.status != "completed"
        raised = [body.path for body in self.bodies if stopped and body.how == "raised"]
        return [
            element
            for element in elements
            if element in self.meaning.doomed or any(within(at, element) for at in raised)
        ]

    def effects_match_the_outcome(self, may_be_undone):
        ending, meant = self.ending, self.meaning
        status, unreported = ending.outcome.status, set(self.unreported)
        pivots = [b for b in self.bodies if self.shapes[last_name(b.path)].pivot]
        passed = [body for body in pivots if body.how in ("ok", "skip")]
        if any(not body.in_doubt for body in passed):
            assert status not in ("failed", "cancelled"), f"{status} after its pivot"
        # A halt denies a step its retry, which makes that step a failure.
        may_fail = meant.can_fail or (
            meant.may_halt and any(body.how == "raised" for body in self.bodies)
        )
        holds = any(getattr(node, "holds", False) for node in self.shapes.values())
        if status == "completed":
            gate_checks.skips_are_due(
                self.shapes, self.world.ledger.calls, ending.outcome.run_id, meant.skipped
            )
            assert meant.completes, "it completed, although a step cannot succeed"
            assert _unnumbered(ending.value) == meant.value, ending.value
            assert meant.effects <= ending.in_place, f"missing: {meant.effects - ending.in_place}"
            assert unreported <= meant.effects, f"left behind: {unreported - meant.effects}"
        elif status in ("failed", "cancelled"):
            unreported -= self.finished_turns()
            assert not unreported, f"left behind: {unreported}"
            assert may_be_undone if status == "cancelled" else may_fail, ending.outcome
        else:
            assert meant.may_halt if status == "halted" else status == "aborted", ending.outcome
            skips = any(s.gate == "period" for s in self.shapes.values() if getattr(s, "pivot", 0))
            keeps = passed or holds or (skips and self.rivalled)
            assert status == "halted" or (keeps and may_fail), ending.outcome
        if status not in ("failed", "cancelled"):
            for hook in self.hooks:
                assert self.doomed_around(hook.path), f"the run is {status}, after {hook}"
        for path, reason in ending.reported:
            last = [hook.how for hook in self.hooks if hook.path == path and not hook.in_doubt][-1:]
            if reason == "raised":
                assert last != ["ok"], f"{path} is reported, but its hook finished"
                assert any(hook.path == path and hook.how == "raised" for hook in self.hooks), path
            else:
                assert (reason, self.shapes[last_name(path)].hooks) == ("outcome_unknown", "undo")

    def finished_turns(self):
        """The effects of final loops. A turn stays whole, and must if anything came after it."""
        stay = set()
        for turn, effects in self.meaning.lasting.items():
            if any(self.precedes(turn, body.path) for body in self.bodies):
                assert effects <= self.ending.in_place, f"{turn} was finished, and was undone"
            stay |= effects if effects <= self.ending.in_place else set()
        return stay

    def fallbacks_find_nothing_in_place(self):
        for fallback, earlier in self.meaning.replaces.items():
            for body in (body for body in self.bodies if within(body.path, fallback)):
                left = [
                    p
                    for run, p in body.in_place
                    for at in earlier
                    if run == body.run_id and within(p, at)
                ]
                assert not left, f"{left} is still in place at {body}"

    def items_are_their_own(self):
        for body in self.bodies:
            name = last_name(body.path)
            if body.path.endswith("]") and body.given is not None:
                stem, _, number = body.path[:-1].rpartition("[")
                if name not in self.loops or number == "0":
                    assert body.item == int(number), f"it was given {body.item}: {body}"
                elif self.shapes[name].gate != "period":
                    wanted = f"{stem}[{int(number) - 1}]"
                    assert _unnumbered(body.item) == wanted, f"it was given {body.item}: {body}"

    def checkpoints_are_not_lost(self):
        for body in self.bodies:
            found, confirmed = body.progress
            assert (
                confirmed is None or body.in_doubt or (found is not None and found >= confirmed)
            ), body

    def nothing_stored_is_repeated(self):
        afresh = _starts_afresh(self.shape)
        for calls in self.tries.values():
            for first, second in itertools.combinations(calls, 2):
                if first.in_doubt or second.in_doubt:
                    continue
                assert first.ended < second.began, f"it ran twice at once: {second}"
                assert first.how not in ("ok", "skip"), f"it had finished, and ran again: {second}"
                if first.verb == "run" and first.how == "raised" and not afresh:
                    assert first.attempt < second.attempt, f"an attempt was repeated: {second}"
        for body in self.bodies:
            assert body.attempt <= self.shapes[last_name(body.path)].attempts or afresh, body

    def results_are_the_stored_ones(self):
        """A result that anyone was handed had been stored, so its step can never run again."""
        made = {body.result: body for body in self.bodies}
        handed = [(call.began, call.given) for call in self.calls]
        seen = {}
        for moment, given in [*handed, ((float("inf"), 0), self.ending.value)]:
            for result in _results_in(given):
                if body := made.get(result):
                    assert body.how in ("ok", "skip"), f"a result of {body}"
                    assert seen.setdefault(body.path, result) == result, f"two results: {body}"
                    again = [b for b in self.tries["run", body.path] if b.began > moment]
                    assert not again, f"its result was stored, and it ran again: {again[0]}"

    def bodies_wait_for_what_they_need(self):
        for first, second in itertools.permutations(self.bodies, 2):
            if self.precedes(first.path, second.path) and not first.in_doubt:
                assert first.ended < second.began, f"too early: {second}"

    def hooks_fit_their_steps(self):
        for hook in self.hooks:
            if hook.process.role == "client" and hook.process.cancelled:
                # A run that waited for a gate after a resume goes on without its caller.
                detached = any(isinstance(node, Interrupt) for node in self.shape.walk())
                assert detached or hook.began < hook.process.cancelled, f"after a cancel: {hook}"
            bodies = self.tries["run", hook.path]
            if hook.verb == "compensate":
                stored = [b for b in bodies if b.how in ("ok", "skip") and not b.in_doubt]
                assert not stored, f"it had succeeded: {hook}"
                assert not self.tries["undo", hook.path], f"undone as well: {hook}"
                continue
            if hook.given is None:  # It was cut off while it read its results.
                continue
            made = {b.result for b in self.bodies if b.how == "ok" and within(b.path, hook.path)}
            assert hook.given, f"called for nothing: {hook}"
            assert set(hook.given) <= made, f"no such effect: {hook}"
            indexes = [
                int(re.findall(r"\d+", result)[-2]) for result in hook.given[1:] and hook.given
            ]
            assert indexes == sorted(set(indexes)), f"not in index order: {hook}"

    def rollback_waits_for_steps_in_flight(self):
        """An element that fails may roll back beside the others. Nothing else overlaps a body."""
        for hook in self.hooks:
            scope = max(self.doomed_around(hook.path), key=len, default=None)
            for body in self.bodies:
                if scope is None or within(body.path, scope):
                    over = body.ended < hook.began or (body.in_doubt and body.began < hook.began)
                    assert over, f"{hook}\ndid not wait for\n{body}"

    def rollback_goes_backwards(self):
        firsts = [calls[0] for (verb, _), calls in self.tries.items() if verb != "run" and calls]
        for hook in firsts:
            for run_id, path in hook.in_place:
                if run_id == hook.run_id and self.precedes(hook.path, path):
                    tried = [h for h in self.hooks if within(path, h.path) and h.began < hook.began]
                    excused = any(h.how == "raised" for h in tried)
                    if self.shapes[last_name(path)].hooks == "undo":
                        # With no stored result, not even its map's `undo_all` can take it back.
                        unknown = any(b.in_doubt or b.how == "cut" for b in self.tries["run", path])
                        excused |= not tried or (unknown and all(h.path != path for h in tried))
                    excused |= any(within(path, turn) for turn in self.meaning.lasting)
                    assert excused, f"{path} needs it, and is still in place: {hook}"
        for first, second in itertools.combinations(firsts, 2):
            scope, _, name = first.path.rpartition(".")
            if scope != second.path.rpartition(".")[0] or "[" in name + second.path[len(scope) :]:
                continue
            if self.meaning.boundaries & {first.path, second.path}:
                continue  # It may have rolled back by itself.
            assert first.in_doubt or first.ended < second.began, f"two hooks at once: {second}"
            assert (first.verb, second.verb) != ("undo", "compensate"), f"too late: {second}"
            if first.verb == second.verb == "undo":
                done = [
                    next(b for b in self.bodies if [b.result] == h.given) for h in (first, second)
                ]
                # A step behind a period completes a round trip or two after its body has ended.
                late = self.shapes[last_name(first.path)].gate == "period"
                assert late or done[0].ended > done[1].ended, f"not the newest first: {first}"
