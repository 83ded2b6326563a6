"""`asyncreactor worker`. What it does is the same on both stores, so these tests use SQLite."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from asyncreactor import Runtime, Success
from asyncreactor.cli import main
from asyncreactor.cli._app import load_runtime
from tests.support.waiting import eventually
from tests.workers.app import build
from tests.workers.helpers import outcome_of, start, summary_of

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "worker_daemon.py"


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


@pytest.fixture
def sagas(effects):
    return build(effects)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory, with imports from it forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "app.py").write_text(
        "from types import SimpleNamespace\n"
        "from asyncreactor import Runtime\n"
        "sagas = Runtime('memory://')\n"
        "services = SimpleNamespace(runtime=sagas)\n"
    )
    (tmp_path / "shop" / "empty.py").write_text("")
    (tmp_path / "shop" / "broken.py").write_text("\nraise ValueError('no [red]settings\\x1b')\n")
    (tmp_path / "shop" / "needy.py").write_text("import shop_database\n")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_a_target_is_found_in_the_working_directory(project):
    assert isinstance(load_runtime("shop.app:sagas"), Runtime)
    assert load_runtime("shop.app:services.runtime") is load_runtime("shop.app:sagas")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("shop.app", "not of the form module:runtime"),
        ("shop/app.py:sagas", "write shop.app:runtime"),
        ("shop.app.py:sagas", "Leave out the .py"),
        ("shoop.app:sagas", "there is no module shoop.app"),
        ("shop.app:runtime", "has no `runtime`. Did you mean shop.app:sagas?"),
        ("shop.app:services", "is a SimpleNamespace, not a Runtime"),
        ("shop.empty:runtime", "Add `runtime = Runtime("),
        ("shop.broken:runtime", 'broken.py", line 2'),
        ("shop.broken:runtime", "ValueError: no [red]settings\\x1b"),
        ("shop.needy:runtime", "No module named 'shop_database'"),
        ("shop.app:sagas --concurrency 0", "concurrency"),
        ("shop.app:sagas --processes 0", "processes"),
        ("shop.app:sagas --grace=-1", "grace"),
        ("shop.app:sagas --grace=nan", "grace"),
    ],
)
def test_a_mistake_is_explained(project, monkeypatch, capsys, arguments, complaint):
    monkeypatch.setattr(sys, "argv", ["asyncreactor", "worker", *arguments.split()])
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code not in (0, None)
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 2])
async def test_a_store_that_cannot_be_opened_ends_it(processes, app_environment, tmp_path, count):
    (tmp_path / "notes.txt").write_text("This is not a database.\n" * 100)
    worker = await processes.python(
        *("-m", "asyncreactor", "worker", "tests.workers.app:runtime", f"--processes={count}"),
        env=app_environment | {"ASYNCREACTOR_URL": f"sqlite:///{tmp_path / 'notes.txt'}"},
    )
    assert await worker.wait() == 1
    assert "notes.txt" in worker.output
    assert "Traceback" not in worker.output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
async def test_a_signal_lets_the_step_finish(client, sagas, effects, start_command, number):
    await start(client, sagas["saga"])
    worker = await start_command(STUCK="run b", HANDLE_SIGNALS="1", LEASE_TTL="600")
    await effects.saw("run b")
    worker.signal(number)
    await worker.line("is stopping")
    worker.signal(signal.SIGTERM)  # Process managers often send it more than once.
    effects.record("unblock")

    assert await worker.wait() == 0
    assert "resources closed" in worker.output
    assert "Traceback" not in worker.output
    assert effects.events_of(worker.pid) == ["run a", "run b"]
    assert isinstance(await client.advance("run-1"), Success)
    assert effects.events[3:] == ["run c"]


async def test_the_options_reach_the_worker(client, sagas, effects, start_command):
    options = "--queue=mail", "--queue=default", "--concurrency=1", "--grace=0"
    worker = await start_command(*options, STUCK="run b", LEASE_TTL="600")
    assert isinstance(await outcome_of(await start(client, sagas["mail"], id="mail")), Success)
    await start(client, sagas["saga"])
    second = await start(client, sagas["saga"], id="second")
    await effects.saw("run b")
    worker.signal(signal.SIGTERM)

    assert await worker.wait(timeout=20) == 0
    summaries = [await summary_of(client, id) for id in ["run-1", second.id]]
    assert sorted((s.status, s.live) for s in summaries) == [("pending", False), ("running", False)]


async def serving(supervisor, count):
    def pids():
        found = re.findall(r"worker (\d+) is serving", supervisor.output)
        return len(found) >= count and list(map(int, found))

    return await eventually(pids)


async def test_processes_share_runs_and_a_dead_one_is_replaced(
    client, sagas, effects, start_command
):
    supervisor = await start_command("--processes=2", "--concurrency=1", STUCK="run b")
    first, second = await serving(supervisor, 2)
    runs = [await start(client, sagas["saga"], id=id) for id in "xy"]
    await effects.saw("run b", times=2)
    os.kill(first, signal.SIGKILL)
    await effects.saw("run b", times=3)
    replacement = (await serving(supervisor, 3))[2]

    os.killpg(supervisor.pid, signal.SIGINT)  # Ctrl-C reaches every process of the group.
    await eventually(lambda: supervisor.output.count("is stopping") == 2)
    effects.record("unblock")
    assert await supervisor.wait() == 0
    assert "Traceback" not in supervisor.output
    assert effects.events_of(second) == ["run a", "run b"]
    assert effects.events_of(replacement) == ["run b"]
    assert [(await client.advance(run.id)).status for run in runs] == ["completed"] * 2
    assert effects.events.count("run b") == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
async def test_processes_stop_with_their_supervisor(start_command, number):
    supervisor = await start_command("--processes=2")
    await serving(supervisor, 2)
    supervisor.signal(number)
    assert await supervisor.wait() == (0 if number == signal.SIGTERM else -number)
    await eventually(lambda: supervisor.output.count("has stopped") == 2)


@pytest.mark.parametrize("count", [1, 2])
async def test_a_second_ctrl_c_does_not_wait(client, sagas, effects, start_command, count):
    run = await start(client, sagas["saga"])
    worker = await start_command(f"--processes={count}", "--grace=600", STUCK="run b")
    await effects.saw("run b")
    worker.signal(signal.SIGINT)
    await worker.line("is stopping")
    worker.signal(signal.SIGINT)
    assert await worker.wait() != 0
    assert await run.status() == "running"


async def test_the_example_daemon_serves_an_order(processes, url):
    environment = {"ASYNCREACTOR_URL": url}
    daemon = await processes.python(EXAMPLE, env=environment)
    order = await processes.python(EXAMPLE, "order", "17", env=environment)
    assert await order.wait() == 0
    assert "parcel-17" in order.output
    await daemon.line("receipt for order 17")
    daemon.signal(signal.SIGTERM)
    assert await daemon.wait() == 0
