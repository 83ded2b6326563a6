"""With keys, no value of the user's reaches a store. Without them, the same search finds each."""

from pathlib import Path

import msgspec
import pytest

from asyncreactor.stores import finding, is_postgres, ops, schedules
from tests.compatibility.dumps import dump_postgres, dump_redis
from tests.encryption.everything import MARKERS, everything_stored
from tests.encryption.helpers import NEW
from tests.support.taps import Tap


def dump(url, namespace):
    if url.startswith("sqlite"):
        file = Path(url.removeprefix("sqlite:///"))
        return file.read_bytes() + file.with_name(f"{file.name}-wal").read_bytes()
    return (dump_postgres(url) if is_postgres(url) else dump_redis(url, namespace)).encode()


def places_in(data):
    forms = {place: (text, text.encode().hex()) for place, text in MARKERS.items()}
    return {place for place, texts in forms.items() if any(t.encode() in data for t in texts)}


@pytest.mark.parametrize(
    ("keys", "expected"), [([NEW], set()), ([], set(MARKERS))], ids=["keys", "none"]
)
async def test_a_dump(open_runtime, url, namespace, keys, expected):
    taps = []

    def tapped(**options):
        taps.append(Tap(runtime := open_runtime(keys=keys, **options)))
        return runtime

    async with everything_stored(tapped):
        stored = dump(url, namespace)
    assert b"failing" in stored
    assert places_in(stored) == expected
    # Hints, and what has been overwritten since, were made from these.
    sent = [op for tap in taps for op, _ in tap.seen]
    assert places_in(msgspec.msgpack.encode(sent, enc_hook=bytes)) == expected
    assert any(isinstance(op, ops.Condense) for op in sent)
    assert any(isinstance(op, ops.Commit) and op.mail for op in sent)


def test_no_operation_has_bytes_that_encryption_does_not_know_of():
    every = [each for module in (ops, finding, schedules) for each in vars(module).values()]
    kinds = {each for each in every if isinstance(each, type) and issubclass(each, ops.Op)}
    kinds |= set(ops.Op.__subclasses__())
    with_bytes = {
        f"{kind.__name__}.{field.name}"
        for kind in kinds
        for field in msgspec.structs.fields(kind)
        if "Blob" in str(field.type) or "bytes" in str(field.type)
    }
    known = {"Commit.chunks", "Commit.mail", "Post.message", "Condense.message", "Save.data"}
    assert with_bytes == known
