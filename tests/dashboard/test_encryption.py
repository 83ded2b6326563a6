import pytest

from asyncreactor.dashboard import create_dashboard
from tests.dashboard import shop
from tests.dashboard.helpers import actions_of, anyone, client_of, part_of, revision_of

KEY, OTHER = b"k" * 32, b"o" * 32


@pytest.mark.parametrize("keys", [None, [OTHER]], ids=["no keys", "another key"])
async def test_pages_open_with_the_key_and_say_what_they_lack_without_it(open_runtime, keys):
    async with open_runtime(keys=[KEY]) as runtime:
        await shop.fill(runtime)
        client = client_of(create_dashboard(runtime, anyone))
        pages = [await client.get(address) for address in shop.PAGES]
        assert {page.status_code for page in pages} == {200}
        values = ("person-107", "bank is down", "Europe/Lisbon", "&#34;rows")
        assert all(any(value in page.text for page in pages) for value in values)
        body = {"revision": await revision_of(client, "order-1042")}

        async with open_runtime(keys=keys) as lacking:
            blind = client_of(create_dashboard(lacking, anyone))
            for address in shop.PAGES:
                page = await blind.get(address)
                assert page.status_code == (409 if "state=" in address else 200), address
                assert not any(value in page.text for value in values), address
                assert actions_of(page) == {}, address
            for address, id, expected in [
                ("/runs/refund", "problem", "encrypted"),
                ("/runs?q=ada@example.com", "run-order-1043", "encrypted"),
                ("/schedules", "schedule-nightly", "encrypted"),
                ("/", "findings", "cannot read hourly, nightly"),
            ]:
                assert expected in part_of(await blind.get(address), id)
            refused = await blind.post("/api/runs/order-1042/undo", json=body)
            assert (refused.status_code, refused.json()["error"]) == (409, "IncompatibleRun")

        undone = await client.post("/api/runs/order-1042/undo", json=body)
        assert undone.json()["status"] == "cancelled"
