from tests.support.processes import ROOT


async def test_taskiq_starts_a_run_and_wakes_it_after_its_timer(processes, sqlite_url):
    example = await processes.python(
        ROOT / "docs" / "examples" / "taskiq_queue.py", env={"ASYNCREACTOR_URL": sqlite_url}
    )
    assert await example.wait(timeout=60) == 0
    assert example.output.splitlines() == [
        "charged order 17",
        "shipped against payment-17",
        "done: parcel-1",
    ]
