"""Interrupts inside the branches of a switch."""

import pytest

from asyncreactor import InvalidState, interrupt, reactor, switch


async def test_a_branch_that_was_not_taken_never_becomes_ready(runtime):
    @reactor
    def review():
        return interrupt("approval", bool)

    @reactor
    def flow(large: bool):
        switch(large, {True: review, False: None}, name="size")
        interrupt("payment", int)

    run = runtime.get((await flow.run(False)).run_id)
    with pytest.raises(InvalidState, match="`size` took another branch"):
        await run.resume("size.review.approval", True)
    assert (await run.resume("payment", 1)).status == "completed"
