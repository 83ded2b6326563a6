"""An action does what its user meant."""

import pytest
from playwright.async_api import expect

from asyncreactor import interrupt, reactor
from tests.dashboard import shop
from tests.dashboard.browser.driving import (
    button,
    confirm,
    on_every_device,
    on_the_shared_loop,
    refresh,
    settled,
    tap,
)
from tests.dashboard.helpers import abort_at, saga_of
from tests.support.ledger import Hold, times

pytestmark = on_the_shared_loop

#: However slow the machine is, what follows a click then comes at once.
FREEZE = "addEventListener('click', () => document.getAnimations().forEach((a) => a.pause()))"


async def aborted_order(runtime, ledger):
    hold = Hold()
    saga = saga_of(*ledger.steps("charge ship", ship=times(1, hold)))
    return await abort_at(hold, runtime, saga, "r")


@on_every_device
async def test_an_undo_is_refused_once_the_order_has_shipped(site, page, runtime, ledger):
    run = await aborted_order(runtime, ledger)
    await page.goto(f"{site.url}/runs/r")
    await button(page, "Undo").click()
    await expect(page.locator("dialog .effects")).to_have_text("Compensates ship Undoes charge")

    await run.recover()
    await refresh(page)
    await expect(page.locator("dialog .changed")).to_be_visible()
    await confirm(page, "Yes, undo")

    await expect(page.locator("#message")).to_contain_text("has changed since you looked at it")
    assert (await run.status(), ledger.in_place) == ("completed", ["charge", "ship"])


@on_every_device
async def test_a_double_tap_confirms_nothing(site, page, device, runtime, ledger):
    run = await aborted_order(runtime, ledger)
    await page.goto(f"{site.url}/runs/r")
    await page.evaluate(FREEZE)

    await tap(page, device, button(page, "Cancel run"))
    await tap(page, device, button(page, "Yes, cancel"))
    await refresh(page)

    assert (site.posts, await run.status()) == ([], "aborted")
    await expect(page.locator("dialog .effects")).to_contain_text("Leaves in place charge")
    await confirm(page, "Yes, cancel")
    await expect(page.locator("#status")).to_have_text("cancelled")


@on_every_device
async def test_one_failed_undo_is_repeated_and_the_order_stays(site, page, ledger):
    await shop.gifts_of(ledger, times(1, OSError())).using(id="r").run(["ann", "bob", "cy"])
    ledger.drain()
    await page.goto(f"{site.url}/runs/r")

    await page.locator("#actions > .primary").click()
    await expect(page.locator("dialog h3")).to_have_text("Repeat the failed hooks?")
    effects = page.locator("dialog .effects dd")
    await expect(effects).to_have_text(["gift[1].wrap", "charge, the rest of gift"])
    await confirm(page, "Yes, repeat them")

    await expect(page.locator("#left-behind")).to_have_count(0)
    await expect(page.locator("#status")).to_have_text("completed")
    assert ledger.events == ["undo wrap[1]"]


@reactor
def two_approvals() -> None:
    interrupt("finance", bool)
    interrupt("legal", bool)


@on_every_device
async def test_a_choice_between_two_interrupts_outlasts_refreshes(site, page, runtime):
    await two_approvals.using(id="r").run()
    await page.goto(f"{site.url}/runs/r")
    second = page.locator("#question-legal")
    await second.get_by_role("combobox").select_option("Yes")
    await page.locator("h1").click()

    await refresh(page, times=4)
    await button(second, "Resume").click()

    await expect(second).to_have_count(0)
    run = runtime.get("r")
    assert ((await run.result()).waiting, await run.value("legal")) == (("finance",), True)


@on_every_device
async def test_a_reload_does_not_send_a_wrong_payload_again(site, page, runtime):
    await shop.refund.using(id="r").run()
    await page.goto(f"{site.url}/runs/r")
    question = page.locator("#question-review")
    await question.get_by_text("Write it as JSON").click()
    await question.get_by_label("Payload as JSON").fill('{"approved": "perhaps"}')
    await button(question, "Resume with JSON").click()
    await expect(page.locator("#message li")).to_have_count(3)

    await page.reload()
    await page.reload()

    await expect(question).to_contain_text("2 attempts left")
    assert (site.posts, page.url) == (["/runs/r/resume"], f"{site.url}/runs/r")
    assert await runtime.get("r").status() == "paused"


async def test_what_was_typed_for_one_turn_does_not_pass_to_the_next(site, page, runtime):
    @reactor
    def bid(last: int) -> int:
        return interrupt("amount", int)

    await reactor(name="auction")(lambda: bid.loop(0, max_turns=3)).using(id="r").run()
    await page.goto(f"{site.url}/runs/r")
    question = page.locator(".notice.paused")
    await question.locator("[name=payload]").first.fill("100")

    await runtime.get("r").resume("bid[0].amount", 5)
    await refresh(page)

    await expect(question.locator("h3")).to_contain_text("bid[1].amount")
    await expect(question.locator("[name=payload]").first).to_have_value("")


async def test_a_double_tap_does_not_answer_the_form_that_moves_up(site, page, runtime):
    @reactor
    def two_nods() -> None:
        interrupt("finance", None)
        interrupt("legal", None)

    await two_nods.using(id="r").run()
    await page.clock.install()
    await page.goto(f"{site.url}/runs/r")
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 60"))
    await button(page, "Resume").first.click()
    await expect(page.locator("#message")).to_contain_text("The payload was accepted")

    await button(page, "Resume").click()
    await refresh(page)

    assert (len(site.posts), (await runtime.get("r").result()).waiting) == (1, ("legal",))


async def test_a_form_shows_every_error_and_keeps_what_was_typed(site, page, runtime):
    await shop.refund.using(id="r").run()
    await page.goto(f"{site.url}/runs/r")
    question = page.locator("#question-review")
    await question.get_by_label("amount").fill("lots")
    await question.get_by_label("days").fill("0")
    await button(question, "Resume").click()
    await expect(question.locator(".problem:not(:empty)")).to_have_count(3)

    await refresh(page)
    await expect(question.locator(".problem:not(:empty)")).to_have_count(3)
    await expect(page.locator("#message")).to_be_visible()
    await expect(question.get_by_label("amount")).to_have_value("lots")
    await question.get_by_label("approved").select_option("No")
    await question.get_by_label("amount").fill("12.50")
    await question.get_by_label("days").fill("2")
    await settled(page)
    await button(question, "Resume").click()

    await expect(page.locator("#status")).to_have_text("completed")
    assert (await runtime.get("r").result()).value == shop.Decision(False, 12.5, 2)


@pytest.mark.long
@pytest.mark.parametrize("scripts", [False])
async def test_without_scripts_a_reload_sends_nothing_either(site, page, runtime):
    await shop.refund.using(id="r").run()
    await page.goto(f"{site.url}/runs/r")
    await button(page, "Resume").click()
    await expect(page.locator("#message")).to_contain_text("payload.amount: this is required")
    await page.reload()
    assert site.posts == ["/runs/r/resume"]

    await button(page, "Cancel run").click()
    await button(page, "Back").focus()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator("#status")).to_have_text("cancelled")
