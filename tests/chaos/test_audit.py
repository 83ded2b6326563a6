"""The audit notices each way in which the books can be wrong."""

import itertools

import pytest

from tests.chaos.audit import LOCKED_OUT, Line, audit
from tests.chaos.orders import order
from tests.chaos.settling import uneven_ticks


def run_of(saga):
    ids = (f"r{n}" for n in itertools.count())
    return next(each for each in ids if order(each)[0].name == saga and not order(each)[2])


RUN = run_of("transfer")


def line(verb, path="", given=(), result="", key=None):
    return Line(0, 1, verb, RUN, path, key or path, given, result)


DEBIT = line("apply", "debit", result="d")
CREDIT = line("apply", "credit", ["d"], "c")
CONFIRM = line("apply", "confirm", ["c"], "ok")
REFUND = line("undo", "debit", ["d"])


def problems(lines, status, *, frozen=False, saga="transfer"):
    lines = [each._replace(run_id=run_of(saga)) for each in lines]
    return audit(lines, {run_of(saga): status} if status else {}, lambda _: frozen)[1]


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
    [complaint] = audit([], {run_of("locked"): "cancelled"}, lambda _: False)[1]
    assert "nobody asked" in complaint


CARD, DECLINED = line("apply", "card", ["d"], "x"), line("compensate", "card")
RACE = [DEBIT, line("apply", "left", ["d"], "c"), line("apply", "right", ["d"], "r"), CONFIRM]
BEGUN = line("begin", "instalment[0]")


@pytest.mark.parametrize(
    ("saga", "lines", "complaint"),
    [
        ("fallen_back", [DEBIT, CARD, CREDIT, DECLINED, CONFIRM], "while ['card'] was in place"),
        ("fallen_back", [DEBIT, CARD, DECLINED, CARD, CREDIT, CONFIRM], "during the rollback"),
        ("raced", RACE, "in place"),
        ("raced", [*RACE, line("undo", "left", ["c"])], "left was taken back before"),
        ("looped", [BEGUN, line("checkpoint", "instalment[0]"), BEGUN], "lost its checkpoint"),
        ("notifying", [DEBIT, CREDIT, CONFIRM], "never ran"),
    ],
)
def test_a_construct_that_went_wrong_is_named(saga, lines, complaint):
    assert complaint in "\n".join(problems(lines, "completed", saga=saga))


def test_a_tick_with_no_run_is_named():
    runs = [f"nightly@2030-01-01T00:00:0{second}Z" for second in range(3)]
    assert uneven_ticks("nightly", 3, runs) == []
    assert "no run for its tick" in uneven_ticks("nightly", 2, runs[::2])[0]
    assert "fired 3 times" in uneven_ticks("nightly", 3, runs[:2])[0]
