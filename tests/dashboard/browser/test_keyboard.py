"""Every action, with no pointer."""

import pytest
from playwright.async_api import expect

from tests.dashboard import shop
from tests.dashboard.browser.driving import button, on_the_shared_loop

pytestmark = [
    on_the_shared_loop,
    pytest.mark.parametrize("device", ["desktop", pytest.param("firefox", marks=pytest.mark.long)]),
]

#: The key that moves the focus towards an element, if it is not there yet.
TOWARDS = """(element) => {
  const position = document.activeElement.compareDocumentPosition(element);
  return position && (position & Node.DOCUMENT_POSITION_PRECEDING ? "Shift+Tab" : "Tab");
}"""


class Keys:
    def __init__(self, site, page):
        self._site = site
        self._page = page
        self.type = page.keyboard.type
        self.press = page.keyboard.press

    async def visit(self, path):
        await self._page.goto(self._site.url + path)

    async def reach(self, target):
        element = await target.first.element_handle()
        for _ in range(60):
            if not (key := await element.evaluate(TOWARDS)):
                return
            await self.press(key)
        raise AssertionError(f"Tab does not lead to {target}")

    async def push(self, name):
        await self.reach(button(self._page, name))
        await self.press("Enter")

    async def answer(self, then):
        await self.reach(self._page.locator(".go:visible"))
        await self.press("Enter")
        await self.told(then)

    async def told(self, text):
        await expect(self._page.locator("#message")).to_contain_text(text)


@pytest.fixture
def keys(site, page):
    return Keys(site, page)


async def test_the_actions_on_a_run(keys, page, ledger):
    await shop.checkout_of(ledger).using(id="order-1042").run("ada@example.com", ["tea"])
    await shop.payroll.using(id="payroll").run(["007"])
    await shop.gifts_of(ledger, OSError()).using(id="gifts").run(["ann", "bob"])
    await keys.visit("/runs/order-1042")
    await keys.push("Undo")
    await keys.press("Enter")  # The focus is on Back.
    await expect(page.locator("dialog")).to_be_hidden()
    await expect(button(page, "Undo")).to_be_focused()

    for run_id, action, then in [
        ("order-1042", "Undo", "The run was undone"),
        ("order-1042", "Retry", "stored afresh"),
        ("order-1042", "Cancel run", "now cancelled"),
        ("order-1042", "Delete", "The run was deleted"),
        ("payroll", "Recover", "It was tried, but the run needs attention"),
        ("gifts", "Repeat the failed hooks", "It was tried, but the run needs attention"),
        ("gifts", "Dismiss", "no longer needs attention"),
        ("gifts", "Run again", "This is the new run"),
    ]:
        await keys.visit(f"/runs/{run_id}")
        await keys.push(action)
        await keys.answer(then)


async def test_payloads_and_messages(keys, page, runtime):
    await shop.refund.using(id="refund").run()
    await keys.visit("/runs/refund")
    await keys.reach(page.get_by_label("approved"))
    for typed in ("Y", "9.99"):
        await keys.type(typed)
        await keys.press("Tab")
    await keys.type("3\n")
    await keys.told("The payload was accepted")
    assert (await runtime.get("refund").result()).value.days == 3

    await shop.cart.using(id="cart").start()
    await keys.visit("/runs/cart")
    await keys.reach(page.locator("#send-item > summary"))
    await keys.press("Enter")
    await keys.press("Tab")
    await keys.type("tea\n")
    await keys.told("The message was sent")
    await expect(page.locator("#messages tbody")).to_contain_text('"tea"')


async def test_schedules_and_a_bulk_action(keys, page, runtime):
    await runtime.schedules.put(shop.SCHEDULES[1])
    await keys.visit("/schedules")
    await keys.push("Backfill")
    for label, time in [("From", "2020-01-01T00:00"), ("Until", "2020-01-01 02:00")]:
        await keys.reach(page.locator("dialog").get_by_label(label))
        await keys.type(time)
    await keys.answer("has 2 runs")
    for action, then in [
        ("Pause", "is paused"),
        ("Resume", "goes on"),
        ("Trigger", "started hourly@"),
        ("Delete", "was deleted"),
    ]:
        await keys.visit("/schedules")
        await keys.push(action)
        await keys.answer(then)

    await keys.visit("/runs")
    await keys.reach(page.get_by_label("Action on all runs that match"))
    await keys.type("Cancel")
    await keys.push("Review")
    await keys.answer("Cancel: 3 done")
    assert [run.status async for run in runtime.list()] == ["cancelled"] * 3
