"""The audit notices each way in which the books can be wrong."""

import itertools

import pytest

from tests.chaos.audit import LOCKED_OUT, Line, audit
from tests.chaos.transfers import locked, order, transfer

RUN = next(f"r{n}" for n in itertools.count() if order(f"r{n}")[::2] == (transfer, False))


def line(verb, path="", given=(), result="", key=None):
    return Line(0, 1, verb, RUN, path, key or path, given, result)


DEBIT = line("apply", "debit", result="d")
CREDIT = line("apply", "credit", ["d"], "c")
CONFIRM = line("apply", "confirm", ["c"], "ok")
REFUND = line("undo", "debit", ["d"])


def problems(lines, status, *, frozen=False):
    return audit(lines, {RUN: status} if status else {}, lambda _: frozen)[1]


def test_sound_books_pass():
    assert problems([DEBIT, CREDIT, CREDIT, CONFIRM], "completed") == []
    assert problems([DEBIT, line("compensate", "credit"), REFUND], "cancelled") == []
    late = [DEBIT, line("compensate", "credit"), REFUND, CREDIT]
    assert problems(late, "cancelled", frozen=True) == []


@pytest.mark.parametrize(
    ("lines", "status", "complaint"),
    [
        ([DEBIT, CREDIT], "completed", "in place"),
        ([DEBIT], "cancelled", "in place"),
        ([DEBIT], "running", "stuck"),
        ([DEBIT, REFUND], LOCKED_OUT, "without its lock"),
        ([DEBIT], None, "lost it"),
        ([DEBIT, REFUND], "failed", "the wrong way"),
        ([REFUND], "cancelled", "no step gave"),
        ([DEBIT, CREDIT, REFUND, line("compensate", "credit")], "cancelled", "taken back before"),
        ([DEBIT, CREDIT, DEBIT, CONFIRM], "completed", "ran after its result was stored"),
        ([DEBIT, line("apply", "debit", key="new"), REFUND], "cancelled", "two idempotency keys"),
        ([line("told", result="completed")], "cancelled", "was told completed"),
    ],
)
def test_unsound_books_are_named(lines, status, complaint):
    assert complaint in "\n".join(problems(lines, status))


def test_a_run_that_is_to_be_recovered_may_not_end_cancelled():
    run_id = next(f"r{n}" for n in itertools.count() if order(f"r{n}")[0] is locked)
    [complaint] = audit([], {run_id: "cancelled"}, lambda _: False)[1]
    assert "nobody asked" in complaint
