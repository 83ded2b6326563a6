"""The dashboard on a real socket, and what a user does to it."""

from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from asyncreactor.dashboard import create_dashboard
from tests.dashboard.helpers import anyone
from tests.support.web import serving

on_the_shared_loop = pytest.mark.asyncio(loop_scope="session")
on_every_device = pytest.mark.parametrize("device", ["desktop", "phone", "firefox"])


class Site(AsyncExitStack):
    def __init__(self, runtime):
        super().__init__()
        #: The path of each POST that it has had.
        self.posts = []
        self.authorize = anyone
        dashboard = create_dashboard(runtime, lambda *asked: self.authorize(*asked))
        self._app = Starlette(routes=[Mount("/ops", dashboard)])

    async def __aenter__(self):
        self.url = await self.enter_async_context(serving(self)) + "/ops"
        return self

    async def __call__(self, scope, receive, send):
        if scope.get("method") == "POST":
            self.posts.append(scope["path"].removeprefix("/ops"))
        await self._app(scope, receive, send)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def refresh(page, times=1):
    """What the page does by itself every few seconds."""
    for _ in range(times):
        await page.evaluate("import('/ops/static/live.js').then((live) => live.refresh())")


async def confirm(page, answer):
    """Press the button of an open confirmation, as if its user had taken the time to read."""
    await expect(button(page, answer)).to_be_visible()
    await page.evaluate("document.getAnimations().forEach((each) => each.finish())")
    await button(page, answer).click()


async def tap(page, device, target):
    """Where the target is, whether or not it is ready for that."""
    box = await target.bounding_box()
    press = page.touchscreen.tap if device == "phone" else page.mouse.click
    await press(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


async def settled(page):
    """Wait until the page would send another form."""
    await expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
