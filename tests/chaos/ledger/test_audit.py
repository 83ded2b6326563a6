"""The ledger's audit notices each way in which the books can be wrong."""

import itertools
from collections import Counter

import pytest

from tests.chaos.audit import Line
from tests.chaos.ledger.audit import Entry, audit
from tests.chaos.ledger.orders import order
from tests.chaos.ledger.sagas import account_of

SOUND = [("debit", 1, []), ("credit", 1, [1]), ("confirm", 1, [2])]
UNDONE = [*SOUND[:2], ("credit", -1, [2]), ("debit", -1, [1])]


def problems(rows, status, saga="transfer", begun="commit", refuses=False, orders=1, **more):
    def fits(run_id):
        found = order(run_id)
        return (found.saga.name, found.begun, found.refuses) == (saga, begun, refuses)

    run_id = next(filter(fits, (f"r{n}" for n in itertools.count())))
    entries = [Entry(number, run_id, *row) for number, row in enumerate(rows, 1)]
    balances = Counter(more.get("balances", {}))
    for entry in entries:
        balances[account_of(run_id, entry.path)] += entry.sign
    lines = [Line(0, 1, "told", run_id, "", "", (), more["told"])] if "told" in more else []
    statuses = {run_id: status} if status else {}
    return "\n".join(audit(entries, [run_id] * orders, balances, statuses, lines)[1])


def test_sound_books_pass():
    assert problems(SOUND, "completed", told="commit") == ""
    assert problems(SOUND, None, saga="fleeting") == ""
    assert problems(UNDONE, "failed", refuses=True) == ""
    assert problems(UNDONE, "cancelled", begun="run", orders=0) == ""
    assert problems([], None, begun="rollback", orders=0, told="rollback") == ""


@pytest.mark.parametrize(
    ("rows", "status", "options", "complaint"),
    [
        ([*SOUND, SOUND[1]], "completed", {}, "credit was entered twice"),
        ([*SOUND, *SOUND], None, {"saga": "fleeting"}, "debit was entered twice"),
        ([*UNDONE, UNDONE[3]], "failed", {"refuses": True}, "debit was taken back twice"),
        (UNDONE[:3], "failed", {"refuses": True}, "in place: ['debit']"),
        (SOUND[:2], "completed", {}, "in place: ['credit', 'debit']"),
        ([SOUND[0], ("credit", 1, [7]), SOUND[2]], "completed", {}, "is not in place"),
        ([SOUND[0], ("credit", -1, [1])], "failed", {"refuses": True}, "of another step"),
        ([], None, {}, "committed, and it never ran"),
        ([], None, {"saga": "fleeting"}, "committed, and it never ran"),
        ([], "pending", {"begun": "rollback", "orders": 0}, "rolled back, and it ran"),
        (SOUND, "completed", {"orders": 0}, "rolled back, and it ran"),
        ([], None, {"orders": 0, "told": "commit"}, "it has 0 orders"),
        (SOUND[:1], "completed", {"saga": "receipted"}, "ordered no receipt"),
        (SOUND, None, {"begun": "run", "orders": 0}, "the store has lost it"),
        (SOUND, "completed", {"begun": "run", "orders": 0, "told": "failed"}, "was told failed"),
        ([], "running", {}, "it is stuck"),
        (UNDONE, "failed", {}, "ended the wrong way"),
        (SOUND, "completed", {"balances": {0: 1}}, "account 0 is off"),
    ],
)
def test_each_mistake_is_noticed(rows, status, options, complaint):
    assert complaint in problems(rows, status, **options)
