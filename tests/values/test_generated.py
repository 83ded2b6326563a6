"""Generated values, with a fixed seed, written by one runtime and read by another."""

import asyncio
from datetime import timedelta, timezone
from decimal import Decimal
from typing import Any

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from asyncreactor import reactor, step
from tests.values.samples import Account, Approved, Box, Colour, Declined, Receipt, fingerprint

zones = st.none() | st.integers(-1439, 1439).map(lambda m: timezone(timedelta(minutes=m)))
keys = st.one_of(st.none(), st.integers(), st.text(), st.binary(), st.uuids(), st.dates())
scalars = st.one_of(
    keys,
    st.booleans(),
    st.integers(-(2**200), 2**200),
    st.floats(),
    st.decimals(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.timedeltas(),
)
loose = st.recursive(
    scalars | st.sets(keys, max_size=3) | st.frozensets(st.tuples(keys, keys), max_size=2),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(keys, inner, max_size=3),
    ),
    max_leaves=8,
)
verdicts = st.builds(Approved) | st.builds(Declined)
money = st.decimals(allow_nan=False, allow_infinity=False)
typed = st.one_of(
    verdicts,
    money,
    st.text(),
    st.sampled_from(Colour),
    st.builds(Box, loose),
    st.builds(Account, balance=money, holderName=st.text()),
    st.builds(
        Receipt,
        total=money,
        issued=st.datetimes(timezones=zones),
        verdict=verdicts,
        extras=st.dictionaries(keys, loose, max_size=2),
    ),
)
Typed = Approved | Declined | Decimal | str | Colour | Box[Any] | Account | Receipt


@pytest.mark.parametrize(
    ("annotation", "values"), [(Any, loose), (Typed, typed)], ids=["loose", "union"]
)
def test_any_value_comes_back_as_itself(open_runtime, annotation, values):
    @step
    async def same(value: annotation) -> annotation:
        return value

    @reactor
    def flow(value: annotation):
        return same(value)

    async def check(value):
        live = await flow.using(runtime=writer).run(value)
        assert fingerprint(live.unwrap()) == fingerprint(value)
        stored = await reader.get(live.run_id).result()
        assert fingerprint(stored.unwrap()) == fingerprint(value)

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=80,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(values)
    def explore(value):
        runner.run(check(value))

    writer, reader = open_runtime(), open_runtime(reactors=[flow])
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(writer.__aenter__())
        runner.run(reader.__aenter__())
        try:
            explore()
        finally:
            runner.run(reader.__aexit__(None, None, None))
            runner.run(writer.__aexit__(None, None, None))
