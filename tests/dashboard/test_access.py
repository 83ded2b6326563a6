import pytest
import starlette
from starlette.exceptions import HTTPException

from asyncreactor.dashboard import create_dashboard
from asyncreactor.dashboard.actions import IN_BULK, ON_RUNS
from tests.dashboard.helpers import actions_of, anyone, client_of, part_of, saga_of

VIEWS = ["/", "/runs", "/runs/r", "/api/overview", "/api/runs", "/api/runs/r"]
VIEWS += ["/schedules", "/gates", "/api/schedules", "/api/gates", "/api/ping"]
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def url():
    return "memory://"


@pytest.fixture
async def run(runtime, ledger):
    await saga_of(*ledger.steps("a b")).using(id="r").run()
    return runtime.get("r")


async def test_without_authorize_it_is_read_only(runtime, run):
    client = client_of(create_dashboard(runtime))
    assert {(await client.get(path)).status_code for path in VIEWS} == {200}
    assert actions_of(await client.get("/runs/r")) == {}
    assert part_of(await client.get("/"), "role") == "Read-only"
    targets = [f"runs/r/{action}" for action in ON_RUNS] + [f"bulk/{action}" for action in IN_BULK]
    verbs = ("pause", "resume", "trigger", "backfill", "delete")
    for target in [*targets, *(f"schedules/s/{verb}" for verb in verbs)]:
        refused = await client.post(f"/api/{target}", json={})
        assert (refused.status_code, "read-only" in refused.text) == (403, True)
    assert [summary.status async for summary in runtime.list()] == ["completed"]


async def test_authorize_decides_for_each_user_and_action(runtime, run):
    rights = {"viewer": {"view"}, "operator": {"view", "undo"}, "blind": {"undo"}}

    async def authorize(request, action):
        return action in rights.get(request.headers.get("user"), ())

    client = client_of(create_dashboard(runtime, authorize))
    assert {(await client.get(path)).status_code for path in VIEWS} == {403}
    assert actions_of(await client.get("/runs/r", headers={"user": "viewer"})) == {}
    assert list(actions_of(await client.get("/runs/r", headers={"user": "operator"}))) == ["undo"]
    assert part_of(await client.get("/", headers={"user": "viewer"}), "role") == "View only"
    page = await client.get("/runs/r", headers={"user": "operator"})
    assert part_of(page, "withheld") == "Your role does not allow: Run again, Delete."
    in_bulk = await client.post("/api/bulk/undo", json={}, headers={"user": "operator"})
    assert in_bulk.status_code == 403
    for user, code in [("viewer", 403), ("blind", 403), ("operator", 200)]:
        assert await run.status() == "completed"
        reply = await client.post("/api/runs/r/undo", json={}, headers={"user": user})
        assert reply.status_code == code


async def test_authorize_can_ask_for_a_login(runtime):
    def authorize(request, action):
        raise HTTPException(401, headers={"WWW-Authenticate": "Basic"})

    reply = await client_of(create_dashboard(runtime, authorize)).get("/")
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Basic")


@pytest.mark.parametrize(
    ("headers", "accepted"),
    [
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, True),
        ({"Origin": "http://localhost"}, True),
        (JSON, True),
        ({"Sec-Fetch-Site": "cross-site", **JSON}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://other.example", **JSON}, False),
        ({"Origin": "http://localhost:81"}, False),
        ({"Origin": "null"}, False),
        ({"Content-Type": "text/plain; application/json"}, False),
        ({}, False),
    ],
)
async def test_only_its_own_pages_and_programs_can_act(runtime, run, headers, accepted):
    client = client_of(create_dashboard(runtime, anyone))
    reply = await client.post("/runs/r/undo", headers=headers)
    expected = (303, "cancelled") if accepted else (403, "completed")
    assert (reply.status_code, await run.status()) == expected


async def test_a_get_never_acts(client, run):
    assert (await client.get("/runs/r/undo")).status_code == 404
    assert await run.status() == "completed"


async def test_pages_cannot_be_framed_or_load_from_elsewhere(client):
    policy = (await client.get("/")).headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy
    assert "default-src 'none'" in policy


async def test_hosts_refuses_other_names(runtime):
    client = client_of(create_dashboard(runtime, hosts=["localhost", "[::1]"]))
    codes = {"localhost:8000": 200, "localhost.other.example": 400}
    if not starlette.__version__.startswith("0."):
        codes["[::1]:8000"] = 200
    for host, code in codes.items():
        assert (await client.get("/api/runs", headers={"Host": host})).status_code == code


async def test_mistaken_options_are_refused_at_once(runtime):
    with pytest.raises(TypeError, match="lambda request, action"):
        create_dashboard(runtime, lambda request: True)
    with pytest.raises(TypeError, match="list of names"):
        create_dashboard(runtime, hosts="localhost")
