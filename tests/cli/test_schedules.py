import pytest


@pytest.fixture
def shell(shell):
    nightly = (
        'Schedule("nightly", echo, cron="30 2 * * *", inputs=lambda when: {"value": when.day})'
    )
    (shell.directory / "app.py").write_text(
        "from asyncreactor import Runtime, Schedule\nfrom tests.cli.shop import echo\n"
        f"runtime = Runtime({shell.url!r}, namespace={shell.namespace!r}, schedules=[{nightly}])\n"
    )
    return shell


def test_a_schedule_is_listed_paused_resumed_and_deleted(shell):
    assert shell.app("schedules").rows[1].startswith("nightly echo 30 2 * * * UTC 20")
    assert shell.bare("schedules", "pause", "nightly").code == 5
    assert shell.app("schedules", "pause", "nightly").rows == ["nightly paused"]
    assert shell.bare("schedules", "list").rows[1] == "nightly echo 30 2 * * * UTC paused 0"
    shell.bare("schedules", "resume", "nightly")
    [found] = shell.bare("schedules", "--json").data
    assert (found["paused"], found["next"][10:]) == (False, "T02:30:00+00:00")
    assert "declared in code" in shell.bare("schedules", "trigger", "nightly").err
    shell.bare("schedules", "delete", "nightly")
    assert shell.bare("schedules").err == "There are no schedules.\n"


def test_trigger_and_backfill_print_the_runs_that_they_start(shell):
    [extra] = shell.app("schedules", "trigger", "nightly").rows
    filled = shell.app("schedules", "backfill", "nightly", "2024-02-28", "2024-03-01")
    assert filled.rows == ["nightly@2024-02-28T02:30:00Z", "nightly@2024-02-29T02:30:00Z"]
    listed = shell.bare("list", "--label", "schedule=nightly", "--json").data
    assert {run["id"] for run in listed} == {extra, *filled.rows}
    assert shell.bare("show", filled.rows[1], "--json").data["inputs"] == {"value": 29}
    assert "START takes an age" in shell.app("schedules", "backfill", "nightly", "may", "0s").err


def test_doctor_finds_a_schedule_that_no_worker_fires(shell, monkeypatch):
    shell.app("schedules", "resume", "nightly")
    assert "ok schedules 1 on time, 0 paused" in shell.bare("doctor").rows
    monkeypatch.setattr("asyncreactor.inspection.findings.OVERDUE", -86_400)
    done = shell.bare("doctor")
    assert (done.code, "problem schedules no worker fires nightly" in " ".join(done.rows)) == (
        3,
        True,
    )
