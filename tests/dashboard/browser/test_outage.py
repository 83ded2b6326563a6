import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.dashboard import shop
from tests.dashboard.browser.driving import on_every_device, on_the_shared_loop
from tests.support.servers import RedisServer

pytestmark = on_the_shared_loop


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, appendonly="yes") as server:
        yield server


@pytest.fixture
def url(server):
    return server.url


@on_every_device
async def test_pages_say_that_redis_has_stopped_and_recover_unaided(site, page, server):
    """The runtime itself would keep trying for minutes, so the news does not come from that."""
    await shop.refund.run()
    await page.goto(site.url)
    await page.locator("#workers").scroll_into_view_if_needed()
    reloaded = await page.context.new_page()

    await asyncio.to_thread(server.stop)
    await reloaded.goto(f"{site.url}/runs")

    await expect(reloaded.locator("h1")).to_have_text("No answer from the store")
    banner = page.locator("#outage")
    await expect(banner).to_contain_text(re.compile(r"The store does not answer.* is \d+ s old"))
    await expect(banner).to_be_in_viewport()

    await asyncio.to_thread(server.start)
    await shop.refund.using(id="afterwards").run()

    await expect(reloaded.get_by_role("link", name="afterwards")).to_be_visible()
    await expect(banner).to_be_hidden()
    await expect(page.locator(".tile.paused b")).to_have_text("2")
