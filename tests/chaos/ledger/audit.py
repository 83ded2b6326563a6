"""Compares the ledger and the orders with the store, and with what callers were told.

Nothing is excused, not even for a process that was frozen.
"""

from collections import Counter, defaultdict, namedtuple

from tests.chaos.ledger.orders import order
from tests.chaos.ledger.sagas import account_of

Entry = namedtuple("Entry", "number run_id path sign given")


def audit(entries, orders, balances, statuses, lines):
    """Gives the counts, and a list of what is wrong. `entries` are sorted by number."""
    by_run, ordered, moved = defaultdict(list), Counter(orders), Counter()
    for entry in entries:
        by_run[entry.run_id].append(entry)
        moved[account_of(entry.run_id, entry.path)] += entry.sign
    told = {line.run_id: line.result for line in lines if line.verb == "told"}
    wrong = [f"account {id} is off" for id, balance in balances.items() if balance != moved[id]]
    for run_id in sorted({*by_run, *ordered, *statuses, *told}):
        facts = (run_id, by_run[run_id], ordered[run_id], statuses.get(run_id), told.get(run_id))
        about = f"{run_id} ({order(run_id).saga.name}, {statuses.get(run_id)})"
        wrong += [f"{about}: {problem}" for problem in _problems(*facts)]
    for run_id, status in statuses.items():
        wants_receipt = status == "completed" and order(run_id).saga.name == "receipted"
        if wants_receipt and f"{run_id}+receipt" not in ordered:
            wrong.append(f"{run_id} ordered no receipt")
    started = {line.run_id for line in lines if line.verb == "started"}
    counts = Counter(statuses.values()) + Counter(
        {
            "asked": sum(line.verb == "ask" for line in lines),
            "entries": len(entries),
            "transactions that kept nothing": sum(line.verb in ("apply", "undo") for line in lines)
            - len(entries),
            "starts committed": len(ordered),
            "starts rolled back": sum(result == "rollback" for result in told.values()),
            "starts cut off": len(started - told.keys() - ordered.keys()),
            "starts committed unheard": len(started & ordered.keys() - told.keys()),
        }
    )
    return counts, wrong


def _problems(run_id, entries, ordered, status, told):
    saga, _, refuses, begun, endings = order(run_id)
    ending = "failed" if refuses else "completed"
    if saga.name == "fleeting" and entries:
        status = status or ending
    if begun != "run":
        if ordered > (begun == "commit") or (told == "commit" and not ordered):
            yield f"it has {ordered} orders"
        if ordered and status is None:
            yield "its transaction committed, and it never ran"
        if not ordered and (status or entries):
            yield "its transaction rolled back, and it ran"
    elif status is None and (entries or told):
        yield "the store has lost it"
    elif told in ("completed", "failed") and told != status:
        yield f"its caller was told {told}"
    may_be_undone = begun == "run" and saga._plan.on_abort == "undo"
    if status not in (None, ending, *["cancelled"] * may_be_undone):
        yield "it is stuck, or ended the wrong way"
    in_place = yield from _replay(entries)
    if in_place not in (endings if status == "completed" else [set()]):
        yield f"in place: {sorted(in_place)}"
    if status == "failed" and not entries:
        yield "it failed before it began"


def _replay(entries):
    """Yields what is wrong, and returns the paths that are in place."""
    seen, in_place = set(), {}
    for entry in entries:
        if (entry.path, entry.sign) in seen:
            yield f"{entry.path} was {'entered' if entry.sign > 0 else 'taken back'} twice"
        seen.add((entry.path, entry.sign))
        if not set(entry.given) <= in_place.keys():
            yield f"{entry.path} was handed a result whose entry is not in place"
        if entry.sign > 0:
            in_place[entry.number] = entry.path
        elif in_place.pop(entry.given[0], entry.path) != entry.path:
            yield f"{entry.path} took back the entry of another step"
    return set(in_place.values())
