"""The command and the dashboard show values when they have the keys."""

import pytest

from asyncreactor import Runtime
from asyncreactor.dashboard import create_dashboard
from asyncreactor.encryption.keys import checked_keys, new_key
from tests.cli.conftest import _directory, local  # noqa: F401
from tests.compatibility.mixed_worker import plain
from tests.dashboard.helpers import client_of, text_of
from tests.encryption.helpers import NEW, id_of
from tests.encryption.test_keys import greeting
from tests.support.processes import ROOT


def test_the_command(local, monkeypatch):  # noqa: F811
    assert "no keys" in local("keys").err
    new, old = (local("keys", "new").out.strip() for _ in range(2))
    ids = list(map(id_of, checked_keys([new, old])))
    monkeypatch.setenv("ASYNCREACTOR_KEYS", old)
    assert local.checkout("order-1").code == 0

    monkeypatch.setenv("ASYNCREACTOR_KEYS", f"{new},{old}")
    assert local("keys").rows == [f"{ids[0]} writes and reads", f"{ids[1]} reads"]
    assert local.app("keys", "--json").data[1] == {"id": ids[1], "writes": False}
    assert "cups" in local.bare("show", "order-1", "--full").out

    monkeypatch.setenv("ASYNCREACTOR_KEYS", new)
    shown = local.bare("show", "order-1", "--full")
    assert f"encrypted with the key {ids[1]}" in shown.out
    assert "cups" not in shown.out
    assert "order-1" in local.bare("list").out

    monkeypatch.setenv("ASYNCREACTOR_KEYS", new[:-5])
    refused = local.bare("list")
    assert (refused.code, "key 1 of ASYNCREACTOR_KEYS" in refused.err) == (1, True)
    assert new[:8] not in refused.err


async def test_worker_processes_get_keys_from_the_environment(processes, tmp_path, sqlite_url):
    key = new_key()
    (tmp_path / "keyed_app.py").write_text(
        "from asyncreactor import Runtime\nfrom tests.compatibility.mixed_worker import plain\n"
        f"runtime = Runtime({sqlite_url!r}, reactors=[plain])\n"
    )
    env = {"ASYNCREACTOR_KEYS": key, "PYTHONPATH": f"{tmp_path}:{ROOT}"}
    async with Runtime(sqlite_url, keys=[key]):
        run = await plain.start("")
        worker = await processes.python(
            "-m", "asyncreactor", "worker", "keyed_app:runtime", env=env
        )
        assert (await run.result(timeout=60)).unwrap() == "n"
    assert key not in worker.output


@pytest.mark.parametrize("keys", [[NEW], []], ids=["keys", "none"])
async def test_the_dashboard(sqlite_url, keys):
    async with Runtime(sqlite_url, keys=[NEW]):
        await greeting.using(id="order-1").run("lovelace")
    async with Runtime(sqlite_url, keys=keys) as runtime:
        async with client_of(create_dashboard(runtime)) as client:
            listed, page = await client.get("/runs"), await client.get("/runs/order-1")
    assert "order-1" in text_of(listed)
    assert page.status_code == 200
    assert ("lovelace" in page.text, id_of(NEW) in page.text) == (bool(keys), not keys)
