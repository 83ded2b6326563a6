"""The pytest plugin, which pytest finds by its entry point."""

from collections.abc import AsyncIterator

import pytest

from asyncreactor.testing import Sandbox

__all__ = ["reactor_sandbox"]


@pytest.fixture
def reactor_sandbox(request: pytest.FixtureRequest) -> Sandbox:
    """An open `asyncreactor.testing.Sandbox`, for a test that pytest-asyncio or anyio runs."""
    # It must be opened on the test's own event loop, and each of the two has its own.
    runner = "anyio" if "anyio_backend" in request.fixturenames else "asyncio"
    sandbox: Sandbox = request.getfixturevalue(f"_reactor_sandbox_for_{runner}")
    return sandbox


@pytest.fixture
async def _reactor_sandbox_for_anyio() -> AsyncIterator[Sandbox]:
    async with Sandbox() as sandbox:
        yield sandbox


def pytest_configure(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("asyncio"):
        return
    import pytest_asyncio

    class Fixtures:
        @pytest_asyncio.fixture(loop_scope="function")
        async def _reactor_sandbox_for_asyncio(self) -> AsyncIterator[Sandbox]:
            async with Sandbox() as sandbox:
                yield sandbox

    config.pluginmanager.register(Fixtures(), "asyncreactor-asyncio")
