"""The definition behind the fixtures of transactional steps. Its wiring must not change."""

from sqlalchemy import text

from asyncreactor import current_step, reactor, step
from tests.compatibility.sagas import act

TABLE = "CREATE TABLE entries (run_id TEXT, entry TEXT)"


async def write(verb):
    context = current_step()
    values = {"run_id": context.run_id, "entry": f"{verb} {context.path}"}
    await context.session.execute(text("INSERT INTO entries VALUES (:run_id, :entry)"), values)
    await act(verb)


@step(transactional=True)
async def post(n: int) -> int:
    await write("run")
    return n + 1


@post.undo
async def take_back(result: int, n: int) -> None:
    assert result == n + 1
    await write("undo")


@reactor
def transfer(n: int) -> int:
    return post.options(name="b")(post.options(name="a")(n))
