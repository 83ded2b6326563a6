import pytest

from tests.workers.fleet import Fleet
from tests.workers.helpers import FleetLedger


@pytest.fixture
def ledger():
    ledger = FleetLedger()
    yield ledger
    assert not ledger.violations


@pytest.fixture
async def client(open_runtime):
    """A runtime with no worker, whose steps see "caller" as their state."""
    async with open_runtime(state="caller") as runtime:
        yield runtime


@pytest.fixture
async def fleet(open_runtime):
    fleet = Fleet(open_runtime)
    yield fleet
    await fleet.stop()


@pytest.fixture
def app_environment(url, namespace, effects):
    """What `tests.workers.app` needs to find this test's store and log."""
    return {"ASYNCREACTOR_URL": url, "NAMESPACE": namespace, "EFFECTS": str(effects.path)}


@pytest.fixture
def start_command(processes, app_environment):
    """Starts `asyncreactor worker` on `tests.workers.app`, and waits until it serves."""

    async def start(*options, **environment):
        command = "-m", "asyncreactor", "worker", "tests.workers.app:runtime", *options
        process = await processes.python(*command, env=app_environment | environment)
        await process.line("is serving")
        return process

    return start
