"""Rolls back a run, or one element."""

from asyncreactor.execution.nodes.spawn import withdraw_spawns
from asyncreactor.execution.pool import Child


async def unwind(activity: Child) -> None:
    x, domain = activity.x, activity.domain
    await withdraw_spawns(x, domain.path)
    if domain.state.trip is None or x.run.turn == "undo":
        await activity.rollback(undo=False)  # Steps that were cut off come first, at any depth.
    await activity.rollback(undo=True)
    if activity.parent is not None:
        x.gates.finish(activity.path, failed=True)
