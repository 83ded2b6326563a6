"""Logins that rotate."""

import threading

import pytest
import redis.asyncio
from redis.credentials import CredentialProvider

from asyncreactor import Runtime, StoreUnavailable, Worker
from asyncreactor.stores.redis import credentials
from tests.support.ledger import Hold, perform
from tests.support.sagas import chain
from tests.support.servers import RedisServer, SentinelSet


class Tokens(CredentialProvider):
    def __init__(self, *login):
        self.login = login
        self.trouble = None

    async def get_credentials_async(self):
        await perform(self.trouble)
        return self.login


class BlockingTokens(CredentialProvider):
    def get_credentials(self):
        self.thread = threading.current_thread()
        return ("secret",)


@pytest.fixture(params=["single", "sentinel", "cluster"])
def servers(request, tmp_path):
    """A URL with no login, and the servers that hold data."""
    if request.param == "single":
        with RedisServer(tmp_path) as server:
            yield server.url, [server]
    elif request.param == "sentinel":
        with SentinelSet(tmp_path) as group:
            yield group.url, group.servers
    else:
        cluster = request.getfixturevalue("cluster")
        yield cluster.url, cluster.nodes
        for node in cluster.nodes:
            node.command("ACL", "DELUSER", "app")


async def test_a_run_outlasts_its_token(servers, namespace, ledger):
    url, nodes = servers
    hold, tokens = Hold(), Tokens()
    saga = chain(*ledger.steps("a b", a=hold))

    def rotate(token):
        tokens.login = ("app", token)
        for node in nodes:
            node.command("ACL", "SETUSER", "app", "reset", "on", f">{token}", "~*", "&*", "+@all")
        return sum(node.command("CLIENT", "KILL", "USER", "app") for node in nodes)

    rotate("first")
    options = {"namespace": namespace, "reactors": [saga], "credential_provider": tokens}
    async with Runtime(url, **options) as runtime, Worker(runtime):
        run = await saga.start()
        await hold.reached()
        assert rotate("second") > 0
        hold.release()
        assert (await run.result(timeout=60)).unwrap() == "b"
    assert ledger.events == ["run a", "run b"]


async def test_a_plain_method_is_called_in_a_thread(tmp_path, ledger):
    tokens = BlockingTokens()
    with RedisServer(tmp_path, requirepass="secret") as server:
        async with Runtime(server.url.replace(":secret@", ""), credential_provider=tokens):
            assert (await chain(ledger.step("a")).run()).unwrap() == "a"
    assert tokens.thread is not threading.current_thread()


async def test_a_provider_that_fails_is_named(redis_url, monkeypatch):
    monkeypatch.setattr(credentials, "_PATIENCE", 0.01)
    for trouble, login, complaint in [
        (KeyError("no role"), ("x",), "KeyError: 'no role'"),
        (Hold(), ("x",), "TimeoutError"),
        (None, "hunter2", r"TypeError: expected \(password,\) or \(user, password\), not a str"),
    ]:
        tokens = Tokens()
        tokens.trouble, tokens.login = trouble, login
        with pytest.raises(StoreUnavailable, match=f"credential provider failed: {complaint}"):
            async with Runtime(redis_url, credential_provider=tokens):
                pass


@pytest.mark.parametrize(
    ("url", "provider", "complaint"),
    [
        (redis.asyncio.Redis(password="hunter2"), None, "URL as text, not a redis.asyncio"),
        ("redis://:hunter2@a", Tokens("x"), "take it out of the URL"),
        ("redis://a", lambda: ("x",), "instance of redis.credentials.CredentialProvider"),
        ("memory://", Tokens("x"), "is for a server"),
    ],
    ids=["a client", "two logins", "a function", "sqlite"],
)
def test_a_mistake_is_explained(url, provider, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint) as raised:
        Runtime(url, credential_provider=provider)
    assert "hunter2" not in str(raised.value)
