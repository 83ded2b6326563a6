"""Ways to break each construct, and the test that notices each."""

from tests.mutations.breaking import Mutation

MUTATIONS = [
    Mutation(
        "catch: the failed part is not rolled back",
        "engine/nodes/choices.py",
        "        await choice.unwind()\n        then",
        "        then",
        "tests/flow/test_catching.py"
        "::test_a_caught_reactor_rolls_itself_back_before_its_failure_is_yielded",
    ),
    Mutation(
        "catch: a success is never undone",
        "engine/nodes/choices.py",
        "await current.rollback(undo)",
        "pass",
        "tests/flow/test_catching.py::test_a_success_is_wrapped_and_later_undone_in_its_place",
    ),
    Mutation(
        "catch: a repair does not reach a later choice",
        "engine/nodes/choices.py",
        " or (self.spared and bool(self.state.started))",
        "",
        "tests/managing/test_repair.py"
        "::test_a_failed_hook_in_a_boundary_is_repaired_and_the_good_work_stays",
    ),
    Mutation(
        "fallback: it begins with an effect in place",
        "engine/nodes/choices.py",
        "if run.state.inside(choice.path, run.state.leftovers)",
        "if False",
        "tests/flow/test_catching.py::test_no_fallback_begins_while_an_effect_may_be_in_place",
    ),
    Mutation(
        "fallback: on= is not shown the error",
        "engine/nodes/choices.py",
        "self.run.failures.book.find(trip.error))",
        "Exception())",
        "tests/flow/test_catching.py::test_on_chooses_the_errors_that_each_fallback_takes",
    ),
    Mutation(
        "fallback: it gets no arguments",
        "engine/nodes/choices.py",
        "self._given() if node.instead_of else self.env",
        "self.env",
        "tests/flow/test_catching.py"
        "::test_a_fallback_takes_the_same_arguments_and_keeps_its_own_type",
    ),
    Mutation(
        "race: losers are not rolled back",
        "engine/nodes/first.py",
        'if self.run.state.turn != "cancel":',
        "if False:",
        "tests/flow/test_racing.py"
        "::test_what_follows_starts_at_once_and_the_run_waits_for_the_loser",
    ),
    Mutation(
        "race: what follows waits for the losers",
        "engine/nodes/first.py",
        "self._host.release_dependents(self)",
        "pass",
        "tests/flow/test_racing.py"
        "::test_what_follows_starts_at_once_and_the_run_waits_for_the_loser",
    ),
    Mutation(
        "race: a loser keeps its place at a gate",
        "engine/nodes/first.py",
        "run.gates.stop(path)",
        "pass",
        "tests/flow/test_racing.py"
        "::test_a_loser_leaves_the_line_at_a_gate_before_its_other_steps_settle",
    ),
    Mutation(
        "race: a timer does not ask the store for payloads",
        "engine/nodes/first.py",
        "await interrupt.shut()",
        "pass",
        "tests/flow/test_racing.py"
        "::test_an_accepted_payload_beats_a_timer_although_its_hint_was_lost",
    ),
    Mutation(
        "race: every failure is tolerated",
        "engine/nodes/first.py",
        "self.node.tolerate and standing > 1",
        "standing > 1",
        "tests/flow/test_racing.py::test_a_failure_before_any_has_won_fails_the_race",
    ),
    Mutation(
        "race: the last contender drops out too",
        "engine/nodes/first.py",
        "self.node.tolerate and standing > 1",
        "self.node.tolerate",
        "tests/flow/test_racing.py::test_with_tolerate_a_failure_drops_out",
    ),
    Mutation(
        "race: a delayed contender misses its input",
        "engine/nodes/ready.py",
        "if racing or not",
        "if not",
        "tests/flow/test_racing.py::test_a_contender_starts_when_its_input_comes_after_its_delay",
    ),
    Mutation(
        "cancellable: a loser is left to finish",
        "engine/nodes/first.py",
        "self.run.code.cut_short()",
        "pass",
        "tests/flow/test_racing.py::test_a_cancellable_step_is_cancelled_and_then_compensated",
    ),
    Mutation(
        "cancellable: a step is cancelled for another part's failure",
        "engine/nodes/step.py",
        "if self._is_doomed() and not limit.expired():",
        "if not limit.expired():",
        "tests/flow/test_racing.py::test_a_cancellable_step_outside_a_race_is_left_alone",
    ),
    Mutation(
        "default: it is not given",
        "engine/nodes/interrupt.py",
        'answer.kind == "expired" and "default" in self.node.bindings',
        "False",
        "tests/flow/test_racing.py::test_an_interrupt_yields_its_default_at_its_timeout",
    ),
    Mutation(
        "default: it counts as a payload",
        "engine/nodes/interrupt.py",
        "return None if self.state.skipped else 0",
        "return 0",
        "tests/flow/test_racing.py"
        "::test_an_accepted_payload_beats_a_timer_although_its_hint_was_lost",
    ),
    Mutation(
        "deadline: it starts afresh at each wake-up",
        "engine/deadline.py",
        "if not state.until or self._is_outdated:\n"
        "            since = max(state.since, scope.run.state.era_began) if state.since else 0",
        "if True:\n            since = 0",
        "tests/flow/test_deadlines.py::test_a_deadline_runs_across_pauses_and_restarts",
    ),
    Mutation(
        "deadline: it is not looked at during a step",
        "engine/deadline.py",
        'self._scope.run.tasks.start(self._check_meanwhile(), "deadline")',
        "pass",
        "tests/flow/test_deadlines.py::test_a_deadline_passes_while_a_step_is_in_flight",
    ),
    Mutation(
        "deadline: its alarm outlives the reactor",
        "engine/deadline.py",
        "self._scope.run.waits.clear(self)",
        "pass",
        "tests/flow/test_deadlines.py::test_a_child_that_was_in_time_leaves_no_timer",
    ),
    Mutation(
        "deadline: a payload's wait for a worker counts",
        "engine/deadline.py",
        "timer.start(until=state.until + lost)",
        "pass",
        "tests/flow/test_racing.py"
        "::test_a_payload_for_a_child_gets_the_time_that_it_lost_waiting_for_a_worker",
    ),
    Mutation(
        "hold: the run rolls back",
        "engine/activity.py",
        "run.recorder.note(r.Held(now))",
        "pass",
        "tests/flow/test_deadlines.py::test_a_held_run_runs_no_hook_until_an_operator_decides",
    ),
    Mutation(
        "hold: one reactor holds the whole run",
        "engine/activity.py",
        "run.plan.may_hold and _is_held(run.plan, culprit)",
        "run.plan.may_hold",
        "tests/flow/test_deadlines.py"
        "::test_a_failure_outside_the_reactor_that_holds_is_rolled_back",
    ),
    Mutation(
        "hold: recover() gives no more time",
        "engine/deadline.py",
        "return self._scope.state.latest < self._scope.run.state.era_began",
        "return False",
        "tests/flow/test_deadlines.py::test_what_follows_a_held_step_has_the_whole_time_again",
    ),
    Mutation(
        "loop: one turn too many",
        "engine/nodes/loop.py",
        "count < node.max_turns",
        "count <= node.max_turns",
        "tests/flow/test_looping.py::test_max_turns_is_a_count_with_no_until_and_a_limit_with_one",
    ),
    Mutation(
        "loop: turns are undone oldest first",
        "engine/nodes/loop.py",
        "reversed(range(end))",
        "range(end)",
        "tests/flow/test_looping.py::test_turns_hold_anything_and_are_undone_newest_first",
    ),
    Mutation(
        "loop: final turns are undone",
        "engine/nodes/loop.py",
        "return self.node.final and child.state.done and gone_on",
        "return False",
        "tests/flow/test_looping.py::test_a_final_loop_that_reaches_its_limit_keeps_every_turn",
    ),
    Mutation(
        "loop: a rollback looks for turns that were let go",
        "engine/nodes/loop.py",
        "if self.node.final or not undo:",
        "if not undo:",
        "tests/flow/test_looping.py::test_a_final_loop_that_reaches_its_limit_keeps_every_turn",
    ),
    Mutation(
        "loop: there is no wait between turns",
        "engine/nodes/loop.py",
        "run.clock.after(pause) if pause else 0",
        "0",
        "tests/flow/test_looping.py::test_every_is_a_durable_wait_between_turns",
    ),
    Mutation(
        "loop: old turns are never forgotten",
        "engine/nodes/loop.py",
        "if node.final and count > TURNS_KEPT:",
        "if False:",
        "tests/flow/test_looping.py::test_an_endless_loop_keeps_a_hundred_turns_and_stops_growing",
    ),
    Mutation(
        "send: a payload is taken twice",
        "engine/nodes/interrupt.py",
        "interrupts.used_letter(letter[0], fits=True)",
        "pass",
        "tests/flow/test_sending.py"
        "::test_payloads_are_taken_in_order_each_once_and_sending_runs_nothing",
    ),
    Mutation(
        "send: its id is ignored",
        "runtime/sending.py",
        "    if id is not None:\n        yield",
        "    if False:\n        yield",
        "tests/flow/test_sending.py::test_a_repeated_id_is_ignored_also_after_the_end",
    ),
    Mutation(
        "send: a waiting interrupt is not woken",
        "engine/nodes/interrupt.py",
        "waits.on(sleeper, messages.topic(self.node.name))",
        "pass",
        "tests/flow/test_sending.py::test_a_payload_is_taken_while_another_step_is_in_flight",
    ),
    Mutation(
        "send: what was read still counts as unread",
        "runtime/sending.py",
        "run.letters_read + MOST_UNREAD",
        "MOST_UNREAD",
        "tests/flow/test_sending.py::test_a_run_with_too_many_unread_is_busy_until_it_reads",
    ),
    Mutation(
        "checkpoint: it returns before it is stored",
        "engine/attempt.py",
        "await run.recorder.flush()",
        "pass",
        "tests/flow/test_progress.py::test_the_checkpoint_of_a_replaced_owner_is_refused",
    ),
    Mutation(
        "checkpoint: a retry does not read it",
        "engine/nodes/step.py",
        "if self.state.checkpointed:",
        "if False:",
        "tests/flow/test_progress.py::test_progress_survives_a_retry_a_poll_and_a_recovery",
    ),
    Mutation(
        "checkpoint: only the first is stored",
        "engine/attempt.py",
        "if stored != self._progress:",
        "if self._progress is None:",
        "tests/flow/test_progress.py::test_progress_survives_a_retry_a_poll_and_a_recovery",
    ),
    Mutation(
        "repair: good work is undone",
        "engine/activity.py",
        "return outer is None and self.run.state.repairing",
        "return False",
        "tests/managing/test_repair.py::test_on_a_completed_run_only_the_failed_hook_is_repeated",
    ),
    Mutation(
        "repair: a dismissed failure is repeated",
        "owner/mailbox.py",
        "state.leftovers and not state.dismissed",
        "state.leftovers",
        "tests/managing/test_repair.py::test_a_failure_that_was_dismissed_is_not_repaired",
    ),
    Mutation(
        "repair: it does not reach into a loop",
        "engine/nodes/loop.py",
        "if self.spared or self.keeps(turn):",
        "if False:",
        "tests/managing/test_repair.py"
        "::test_a_failed_hook_in_a_boundary_is_repaired_and_the_good_work_stays",
    ),
    Mutation(
        "retry: the old idempotency keys are used",
        "runtime/ended.py",
        "nonce=new_run.nonce(), ",
        "",
        "tests/managing/test_retry.py::test_a_failed_run_starts_again_with_its_inputs_and_new_keys",
    ),
    Mutation(
        "retry: a pivot is repeated unasked",
        "runtime/ended.py",
        "if run.pivoted:",
        "if False:",
        "tests/managing/test_retry.py"
        "::test_work_that_no_rollback_takes_back_is_repeated_only_by_force",
    ),
    Mutation(
        "retry: a completed run is tried again",
        "runtime/ended.py",
        "if run.ended not in (Status.FAILED, Status.CANCELLED):",
        "if False:",
        "tests/managing/test_retry.py"
        "::test_it_is_refused_unless_the_run_failed_or_was_cancelled_cleanly",
    ),
    Mutation(
        "delete: rollback failures go with the run",
        "runtime/ended.py",
        "if run.leftovers and not run.dismissed:",
        "if False:",
        "tests/managing/test_retention.py"
        "::test_a_run_with_rollback_failures_is_deleted_only_once_they_are_dismissed",
    ),
    Mutation(
        "delete: correlation ids stay",
        "runtime/ended.py",
        "await asyncio.gather(*map(connection.send, names))",
        "pass",
        "tests/managing/test_retention.py::test_deleted_runs_leave_the_store_at_its_baseline",
    ),
    Mutation(
        "delete: a child goes from under its parent",
        "runtime/ended.py",
        "if await _parent_waits(services, found.run.opened):",
        "if False:",
        "tests/managing/test_retention.py::test_a_spawned_run_is_not_deleted_under_its_parent",
    ),
    Mutation(
        "priority: the lowest partition goes first",
        "runtime/ranking.py",
        "best = max(tops.values(), default=None)",
        "best = min(tops.values(), default=None)",
        "tests/managing/test_priority.py::test_due_runs_go_highest_first_in_every_partition",
    ),
    Mutation(
        "priority: a busy worker never notices one",
        "runtime/ranking.py",
        "self._watched.add(queue)",
        "pass",
        "tests/managing/test_priority.py"
        "::test_an_urgent_run_overtakes_the_backlog_of_a_busy_worker",
    ),
    Mutation(
        "schedule: a tick during a run is not skipped",
        "schedules/state.py",
        'if state.overlap == "skip" and tick in busy:',
        "if False:",
        "tests/schedules/test_firing.py::test_a_tick_during_a_run_is_skipped",
    ),
    Mutation(
        "schedule: a stalled worker may still make its run",
        "schedules/firing.py",
        "new.kept, new.deadline = True, state.held_until",
        "new.kept = True",
        "tests/schedules/test_firing.py"
        "::test_a_worker_that_stalls_while_firing_does_not_repeat_a_tick_whose_run_is_gone",
    ),
    Mutation(
        "schedule: a tick's run may expire before the tick is done",
        "schedules/firing.py",
        "new.kept, new.deadline = True, state.held_until",
        "new.deadline = state.held_until",
        "tests/schedules/test_firing.py"
        "::test_a_worker_that_dies_while_firing_costs_no_tick_and_repeats_none",
    ),
]
