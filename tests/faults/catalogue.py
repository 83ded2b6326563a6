"""The sagas of the sweep. Between them they have every kind of node and every kind of ending."""

import dataclasses
import itertools

from tests.faults.shapes import Choice, Flow, Interrupt, Loop, Map, Race, Sleep, Spawn, Step, Switch
from tests.faults.trial import Trial


def chain(name, *nodes, **options):
    pairs = itertools.pairwise(nodes)
    linked = [dataclasses.replace(node, needs=(before.name,)) for before, node in pairs]
    return Flow(name, nodes=(nodes[0], *linked), **options)


def saga(*nodes, **options):
    return chain("saga", *nodes, **options)


def each(shape, **options):
    return Map(shape.name, each=shape, **options)


def spawn(shape, **options):
    return Spawn(shape.name, run=shape, **options)


def either(*choices, **options):
    return Choice(choices[0].name, choices=choices, **options)


def race(*contenders, **options):
    return Race("race", contenders=contenders, **options)


def loop(shape, **options):
    return Loop(shape.name, body=shape, **options)


a, b, c = Step("a"), Step("b"), Step("c")
boom = Step("boom", does="raise")
mail, unmendable = Step("mail", hooks="none"), Step("a", cleanup="broken")
pair = chain("pair", Step("first"), Step("second"))
unlucky_pair = chain("pair", Step("first"), Step("second", does="raise", at=1))

diamond = (
    a,
    Step("b", ("a",)),
    Step("c", ("a",), does="raise"),
    Step("d", ("a",), hooks="undo"),
    Step("e", ("b", "c")),
)

