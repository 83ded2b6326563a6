"""Store URLs: mistakes, credentials and TLS."""

import inspect
import subprocess
import tempfile
from urllib.parse import quote, urlencode

import pytest
from redis.asyncio import SSLConnection

from asyncreactor.stores import make_store
from asyncreactor.stores.ops import Commit, Nudge
from asyncreactor.stores.protocol import WORK, Unreachable
from tests.stores.driver import driving, hears, release
from tests.support.servers import HOST, Cluster, RedisServer, SentinelSet


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("mysql://me:hunter2@db", "not a store URL"),
        ("redis+ring://:hunter2@a", "scheme must be one of"),
        ("redis://:hunter2@a:port", "host"),
        ("redis://:hunter2/x@a", "Percent-encode"),
        ("redis://:hunter2?x@a", "Percent-encode"),
        ("redis://:hunter2#x@a", "Percent-encode"),
        ("redis://:[hunter2]@a", "Percent-encode"),
        ("redis://:hunter2@a,b", "several hosts"),
        ("redis://:hunter2@a/zero", "database must be a number"),
        ("redis://a?password=hunter2&partitions=0", "partitions= must be a number from 1 to 1024"),
        ("redis://:hunter2@a?wait_replicas=all", "wait_replicas= must be a number"),
        ("redis://:hunter2@a?wait_replica=1", "'wait_replica'. Did you mean 'wait_replicas'"),
        ("redis://:hunter2@a?parser_class=x", "unknown option 'parser_class'. Take it out"),
        ("redis://:hunter2@a?socket_keepalive_options=1", "unknown option 'socket_keepalive_o"),
        ("redis://:hunter2@a?connection_class=x", "unknown option 'connection_class'"),
        ("redis://:hunter2@a?credential_provider=x", r"Runtime\(credential_provider="),
        ("redis://:hunter2@a?path=/run/redis", "no option 'path' for redis://"),
        ("redis://:hunter2@a?socket_read_size=0", "socket_read_size= must be a number"),
        ("rediss://a?ssl_password=hunter2&ssl_min_version=2", "771 for TLS 1.2"),
        ("redis://a?sentinel_password=hunter2", "unknown option 'sentinel_password'"),
        ("redis+cluster://:hunter2@a?ssl_ca_certs=ca.pem", "begins with rediss"),
        ("rediss://:hunter2@a?ssl_cert_reqs=maybe", "maybe"),
        ("redis+cluster://:hunter2@a,b/1", "only database 0"),
        ("redis+sentinel://a,b?sentinel_password=hunter2", "service's name"),
        ("sqlite:///runs.db?password=hunter2", "the only option"),
        ("sqlite://me:hunter2@host/runs.db", "sqlite:///relative/file"),
        ("sqlite:///", "sqlite:///relative/file"),
        ("sqlite:///runs.db?synchronous=off", "the only option"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(mistake, complaint):
    with pytest.raises(ValueError, match=complaint) as raised:
        make_store(mistake, "test")
    assert "hunter2" not in str(raised.value)


async def test_tls_with_a_user_and_a_database(tmp_path, certificate):
    password = "p@ss/w:rd?#%"
    user = f"user app on >{password} ~test:* &test:* +@all -@dangerous +info"
    with RedisServer(tmp_path, tls=certificate, requirepass="admin", lines=[user]) as server:
        url = server.url.replace(":admin@", f"app:{quote(password, safe='')}@").replace("?", "/3?")
        async with driving(url) as store, store.listening("a") as heard:
            await store.begin()
            await store(Nudge("r", "topic", []))
            await hears(heard, "wake r\ntopic")
            assert (await store.store.diagnose())["appendonly"] == "no"
        assert server.command("INFO", "keyspace").split()[-1].startswith("db3:")

        for wrong, complaint in [
            (url.replace("app:", "app:hunter2"), "invalid username-password"),
            (url.partition("?")[0], "certificate verify failed"),
            (url.replace(HOST, "localhost"), "not valid for 'localhost'"),
        ]:
            with pytest.raises(Unreachable, match=complaint) as raised:
                await make_store(wrong, "test").open()
            assert "p%40ss" not in str(raised.value)


@pytest.mark.skipif(
    "ssl_password" not in inspect.signature(SSLConnection).parameters,
    reason="this redis-py cannot read an encrypted key",
)
@pytest.mark.parametrize("group", [Cluster, SentinelSet])
async def test_tls_options_reach_the_search_for_primaries(tmp_path, certificate, group):
    key = tmp_path / "encrypted.key"
    encrypt = ["openssl", "pkey", "-aes128", "-passout", "pass:hunter2", "-in", certificate.key]
    subprocess.run([*encrypt, "-out", key], check=True)
    with group(tmp_path, tls=certificate) as servers:
        options = {**certificate.client_options, "ssl_keyfile": key, "ssl_password": "hunter2"}
        options |= {"ssl_min_version": 772, "ssl_ciphers": "HIGH", "ssl_ca_path": tmp_path}
        async with driving(f"{servers.url.partition('?')[0]}?{urlencode(options)}") as store:
            await store.begin()
            assert await store.log() == ["first"]


async def test_host_names_go_unchecked_only_if_the_url_says_so(tmp_path, certificate):
    with RedisServer(tmp_path, tls=certificate) as server:
        for option in ("ssl_check_hostname=false", "ssl_cert_reqs=none"):
            async with driving(f"{server.url.replace(HOST, 'localhost')}&{option}") as store:
                assert await store.info() is None


async def test_a_unix_socket(tmp_path):
    with (
        tempfile.TemporaryDirectory() as short,
        RedisServer(tmp_path, unixsocket=f"{short}/redis", requirepass="x"),
    ):
        async with driving(f"unix://:x@{short}/redis?db=1") as store:
            await store.begin()
            assert await store.log() == ["first"]


async def test_options_meant_for_another_client_do_no_harm(redis_url, namespace):
    options = "decode_responses=True&protocol=3&max_connections=1&socket_timeout=0.000001"
    options += "&retry=3&retry_on_error=TimeoutError&encoding=utf-16&encoding_errors=none"
    async with driving(f"{redis_url}?{options}", namespace) as store:
        await store.begin()
        assert await store.log() == ["first"]


async def test_the_first_number_of_partitions_stays(redis_url, namespace):
    async with driving(f"{redis_url}?partitions=3", namespace) as first:
        await first.begin()
    async with driving(f"{redis_url}?partitions=64", namespace) as second:
        assert second.store.partitions == 3
        assert await second.listed() == ["r"]


async def test_a_user_without_channels_loses_only_the_hints(tmp_path):
    with RedisServer(tmp_path, lines=["user app on >x ~* resetchannels +@all"]) as server:
        async with driving(f"redis://app:x@{HOST}:{server.port}") as store:
            await store.begin(release=release(due=0))
            assert await store.claim() == ["r"]
            with pytest.raises(Unreachable, match="channel"):
                await store.store.listen(WORK, print)

            server.command("ACL", "SETUSER", "app", "-hmget")
            with pytest.raises(Unreachable):  # Not `Damaged`: the run is sound.
                await store.once(Commit("r", "a.1", 2, []))
