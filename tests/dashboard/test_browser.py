"""The dashboard in headless Chromium."""

import asyncio
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from asyncreactor.dashboard import create_dashboard
from tests.dashboard.helpers import MARKUP, abort_in_compensate, anyone, saga_of
from tests.support.ledger import Hold
from tests.support.servers import HOST
from tests.support.web import serving

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=30_000)


@pytest.fixture
def url(redis_url):
    return redis_url


@pytest.fixture
async def site(runtime):
    app = Starlette(routes=[Mount("/ops", create_dashboard(runtime, anyone))])
    async with serving(app) as address:
        yield address + "/ops"


@pytest.fixture
async def page(site):
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=executable,
            args=["--no-proxy-server", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"],
        )
        yield await browser.new_page()
        await browser.close()


async def test_an_operator_finds_an_aborted_run_and_undoes_it(site, page, runtime, ledger):
    run_id = f"order/{MARKUP}"
    await abort_in_compensate(runtime, ledger, run_id, MARKUP, MARKUP)
    ledger.drain()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    await page.goto(site)
    await page.get_by_role("navigation").get_by_text("Runs").click()
    await page.get_by_label("aborted").check()
    await page.get_by_role("button", name="Filter").click()
    await page.wait_for_url("**status=aborted")
    await page.get_by_role("link", name=run_id).click()

    notice = page.locator("#left-behind")
    await expect(notice).to_contain_text("The compensate of charge did not finish")
    await expect(notice).to_contain_text("Not taken back: reserve")
    await page.locator(".graph").get_by_role("link", name="charge").click()
    await expect(page.locator("#node-charge .error")).to_be_visible()
    await expect(page.locator("#node-charge .error")).to_have_text(f"ValueError: {MARKUP}")
    assert await page.locator("main img, main script").count() == 0

    await page.get_by_role("button", name="Undo", exact=True).click()
    await page.get_by_role("button", name="Yes, undo").click()

    await expect(page.locator("#status")).to_have_text("cancelled")
    await expect(notice).to_have_count(0)
    assert (ledger.events, ledger.in_place) == (["compensate charge", "undo reserve"], [])
    assert await page.title() == f"{run_id} · asyncreactor"
    assert complaints == []


async def test_a_page_follows_its_run_and_another_origin_cannot_act(site, page, runtime, ledger):
    hold = Hold()
    caller = asyncio.create_task(saga_of(*ledger.steps("a b", b=hold)).using(id="r").run())
    await hold.reached()
    await page.goto(f"{site}/runs/r")
    await page.locator("#node-a summary").click()
    await expect(page.locator("#status")).to_have_text("running")

    hold.release()
    await caller
    await expect(page.locator("#status")).to_have_text("completed")
    await expect(page.locator("#node-a dl")).to_be_visible()

    form = HTMLResponse(f'<form method="post" action="{site}/runs/r/undo"><button>Go</button>')
    async with serving(Starlette(routes=[Mount("", form)])) as elsewhere:
        await page.goto(elsewhere)
        await page.get_by_role("button").click()
        await expect(page.get_by_role("alert")).to_contain_text("the dashboard's own pages")
    assert await runtime.get("r").status() == "completed"
