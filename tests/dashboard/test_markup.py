from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from asyncreactor import Fail, Lock, Schedule, current_step, interrupt, reactor, step
from tests.dashboard import shop
from tests.dashboard.helpers import MARKUP, links_of, text_of


@dataclass
class Answer:
    choice: Literal[MARKUP, "plain"]
    note: str = MARKUP


@step
async def fail(text: str) -> None:
    await current_step().checkpoint(text)
    raise Fail(text, code=text, details={text: text})


@reactor(gates=[Lock("{text}")], on_failure="hold")
def held(text: str, texts: list[str]) -> None:
    interrupt("later", str, after=[fail.map(texts)])


@reactor
def asking() -> None:
    interrupt("answer", Answer)


async def test_what_users_wrote_is_text_on_every_page(client, runtime):
    markup = quote(MARKUP, safe="")
    await held.using(id=MARKUP, labels={"<script>": MARKUP}).run(MARKUP, [MARKUP])
    await runtime.get(MARKUP).send("later", MARKUP)
    await asking.using(id="asking").run()
    await runtime.schedules.put(Schedule(MARKUP.replace(" ", "/"), shop.sweep, every=60))
    refusal = {"once": "1", "path": MARKUP, "payload": "1"}
    pages = [await client.post("/runs/asking/resume", data=refusal, follow_redirects=True)]
    for address in [
        *("/", "/schedules", "/bulk?action=undo", "/runs/asking", f"/runs/{markup}"),
        *(f"/runs/{markup}?path={part}" for part in ("fail&state=failed", "fail[0]")),
        *(f"/runs?{name}={markup}" for name in ("q", "waiting")),
        f"/runs?label=a%3D{markup}",
        f"/runs?q={markup}x&back={markup}",
        f"/bulk?action={markup}",
    ]:
        pages.append(await client.get(address))
    for page in pages:
        assert "<script>" in text_of(page), page.url
        assert not any(raw in page.text for raw in ("<img src=x", "<img/", "<script>")), page.url
        assert all(link.startswith(("/", "#")) for link in links_of(page))


async def test_a_gates_key_is_text(client, runtime):
    @reactor(gates=[Lock("{text}")])
    def holding(text: str) -> None:
        shop.export(1)

    await runtime.advance((await holding.start(MARKUP)).id)
    page = await client.get("/gates")
    assert (MARKUP in text_of(page), "<script>" in page.text) == (True, False)


async def test_a_null_character_is_no_server_error(client):
    names = ("q", "reactor", "waiting", "label", "cursor")
    addresses = [f"/runs?{name}=a%3D%00" for name in names]
    for address in [*addresses, "/runs/%00", "/gates?id=%00", "/schedules?from=%00"]:
        assert (await client.get(address)).status_code in (200, 404, 422), address