TRIALS = {
    "chain": Trial(saga(a, b, c), regret=True),
    "rollback": Trial(saga(a, Step("skipped", does="skip"), b, c, boom)),
    "diamond": Trial(Flow("saga", nodes=diamond), pace=3),
    "diamond_in_step": Trial(Flow("saga", nodes=diamond), pace=0),
    "retries": Trial(
        saga(
            Step("flaky", does="flaky", attempts=2),
            Step("poll", does="poll"),
            Step("slow", does="timeout", attempts=2),
        )
    ),
    "failing_hooks": Trial(
        saga(
            a,
            Step("b", cleanup="broken"),
            Step("c", cleanup="flaky"),
            Step("boom", does="fail", cleanup="broken"),
        )
    ),
    "bad_argument": Trial(saga(a, Step("b", does="bad_argument"))),
    "halt": Trial(saga(a, chain("child", b, Step("stop", does="halt")), c), regret=True),
    "pivot": Trial(saga(a, Step("b", pivot=True), c)),
    "failure_past_pivot": Trial(saga(a, Step("b", pivot=True), boom)),
    "children": Trial(saga(a, pair, chain("outer", b, chain("inner", c, boom)))),
    "switch": Trial(saga(a, Switch("choice", branches=(None, b, pair), pick=2), boom)),
    "map": Trial(saga(a, each(b, size=5), c), regret=True),
    "failing_map": Trial(saga(a, each(unlucky_pair, size=4))),
    "partial_map": Trial(saga(each(unlucky_pair, atomic=False), a), regret=True),
    "too_many_past_pivot": Trial(
        saga(
            Step("a", pivot=True),
            each(chain("row", each(unlucky_pair, size=2)), size=2, atomic=False, max_failures=1),
        )
    ),
    "too_many_within_an_element": Trial(
        saga(
            Step("a", pivot=True),
            each(
                chain("row", each(unlucky_pair, size=2, atomic=False, max_failures=0)),
                size=2,
                atomic=False,
                max_failures=1,
            ),
        )
    ),
    "too_many_failures": Trial(saga(a, each(boom, size=4, atomic=False, max_failures=1))),
    "nested_maps": Trial(saga(each(chain("row", a, each(b, size=2)), size=2), boom)),
    "undo_all": Trial(saga(a, each(Step("b", does="raise", at=3), size=5, undo_all="ok"))),
    "streamed_map": Trial(saga(each(a, size=5, streamed=True, lazy=True), b, boom)),
    "distributed_map": Trial(saga(a, each(b, size=6, distribute=True), c)),
    "failing_distributed_map": Trial(
        saga(a, each(Step("b", does="raise", at=3), size=6, distribute=True))
    ),
    "sleep": Trial(saga(a, Sleep("nap"), b)),
    "queued": Trial(saga(a, Sleep("nap"), b, boom), queued=True),
    "handoff": Trial(saga(a, Step("b", handoff="before"), boom)),
    "spawn": Trial(saga(a, spawn(pair, read=True), b)),
    "withdrawn_spawn": Trial(saga(a, spawn(mail), boom)),
    "interrupt": Trial(saga(a, Interrupt("ask", correlated=True), b, boom, gate="lock")),
    "background_interrupt": Trial(saga(a, Interrupt("ask", background=True), b)),
    "expiring_interrupt": Trial(saga(a, Interrupt("ask", expires=True), b)),
    "interrupts_in_a_map": Trial(saga(each(chain("item", a, Interrupt("ask"), b), size=2))),
    "step_gates": Trial(saga(each(Step("a", gate="lock")), Step("b", gate="semaphore"), boom)),
    "retried_under_a_lock": Trial(saga(Step("a", does="timeout", attempts=3, gate="lock"))),
    "hook_retried_under_a_lock": Trial(saga(Step("a", cleanup="flaky", gate="lock"), boom)),
    "distributed_map_under_a_semaphore": Trial(
        saga(each(Step("a", gate="semaphore"), size=4, distribute=True), boom)
    ),
    "rate_limit": Trial(saga(each(Step("a", gate="rate")), b, gate="semaphore")),
    "period": Trial(saga(Step("a", gate="period"), b)),
    "ordered_lock": Trial(saga(a, boom, gate="ordered"), queued=True, runs=2),
    "contended_lock": Trial(saga(a, Step("b", handoff="before"), gate="lock"), runs=2),
    "undone_on_abort": Trial(saga(a, b, c, on_abort="undo")),
    "recovered_on_abort": Trial(saga(a, b, boom, on_abort="recover")),
    "catch": Trial(saga(a, either(chain("part", b, boom), catches=True), c), regret=True),
    "fallback": Trial(
        saga(a, either(chain("part", b, boom), Step("no", does="fail"), c)), regret=True
    ),
    "no_fallback_left": Trial(saga(a, either(boom, Step("no", does="fail")))),
    "fallback_refused": Trial(saga(a, either(Step("boom", does="fail", cleanup="broken"), b))),
    "fallback_past_pivot": Trial(
        saga(Step("a", pivot=True), either(boom, Step("no", does="fail")))
    ),
    "race": Trial(saga(a, race(pair, b, Sleep("nap")), c), regret=True),
    "delayed_race": Trial(
        Flow("saga", nodes=(Sleep("nap"), Step("s2"), race(a, b, needs=("nap", "s2")))), pace=880
    ),
    "race_then_failure": Trial(saga(race(pair, Step("b", gate="lock")), boom)),
    "cancelled_loser": Trial(
        saga(race(Step("a", cancellable=True), Step("b", cancellable=True)), c)
    ),
    "tolerant_race": Trial(saga(race(boom, pair, tolerate=True), a)),
    "failing_race": Trial(saga(a, race(boom, chain("slow", b, c, Sleep("nap"))))),
    "answer_or_timer": Trial(saga(a, race(Interrupt("ask"), Sleep("nap")), b)),
    "timer_or_answer": Trial(saga(a, race(Interrupt("ask", ignored=True), Sleep("nap")), b)),
    "interrupt_default": Trial(saga(a, Interrupt("ask", expires=True, has_default=True), b)),
    "deadline": Trial(saga(a, Interrupt("ask", ignored=True), timeout=3)),
    "caught_deadline": Trial(
        saga(either(chain("late", a, Interrupt("ask", ignored=True), timeout=3), b))
    ),
    "loop": Trial(saga(a, loop(pair, turns=3, rests=True), boom)),
    "failing_turn": Trial(saga(loop(chain("turn", each(a, size=2), unlucky_pair), turns=3))),
    "final_loop": Trial(saga(a, loop(unlucky_pair, turns=3, final=True))),
    "messages": Trial(saga(loop(chain("turn", Interrupt("ask", by_name=True), a), turns=3))),
    "checkpoints": Trial(saga(Step("a", does="flaky", attempts=2, checkpoints=True), boom)),
    "hold": Trial(saga(a, each(unlucky_pair), holds=True), regret=True),
    "repair": Trial(
        saga(unmendable, b, Step("boom", does="fail", cleanup="broken")), then="repair"
    ),
    "repaired_element": Trial(
        saga(each(chain("pair", unmendable, Step("b", does="raise", at=1)), size=2, atomic=False)),
        then="repair",
    ),
    "repaired_loser": Trial(
        saga(loop(chain("turn", race(chain("slow", unmendable, Sleep("nap"), c), b)))),
        then="repair",
    ),
    "retry": Trial(saga(a, boom, gate="ordered"), filed=True, then="retry"),
    "retry_of_an_undone_run": Trial(
        saga(Interrupt("ask", correlated=True), each(a, size=2)), regret=True, then="retry"
    ),
    "forced_retry": Trial(saga(spawn(mail, read=True), boom), then="retry"),
    "delete": Trial(saga(Interrupt("ask", correlated=True), a), filed=True, then="delete"),
    "delete_after_dismissal": Trial(
        saga(Step("slow", does="timeout", hooks="undo")), then="delete"
    ),
}
