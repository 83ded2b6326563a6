"""Replays the log as a bank would, and compares the books with what the store says of each run.

The bank applies a key once, and refuses a key that it has taken back. That is all the help the
sagas get: a frozen process can wake inside a step that another has since compensated.
"""

import json
from collections import Counter, defaultdict, namedtuple

from tests.chaos.transfers import RECOVERED, effects_of, order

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
        status = statuses.get(run_id)
        for problem in _problems(run_id, by_run[run_id], status, was_frozen, counts):
            wrong.append(f"{run_id} ({order(run_id)[0].name}, {status}): {problem}")
    return counts, wrong


def _problems(run_id, lines, status, was_frozen, counts):
    stages, (chosen, _, refuses) = effects_of(run_id), order(run_id)
    keys, made, handed, in_place, taken_back = {}, {}, {}, set(), set()
    for line in lines:
        if line.verb == "told" and line.result in ("completed", "failed") and line.result != status:
            yield f"its caller was told {line.result}"
        if line.verb in ("ask", "told", "refused"):
            continue
        if keys.setdefault(line.path, line.key) != line.key:
            yield f"{line.path} has two idempotency keys"
        for result in line.given:
            if result not in made:
                yield f"{line.verb} {line.path} was handed a result that no step gave"
            elif handed.setdefault(made[result], result) != result:
                yield f"{made[result]} has two stored results"
        if line.verb == "apply":
            counts["steps run again"] += line.path in made.values()
            made[line.result] = line.path
            if (line.path in handed or taken_back) and not was_frozen(line):
                yield f"{line.path} ran after its result was stored, or during the rollback"
            in_place |= {line.path} - taken_back
            continue
        stage = next(at for at, paths in enumerate(stages) if line.path in paths)
        if needing := in_place & set().union(*stages[stage + 1 :]):
            yield f"{line.path} was taken back before {sorted(needing)}"
        in_place.discard(line.path)
        taken_back.add(line.path)
    if status is None:
        if made or any(line.verb == "told" for line in lines):
            yield "the store has lost it"
    elif status == LOCKED_OUT:
        if made:
            yield "it ran without its lock"
    elif status not in ("completed", "failed", "cancelled"):
        yield "it is stuck"
    elif status == ("completed" if refuses else "failed"):
        yield "it ended the wrong way"
    elif status == "cancelled" and chosen in RECOVERED:
        yield "it was undone, and nobody asked for that"
    if in_place != (set().union(*stages) if status == "completed" else set()):
        yield f"in place: {sorted(in_place)}"
