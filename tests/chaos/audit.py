"""Replays the log as a bank would, and compares the books with what the store says of each run.

The bank applies a key once, and refuses a key that it has taken back. That is all the help the
sagas get: a frozen process can wake inside a step that another has since compensated.
"""

import json
from collections import Counter, defaultdict, namedtuple

from tests.chaos.orders import order

#: Stands for the status of a run that failed because a worker waited too long for its lock.
LOCKED_OUT = "locked out"
Line = namedtuple("Line", "time pid verb run_id path key given result")


def read(path):
    with path.open() as lines:
        return [Line(*json.loads(line)) for line in lines]


def audit(lines, statuses, was_frozen):
    """Gives the counts, and a list of what is wrong. `was_frozen(line)` excuses a late line."""
    by_run, counts, wrong = defaultdict(list), Counter(statuses.values()), []
    for line in lines:
        by_run[line.run_id].append(line)
    counts["runs"] = len(statuses)
    counts["asked"] = sum(line.verb == "ask" for line in lines)
    for run_id in by_run.keys() | statuses.keys():
        status, books = statuses.get(run_id), _Books(run_id, was_frozen)
        if "/" in run_id:  # It was spawned, and writes its line in its parent's name.
            wrong += [f"{run_id} is {status}"] * (status not in ("completed", "cancelled"))
            continue
        found = [problem for line in by_run[run_id] for problem in books.enter(line, status)]
        counts["steps run again"] += len(books.made) - len(set(books.made.values()))
        for problem in [*found, *books.close(status)]:
            wrong.append(f"{run_id} ({order(run_id)[0].name}, {status}): {problem}")
    return counts, wrong


class _Books:
    """What the bank knows of one run. Its methods yield what is wrong."""

    def __init__(self, run_id, was_frozen):
        self.saga, _, self.refuses = order(run_id)
        self.was_frozen, self.told = was_frozen, False
        #: The key of each path, the path of each result, and the result that each path handed on.
        self.keys, self.made, self.handed = {}, {}, {}
        self.in_place, self.taken_back, self.checkpointed, self.used = set(), set(), set(), set()

    def enter(self, line, status):
        self.told |= line.verb == "told"
        if line.verb == "told" and line.result in ("completed", "failed") and line.result != status:
            yield f"its caller was told {line.result}"
        if line.verb in ("ask", "told", "refused"):
            return
        if self.keys.setdefault(line.path, line.key) != line.key:
            yield f"{line.path} has two idempotency keys"
        for result in line.given:
            if result not in self.made:
                yield f"{line.verb} {line.path} was handed a result that no step gave"
            elif self.handed.setdefault(self.made[result], result) != result:
                yield f"{self.made[result]} has two stored results"
        if line.verb == "apply":
            yield from self._apply(line)
        elif line.verb in ("undo", "compensate"):
            yield from self._take_back(line.path)
        elif line.verb == "checkpoint":
            self.checkpointed.add(line.path)
        elif line.verb == "begin" and line.path in self.checkpointed and not self.was_frozen(line):
            yield f"{line.path} has lost its checkpoint"

    def _apply(self, line):
        saga, path = self.saga, line.path
        self.made[line.result] = path
        self.used |= {self.made.get(result) for result in line.given}
        too_late = path in self.handed or self.taken_back - (saga.set_aside | saga.racing) - {path}
        if (too_late or path in self.taken_back) and not self.was_frozen(line):
            yield f"{path} ran after its result was stored, or during the rollback"
        if replaced := self.in_place & saga.set_aside - {path}:
            yield f"{path} ran while {sorted(replaced)} was in place"
        self.in_place |= {path} - self.taken_back

    def _take_back(self, path):
        saga = self.saga
        stage = next(at for at, paths in enumerate(saga.stages) if path in paths)
        needing = self.in_place & set().union(*saga.stages[stage + 1 :])
        if needing and path not in saga.set_aside | (saga.racing - self.used):
            yield f"{path} was taken back before {sorted(needing)}"
        self.in_place.discard(path)
        self.taken_back.add(path)

    def close(self, status):
        saga = self.saga
        if status is None:
            if self.made or self.told:
                yield "the store has lost it"
        elif status == LOCKED_OUT:
            if self.made:
                yield "it ran without its lock"
        elif status not in ("completed", "failed", "cancelled"):
            yield "it is stuck"
        elif status == ("completed" if self.refuses else "failed"):
            yield "it ended the wrong way"
        elif status == "cancelled" and not (saga.undone or (saga.name == "held" and self.refuses)):
            yield "it was undone, and nobody asked for that"
        if self.in_place not in (saga.endings if status == "completed" else [set()]):
            yield f"in place: {sorted(self.in_place)}"
        if status == "completed" and saga.name == "notifying" and "notify" not in self.keys:
            yield "the run that it spawned never ran"
