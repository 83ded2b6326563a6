"""Shapes and moves that the abort tests repeat."""

from functools import partial

from asyncreactor import reactor
from tests.support import sagas
from tests.support.sagas import RUN_ID, launch

#: A cancelled caller is promised to end within five seconds.
cancel = partial(sagas.cancel, timeout=5)


def chain(*steps, name="saga", **options):
    """A reactor that passes each of these steps the result of the one before."""

    @reactor(name=name, **options)
    def saga():
        ref = steps[0]()
        for following in steps[1:]:
            ref = following(ref)
        return ref

    return saga


async def abort_at(hold, saga, *arguments, id=RUN_ID, runtime=None, arrivals=1):
    """Start a run, and cancel its caller once `hold` is reached."""
    task = launch(saga, *arguments, id=id, runtime=runtime)
    await hold.reached(arrivals)
    await cancel(task)
