"""Checks a rate limit from outside, in a way that a slow machine cannot upset."""

import time

from asyncreactor import Busy


async def try_to_pass(flow):
    """Two times between which `flow` passed its rate limit, or None if it was refused."""
    asked = time.time()
    try:
        (await flow.run()).unwrap()
    except Busy:
        return None
    return asked, time.time()


def most_in_a_window(passes, length):
    """The most passes that certainly fell within one window of this many seconds."""
    return max(
        sum(start <= asked and done < start + length for asked, done in passes)
        for start, _ in passes
    )
