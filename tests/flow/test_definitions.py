"""Mistakes with the control flow, and what can be told of it from a definition alone."""

import pytest

from asyncreactor import DefinitionError, first, interrupt, reactor, sleep, step
from asyncreactor.cli import main


def make(name, *, undo=True):
    built = step(name=name)(lambda value=None: value)
    if undo:
        built.undo(lambda result: None)
    return built


a, b, c, d = map(make, "abcd")


@reactor
def with_pivot(value=None):
    a.options(pivot=True)()


@reactor
def with_final_loop(value=None):
    a.loop(1, final=True)


@reactor
def with_b(value=None):
    b()


@step
async def needs_two(value, other):
    pass


def used_twice():
    first(ref := a(), b())
    c(ref)


def returned():
    first(ref := a(), b())
    return ref


def in_two_races():
    first(ref := a(), b())
    first(ref, c(), name="again")


def name_taken():
    a.fallback(b)()
    b()


def caught_by_try():
    try:
        a()
    except Exception:
        b()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda: with_pivot.catch(), r"pivot `with_pivot.a`.*options\(pivot=True\)"),
        (lambda: b.fallback(with_pivot)(), "pivot `with_pivot.a`"),
        (lambda: with_final_loop.fallback(b)(), "Leave out final=True"),
        (lambda: a.fallback(b())(), "without calling it"),
        (lambda: a.fallback(a)(), "two choices named `a`"),
        (lambda: a.fallback(b, on="x")(), "takes an exception type"),
        (lambda: a.fallback(needs_two)(1), "missing the argument `other`"),
        (lambda: a.fallback(b).spawn(), "Call it in a reactor"),
        (lambda: a.fallback(b).options(timeout=1), "each choice has its own"),
        (lambda: with_b.fallback(b).map([1]), "has a node of that name too"),
        (name_taken, "two nodes named `b`"),
        (used_twice, "`c` cannot use it. Use the ref that first"),
        (returned, "the result cannot use it"),
        (in_two_races, "in the race `first` already"),
        (lambda: first(a()), "two or more"),
        (lambda: first(a, b), "refs that calling a step"),
        (lambda: first(a().field, b()), "put them in a reactor"),
        (lambda: first(with_pivot(), b()), "is a pivot"),
        (lambda: interrupt("i", default=None), "Add timeout="),
        (lambda: a.loop(1, until=b()), "takes a plain function"),
        (lambda: a.loop(1, max_turns=0), "max_turns="),
        (lambda: a.loop(1, args={"value": 2}), "passes the state as `value`"),
        (lambda: with_b.options(timeout=1).spawn(), r"@reactor\(timeout="),
        (lambda: step(cancellable=True)(make), "a thread cannot be cancelled"),
        (lambda: reactor(on_failure="keep")(returned), "on_failure="),
        (lambda: a().catch(), r"Write a.catch\(...\)"),
        (lambda: a() or b(), r"switch\(a, .*loop\(state"),
        (lambda: list(a()), r"map\(a\).*loop\(state"),
        (caught_by_try, r"(?s)catch\(.*fallback\("),
    ],
)
def test_a_mistake_is_refused_with_its_fix(body, message):
    with pytest.raises(DefinitionError, match=message):
        reactor(name="saga")(body)


@reactor
def everything():
    paid = b.fallback(c)(a())
    won = first(d(paid), sleep(5))
    a.options(name="turn").loop(won, final=True)


def test_the_diagram_shows_each_construct():
    assert everything.mermaid().splitlines()[1:] == [
        '    n0["a (undo)"]',
        '    subgraph n1 ["b (fallback)"]',
        '        n6["b (undo)"]',
        '        n7["c (undo)"]',
        "        n6 -. fails .-> n7",
        "    end",
        "    n0 --> n1",
        '    n2["d (undo)"]',
        "    n1 --> n2",
        '    n3(["sleep (sleep)"])',
        '    n4{"first (first)"}',
        "    n2 --> n4",
        "    n3 --> n4",
        '    n5["turn (final loop, undo)"]',
        "    n4 --> n5",
    ]


def test_the_rollback_plan_knows_how_far_each_failure_goes():
    plan = everything.rollback_plan()
    assert (plan["b"].scope, plan["b"].undoes) == ("choice", ())
    assert (plan["c"].scope, plan["c"].undoes) == ("run", ("a",))
    turn = plan["turn[]"]
    assert (turn.undoes, turn.may_undo, turn.may_leave) == (("a",), ("d", "c", "b"), ("turn",))

    @reactor(on_failure="hold")
    def held():
        b(a())

    assert (held.rollback_plan()["b"].scope, held.rollback_plan()["b"].leaves) == (
        "nothing",
        ("a",),
    )


def test_the_rollback_plan_is_not_sure_of_a_choice_or_a_contender_at_any_depth():
    @reactor
    def child():
        return first(b(a.catch()), c())

    @reactor
    def parent():
        d(child())

    entry = parent.rollback_plan()["d"]
    assert (entry.undoes, sorted(entry.may_undo)) == ((), ["child.a", "child.b", "child.c"])


def test_the_command_line_prints_that_plan(capsys):
    with pytest.raises(SystemExit):
        main(["graph", "tests.flow.test_definitions:everything", "--rollback"])
    assert "If b fails (only its choice rolls back)" in capsys.readouterr().out
