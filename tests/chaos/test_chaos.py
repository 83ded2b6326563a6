"""The short form of `nox -s chaos`: each kind of fault once."""

import pytest

from tests.chaos.storm import storm


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("stage", "only"),
    [
        ("redis", None),
        pytest.param(
            "postgres", ["postgres_restart", "killed_connections"], marks=pytest.mark.long
        ),
        pytest.param("sqlite-upgrade", None, marks=pytest.mark.long),
        pytest.param("sentinel", ["sentinel_failover"], marks=pytest.mark.long),
        pytest.param("cluster", ["cluster_failover"], marks=pytest.mark.long),
    ],
    ids=["redis", "postgres", "upgrade", "sentinel", "cluster"],
)
async def test_the_books_balance_and_no_run_is_stuck(stage, only, tmp_path):
    gap = 1 if only else 0.3
    counts, _, wrong = await storm(stage, tmp_path, seconds=0, seed=1, rate=30, gap=gap, only=only)
    assert not wrong, f"{counts}. The logs are in {tmp_path}"
