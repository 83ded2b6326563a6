"""docs/format.md says what the library stores."""

import json
import re
import zlib
from pathlib import Path

import msgspec
import pytest

from asyncreactor.journal import messages, records
from tests.compatibility import dumps
from tests.docs.page_runner import BLOCK

PAGE = (Path(__file__).parents[2] / "docs/format.md").read_text(encoding="utf-8")


def family(cls):
    return [each for child in cls.__subclasses__() for each in (child, *family(child))]


def lines_of(name):
    return [json.loads(line) for line in (dumps.FIXTURES / name).read_text().splitlines()]


def test_tags_and_fields_are_the_documented_ones():
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \| (?:`([\w, ]+)` )?\|(?!$)", PAGE, re.MULTILINE)
    documented = {(int(tag), name, fields) for tag, name, fields in rows}
    assert documented == {
        (cls.__struct_config__.tag, cls.__name__, ", ".join(cls.__struct_fields__[1:]))
        for cls in family(records.Record) + family(messages.Message)
        if cls is not records.NodeRecord
    }


def test_every_key_and_table_is_documented():
    keys = {key.split(":")[2] for key, *_ in lines_of("redis.jsonl")} - {"partitions"}
    tables = set(re.findall(r"CREATE TABLE (\w+)", (dumps.FIXTURES / "sqlite.sql").read_text()))
    assert len(keys) > 10
    assert "runs" in tables
    assert [name for name in keys | tables if not re.search(f"`{name}[`:]", PAGE)] == []


def test_the_fixtures_have_the_records_of_format_1():
    runs = [fields for key, _, _, fields in lines_of("redis.jsonl") if ":run:" in key]
    journal = re.compile(r"\d+#(main|.+#\d+)")
    chunks = [v.encode("latin-1") for run in runs for k, v in run.items() if journal.fullmatch(k)]
    tags = {record[0] for chunk in chunks for record in msgspec.msgpack.decode(chunk[:-4])}
    # Only a race between two workers leaves a `Withdrawn`.
    assert tags == {*range(1, 20), *range(32, 52)} - {records.Withdrawn.__struct_config__.tag}


@pytest.fixture
def formulas():
    names = {}
    exec(BLOCK.search(PAGE)["code"], names)
    return names


def test_the_page_is_enough_to_read_a_run_and_derive_its_names(formulas):
    stored = {key.split(":", 2)[2]: value for key, _, _, value in lines_of("redis.jsonl")}

    def nonce_of(run_id):
        chunk = stored[f"run:{run_id}"]["0#main"].encode("latin-1")
        assert chunk[-4:] == zlib.crc32(chunk[:-4]).to_bytes(4, "big")
        tag, _time, _reactor, _version, nonce, *_ = msgspec.msgpack.decode(chunk[:-4])[0]
        assert tag == 32
        return nonce

    for run_id, call, key in lines_of("redis-calls.jsonl"):
        kind, path = call.replace("run ", "step ").split()
        assert formulas["idempotency_key"](nonce_of(run_id), kind, path) == key
    assert f"run:{formulas['spawned_run_id']('spawning', nonce_of('spawning'), 'line')}" in stored
    places = stored[f"gate:{formulas['gate_id']('lock', 'account')}"]
    assert f"@{nonce_of('handed-off')}:" in places
