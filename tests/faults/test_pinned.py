"""Small trials that the seeded share of the others does not reach."""

import dataclasses

import pytest

from asyncreactor.stores import ops
from tests.faults.catalogue import TRIALS, spawn
from tests.faults.shapes import Flow, Interrupt, Loop, Map, Race, Sleep, Step
from tests.faults.sweep import cases, sweep
from tests.faults.trial import RUN_ID, Trial, play


def test_a_step_that_a_hint_wakes_can_read_a_stored_failure(on_sqlite):
    child = spawn(Flow("child", nodes=(Step("boom", does="raise"),)), read=True)
    nodes = (child, Step("slow", does="timeout"), Step("reader", ("child",)))
    assert "reader" in {
        call.path for call in play(Trial(Flow("saga", nodes=nodes)), on_sqlite).ledger.calls
    }


def test_a_late_release_leaves_the_next_attempts_lock_alone(on_sqlite):
    late = [
        t for t in cases(TRIALS["retried_under_a_lock"], on_sqlite) if "late_request" in t.faults[0]
    ]
    paced = [dataclasses.replace(trial, pace=pace) for trial in late for pace in range(4)]
    assert sweep(paced, on_sqlite).total() >= len(late) > 0


def test_a_replaced_owner_leaves_no_place_in_an_ordered_line(on_sqlite):
    every = cases(TRIALS["ordered_lock"], on_sqlite)
    thefts = [t for t in every if t.faults[0][1] == "stolen_lease" and t.rescue == "undo"]
    assert sweep(thefts[:10], on_sqlite).total() == 10


def test_a_run_that_is_resumed_as_a_worker_looks_at_it_is_shown_as_paused_again(on_sqlite):
    spawned = spawn(Flow("child", nodes=(Step("s2"),)))  # It ends just before the nap does.
    nodes = (spawned, Sleep("nap"), Interrupt("a"), Interrupt("b"))
    world = play(Trial(Flow("saga", nodes=nodes, gate="lock"), instant=True), on_sqlite)
    assert world.endings[RUN_ID].outcome.status == "completed"


def test_a_halted_run_is_not_woken_again_and_again_by_a_timeout_that_has_passed(on_sqlite):
    asking = Flow("asking", nodes=(Interrupt("ask"),))
    inner = Flow("inner", nodes=(asking, Step("slow")), gate="semaphore", timeout=0.7)
    saga = Flow("saga", nodes=(Step("stop", does="halt"), inner))
    worlds = [play(Trial(saga, pace=pace), on_sqlite) for pace in range(20)]
    assert max(world.operations for world in worlds) < 50


def test_a_parked_step_that_loses_a_race_leaves_the_line_at_its_rate_limit(on_sqlite):
    race = Race("race", contenders=(Step("limited", gate="rate"), Sleep("nap")))
    each = Flow("each", nodes=(race,), gate="rate")
    saga = Flow("saga", nodes=(Map("each", each=each, size=2),))
    world = play(Trial(saga, queued=True, instant=True), on_sqlite)
    assert (world.endings[RUN_ID].outcome.status, world.ledger.calls) == ("completed", [])


@pytest.mark.parametrize("ends", ["limit", "count"])
def test_a_repair_reaches_the_finished_turns_of_a_final_loop_that_was_rolled_back(on_sqlite, ends):
    race = Race("race", contenders=(Step("a", cleanup="broken"), Step("b", cleanup="broken")))
    loop = Loop("turn", body=Flow("turn", nodes=(race,)), final=True, ends=ends)
    saga = Flow("saga", nodes=(loop, Step("last", ("turn",), does="raise")))
    world = play(Trial(saga, instant=True), on_sqlite)
    assert len(world.endings[RUN_ID].reported) == len(world.latest[RUN_ID].in_place) == 2
    assert not world.latest[RUN_ID].reported


def test_a_replaced_owner_leaves_an_ordered_line_for_a_step_that_has_lost_its_race(on_sqlite):
    ordered = Race("a", contenders=(Step("in_line", gate="ordered"), Sleep("nap")))
    other = Race("b", contenders=(Flow("once", nodes=(Step("s"),), gate="period"), Sleep("doze")))
    nodes = (Flow("left", nodes=(ordered,)), Flow("right", nodes=(other,), gate="rate"))
    thefts = [
        Trial(Flow("saga", nodes=nodes), pace=pace, faults=((at, "stolen_lease"),))
        for pace in range(4)
        for at in range(3, 7)
    ]
    assert sweep(thefts, on_sqlite).total() == len(thefts)


def test_the_first_commit_after_each_take_names_its_epoch(on_sqlite):
    world = play(
        Trial(Flow("saga", nodes=(Step("a"), Sleep("nap", ("a",)))), queued=True), on_sqlite
    )
    sent = [what for _, _, what in world.notes if isinstance(what[0], ops.Take | ops.Commit)]
    taken = [(op.token, reply.info.epoch) for op, reply in sent if isinstance(op, ops.Take)]
    named = [(op.token, op.epoch) for op, _ in sent if getattr(op, "epoch", None)]
    assert named == taken != []
