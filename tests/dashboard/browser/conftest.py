"""The browsers are slow to start, so these tests share them, and with them one event loop."""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.dashboard.browser.driving import Site
from tests.support.missing import missing
from tests.support.servers import HOST

expect.set_options(timeout=20_000)

PROGRAMS = {
    "Chromium": ("chromium", "chromium-browser", "google-chrome"),
    "Firefox": ("firefox-esr", "firefox"),
}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}


async def launch(playwright, name):
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    program = program or missing(name, "it is not on PATH")
    if name == "Firefox":
        # This channel drives an ordinary Firefox, by WebDriver BiDi.
        preferences = {"network.proxy.type": 0, "network.dns.forceResolve": HOST}
        return await playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences
        )
    return await playwright.chromium.launch(
        executable_path=program,
        args=["--no-proxy-server", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"],
    )


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser_named():
    started = {}

    async def browser_named(name):
        if name not in started:
            started[name] = await launch(playwright, name)
        return started[name]

    async with async_playwright() as playwright:
        yield browser_named
        for browser in started.values():
            await browser.close()


@pytest.fixture
def device():
    """`desktop` and `phone` are Chromium. The third is `firefox`."""
    return "desktop"


@pytest.fixture
def scripts():
    return True


@pytest.fixture
def url(redis_url):
    return redis_url


@pytest_asyncio.fixture(loop_scope="session")
async def runtime(open_runtime):
    async with open_runtime(lease_ttl=300) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="session")
async def site(runtime):
    async with Site(runtime) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser_named, device, scripts, site):
    browser = await browser_named("Firefox" if device == "firefox" else "Chromium")
    options = PHONE if device == "phone" else {}
    context, errors = await browser.new_context(**options, java_script_enabled=scripts), []
    page = await context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    await context.close()
    assert errors == []
