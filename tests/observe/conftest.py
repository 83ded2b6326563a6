import pytest

from tests.observe.helpers import Heard


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
async def listening(open_runtime, heard):
    async with open_runtime(listeners=[heard]) as runtime:
        yield runtime
