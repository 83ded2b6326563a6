"""How pages keep up with their runs, and fit their screens."""

import asyncio

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from asyncreactor import Worker
from tests.dashboard import shop
from tests.dashboard.browser.driving import button, confirm, on_the_shared_loop, refresh
from tests.dashboard.helpers import MARKUP, abort_in_compensate, saga_of
from tests.support.ledger import Hold
from tests.support.web import serving

pytestmark = on_the_shared_loop

#: The text of whatever reaches beyond the screen, or beyond a card that would cut it off.
CUT_OFF = """[...document.querySelectorAll("header *, main *")].filter((each) => {
  if (each.closest(".canvas, summary .muted") || !each.checkVisibility()) return false;
  const card = each.parentElement.closest(".card")?.getBoundingClientRect();
  return each.getBoundingClientRect().right > Math.min(screen.width, card?.right ?? 1e9) + 1;
}).map((each) => each.textContent)"""


async def test_an_operator_finds_an_aborted_run_and_undoes_it(site, page, runtime, ledger):
    run_id = f"order/{MARKUP}"
    await abort_in_compensate(runtime, ledger, run_id, MARKUP, MARKUP)
    ledger.drain()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))

    await page.goto(site.url)
    await page.get_by_role("link", name="Runs", exact=True).click()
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
    await confirm(page, "Yes, undo")

    await expect(page.locator("#status")).to_have_text("cancelled")
    await expect(notice).to_have_count(0)
    assert (ledger.events, ledger.in_place) == (["compensate charge", "undo reserve"], [])
    assert await page.title() == f"{run_id} · asyncreactor"
    assert complaints == []


async def test_a_page_follows_its_run_and_another_origin_cannot_act(site, page, runtime, ledger):
    hold = Hold()
    caller = asyncio.create_task(saga_of(*ledger.steps("a b", b=hold)).using(id="r").run())
    await hold.reached()
    await page.goto(f"{site.url}/runs/r")
    await page.locator("#node-a summary").click()
    await expect(page.locator("#status")).to_have_text("running")
    await page.get_by_role("searchbox").fill("half a th")
    await page.locator("h1 .id").select_text()

    hold.release()
    await caller
    await expect(page.locator("#status")).to_have_text("completed")
    await expect(page.locator("#node-a dl")).to_be_visible()
    await expect(page.get_by_role("searchbox")).to_have_value("half a th")
    assert await page.evaluate("String(getSelection())") == "r"

    form = HTMLResponse(f'<form method="post" action="{site.url}/runs/r/undo"><button>Go</button>')
    async with serving(Starlette(routes=[Mount("", form)])) as elsewhere:
        await page.goto(elsewhere)
        await page.get_by_role("button").click()
        await expect(page.locator("main")).to_contain_text("the dashboard's own pages")
    assert await runtime.get("r").status() == "completed"


@pytest.mark.parametrize("device", ["desktop", pytest.param("firefox", marks=pytest.mark.long)])
async def test_after_back_the_filters_are_those_of_the_rows(site, page):
    await shop.refund.using(id="r").run()
    await page.goto(f"{site.url}/runs")
    await page.get_by_label("failed").check()
    await button(page, "Filter").click()
    await expect(page.locator("#runs")).to_have_text("No run matches.")

    await page.evaluate("history.back()")

    await expect(page.locator("#run-r")).to_be_visible()
    await expect(page.get_by_label("failed")).not_to_be_checked()


async def test_a_page_says_that_its_user_is_no_longer_let_in(site, page):
    await page.goto(site.url)
    site.authorize = lambda request, action: False
    await expect(page.locator("#outage")).to_contain_text("Reload the page to log in")


@pytest.mark.parametrize("device", ["phone"])
async def test_a_phone_shows_all_of_each_page_and_keeps_its_place(site, page, runtime):
    await shop.fill(runtime)
    async with Worker(runtime, queues=["a-queue-with-a-name-that-is-wider-than-any-telephone"]):
        for path in shop.PAGES:
            await page.goto(site.url + path)
            assert await page.evaluate(CUT_OFF) == [], path

    await page.goto(f"{site.url}/runs/order-1043")
    await page.locator("#canvas").evaluate("(canvas) => canvas.scrollIntoView()")
    await expect(page.locator("#box-book_courier")).to_be_in_viewport(ratio=0.99)
    place = "[scrollY, document.getElementById('canvas').scrollLeft]"
    before = await page.evaluate(place)
    await refresh(page)
    assert (await page.evaluate(place), all(before)) == (before, True)
