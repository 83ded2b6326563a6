import pytest

from asyncreactor import DefinitionError, InvalidState, current_step, step
from asyncreactor.testing import step_context


@step
async def whereabouts():
    context = current_step()
    return context.state, context.run_id, context.path, context.attempt, context.index


@step
def key() -> str:
    return current_step().idempotency_key


async def test_a_bare_function_sees_what_it_is_given():
    with step_context(state="db", run_id="r", path="m[3]", attempt=2, index=3):
        assert await whereabouts.fn() == ("db", "r", "m[3]", 2, 3)
    with pytest.raises(InvalidState, match="step_context"):
        await whereabouts.fn()


def test_keys_relate_as_in_a_run():
    def key_in(**options):
        with step_context(**options) as context:
            assert key.fn() == context.idempotency_key
            return context.idempotency_key

    first = key_in(run_id="r")
    assert key_in(run_id="r", attempt=2) == first
    assert len({first, key_in(), key_in(), key_in(run_id="r", path="other")}) == 4
    with step_context(run_id="r", hook="undo") as hook:
        assert hook.forward_key == first != hook.idempotency_key


def test_an_unknown_hook_is_refused():
    with pytest.raises(DefinitionError, match="compensate"), step_context(hook="rollback"):
        pass
