import asyncio
import html
import re

import httpx

from asyncreactor import reactor
from tests.support.ledger import Hold, times
from tests.support.waiting import eventually, reaches

MARKUP = '"><img src=x onerror="document.title=1"><script>document.title=1</script>{{7*7}}'


def anyone(request, action):
    return True


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


def text_of(response):
    """What a reader sees of a page, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def links_of(response):
    return [html.unescape(link) for link in re.findall(r'(?:href|src)="([^"]*)"', response.text)]


def actions_of(response):
    """The address of each action that a page offers, by its name."""
    targets = map(html.unescape, re.findall(r'method="post" action="([^"]*)"', response.text))
    return {target.partition("?")[0].rpartition("/")[2]: target for target in targets}


def part_of(response, id):
    """The text of the element with this id."""
    start = re.search(rf'<(\w+) [^>]*\bid="{re.escape(id)}"', response.text)
    assert start, f"the page has no #{id}"
    rest, depth = response.text[start.start() :], 0
    for tag in re.finditer(rf"<(/?){start[1]}\b[^>]*>", rest):
        if not (depth := depth + (-1 if tag[1] else 1)):
            break
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", rest[: tag.end()])).split())


def link_of(response, rel):
    found = re.search(rf'rel="{rel}" href="([^"]*)"', response.text)
    return found and html.unescape(found[1])


async def revision_of(client, run_id):
    return (await client.get(f"/api/runs/{run_id}")).json()["summary"]["revision"]


def saga_of(first, second, **options):
    @reactor(**options)
    def saga(note: str = "") -> None:
        second(first(note))

    return saga


async def abort_at(hold, runtime, saga, run_id, *inputs):
    caller = asyncio.create_task(saga.using(id=run_id).run(*inputs))
    await hold.reached()
    caller.cancel()
    await asyncio.wait([caller])
    run = runtime.get(run_id)
    await reaches(run, "aborted")

    async def is_let_go():
        return not (await run.inspect()).summary.live

    await eventually(is_let_go)
    return run


async def abort_in_compensate(runtime, ledger, run_id, error="declined", *inputs):
    hold = Hold()
    charge = ledger.step("charge", run=ValueError(error), compensate=times(1, hold))
    return await abort_at(hold, runtime, saga_of(ledger.step("reserve"), charge), run_id, *inputs)
