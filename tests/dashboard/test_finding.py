import pytest

from asyncreactor import Secret, interrupt, reactor, step
from tests.dashboard import shop
from tests.dashboard.helpers import link_of, links_of, part_of, saga_of


@reactor(labels={"email": "{email}"})
def order(email: str, payment: str) -> None:
    interrupt("paid", bool, correlation_id=payment)


async def found(client, **query):
    return [run["id"] for run in (await client.get("/api/runs", params=query)).json()["runs"]]


async def test_a_search_finds_an_id_a_correlation_id_or_a_label(client):
    await order.using(id="one").run("Ada@example.com", "pi_1")
    await order.using(id="two").run("bob@example.com", "pi_2")
    await order.using(id="three", labels={"after": "one"}).run("ada@example.com", "pi_3")
    for text, expected in [
        ("  two\t", {"two"}),
        (" pi_1 ", {"one"}),
        ("ADA@example.com ", {"one", "three"}),
        ("email=bob@example.com", {"two"}),
        ("one", {"one", "three"}),
        ("ada", set()),
        ("\x00=%_", set()),
    ]:
        assert set(await found(client, q=text)) == expected, text
    assert await found(client, q="pi_1", status="failed") == []

    first = (await client.get("/api/runs?q=one&limit=1")).json()
    rest = await found(client, q="one", limit=1, cursor=first["next"])
    assert sorted([first["runs"][0]["id"], *rest]) == ["one", "three"]
    assert "email=bob@example.com" in part_of(await client.get("/runs?q=pi_2"), "run-two")
    nothing = part_of(await client.get("/runs?q=+ada+"), "runs")
    assert "No run matches “ada”" in nothing
    assert "using(labels=" in nothing


async def test_a_row_says_why_its_run_needs_attention(client, runtime, ledger):
    a, b = ledger.step("a", undo=OSError("down")), ledger.step("b", run=ValueError())
    await saga_of(a, b).using(id="stuck").run()
    await shop.payroll.using(id="held").run(["007"])
    reasons = {
        "stuck": "The undo of a failed: OSError: down",
        "held": "Held after a failure at pay[0]: Fail: 007 has no account",
    }
    assert {r["id"]: r["why"] for r in (await client.get("/api/runs")).json()["runs"]} == reasons
    for address in ("/", "/runs"):
        page = await client.get(address)
        assert all(why in part_of(page, f"run-{id}") for id, why in reasons.items())


async def test_the_count_of_failed_elements_leads_to_them(client):
    await shop.payout.using(id="r").run([f"{number:03}" for number in range(320)])
    [address] = {link for link in links_of(await client.get("/runs/r")) if "state=" in link}
    assert address == "/runs/r?path=pay&state=failed"

    page = await client.get(address + "&limit=3")
    assert part_of(page, "element-107").startswith('pay[107] "107" Fail: 107 has no account')
    last = await client.get(link_of(page, "next"))
    assert part_of(last, "elements").count("pay[") == 1
    assert (link_of(last, "next"), "pay[307]" in last.text) == (None, True)
    assert "pay[7]" in part_of(await client.get(link_of(last, "prev")), "elements")

    reply = (await client.get(f"/api{address}&limit=2")).json()
    assert [(each["item"], each["error"]["code"]) for each in reply["elements"]] == [
        ("007", "no_account"),
        ("107", "no_account"),
    ]
    rest = (await client.get(f"/api{address}&offset={reply['next']}")).json()
    assert ([each["index"] for each in rest["elements"]], rest["next"]) == ([207, 307], None)


@pytest.mark.parametrize("prefix", ["", "/api"])
async def test_the_secrets_of_elements_and_messages_are_masked(client, runtime, prefix):
    @step
    async def rotate(password: Secret[str]) -> Secret[str]:
        if password == "hunter1":
            raise ValueError(f"{password} is weak")
        return password

    @reactor
    def saga(passwords: list[Secret[str]]) -> None:
        interrupt("pin", Secret[str], after=[rotate.map(passwords, atomic=False)])

    await saga.using(id="r").run(["hunter1", "hunter2"])
    await runtime.get("r").send("pin", "hunter3")
    for state, element in [("failed", "rotate[0]"), ("completed", "rotate[1]")]:
        page = await client.get(f"{prefix}/runs/r?path=rotate&state={state}")
        assert (element in page.text, "hunter" in page.text) == (True, False)
