"""The short form of the ledger's stages in `nox -s chaos`: each kind of fault once."""

import pytest

from tests.chaos.ledger.storm import STAGES, storm


@pytest.mark.long
@pytest.mark.timeout(240)
@pytest.mark.parametrize("stage", STAGES)
async def test_each_entry_and_each_start_happens_once(stage, tmp_path):
    counts, _, wrong = await storm(stage, tmp_path, seconds=0, seed=1, gap=0.5)
    assert not wrong, f"{counts}. The logs are in {tmp_path}"
