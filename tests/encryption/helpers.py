from asyncreactor.encryption.cipher import Cipher
from asyncreactor.journal import sealed
from asyncreactor.stores import ops
from tests.support.waiting import eventually

OLD, NEW, OTHER = (bytes([n]) * 32 for n in (1, 2, 3))


def id_of(key):
    return Cipher([key]).key_ids[0]


async def chunks_of(store, run_id, log):
    """As they are stored."""
    return (await store.once(ops.Read(run_id, [(log, 0)]))).logs[0]


async def keys_in(store, run_id, *logs):
    """The ids of the keys that these logs are under, with `None` for what is in the clear."""
    return {sealed.key_id(chunk) for log in logs for chunk in await chunks_of(store, run_id, log)}


async def note_of(runtime, run_id):
    async def note():
        return [run.note async for run in runtime.list(attention=True) if run.id == run_id]

    return (await eventually(note))[0]
