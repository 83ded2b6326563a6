"""Real Redis servers of a test's own, on loopback: one server, a Sentinel set or a Cluster.

Every method blocks. While a runtime is open, call them through `asyncio.to_thread`.

    with RedisServer(tmp_path, appendonly="yes") as server:
        ...  # server.url, server.command("DBSIZE"), server.restart()
"""

import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.missing import missing
from tests.support.waiting import wait_until

HOST = "127.0.0.1"
SLOTS = 16384


def server_binary():
    return shutil.which("redis-server") or shutil.which("valkey-server")


def free_port():
    """A port below the ephemeral range, where no client takes it while its server restarts."""
    for port in random.SystemRandom().sample(range(10_000, 32_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port
    raise RuntimeError("found no free port on loopback")


def _url(servers, kind="", *, like, path="", **query):
    """Names `servers`, with the password and the TLS settings of the server `like`."""
    scheme = "rediss" if like.tls else "redis"
    credentials = f":{quote(like.password, safe='')}@" if like.password else ""
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    query |= like.tls.client_options if like.tls else {}
    return f"{scheme}{kind}://{credentials}{hosts}{path}{'?' * bool(query)}{urlencode(query)}"


class RedisServer:
    """One server process. Options are redis.conf directives, with `_` for `-`.

    With the `certificate` fixture as `tls`, it speaks nothing but TLS.
    """

    def __init__(self, directory, *, arguments=(), lines=(), tls=None, **options):
        self._binary = server_binary() or missing("Redis", "this test starts its own redis-server")
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="redis-", dir=directory))
        self.process = None
        self._arguments = arguments
        self.password = options.get("requirepass")
        self.tls = tls
        self._pool = None
        self._config = self.directory / "redis.conf"
        self._log = self.directory / "redis.log"
        settings = {"bind": HOST, "port": self.port, "save": '""', **options}
        settings |= tls.directives(self.port) if tls else {}
        directives = [f"{name.replace('_', '-')} {value}" for name, value in settings.items()]
        self._config.write_text("\n".join([*directives, *lines, ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.kill()

    @property
    def url(self):
        return _url([self], like=self)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [self._binary, self._config, *self._arguments],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._answers)
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """Shut down cleanly, which flushes the append-only file."""
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()
        if self._pool:
            self._pool.disconnect()

    def restart(self):
        """Come back on the same port: with its data if `appendonly="yes"`, else empty."""
        self.stop()
        self.start()

    def client(self):
        options = {"protocol": 2, "decode_responses": True, "retry": Retry(NoBackoff(), 0)}
        if not self.tls:
            return redis.Redis.from_url(self.url, **options)
        # Each new TLS connection would spend a tenth of a second loading the system's authorities.
        self._pool = self._pool or redis.ConnectionPool.from_url(self.url, **options)
        return redis.Redis(connection_pool=self._pool)

    def command(self, *words):
        """Send one command and return the reply as the server gave it, with text decoded."""
        with self.client() as client:
            client.response_callbacks.clear()
            return client.execute_command(*words)

    def is_synced_replica(self):
        return "master_link_status:up" in self.command("INFO", "replication")

    def offset(self):
        with self.client() as client:
            return client.info("replication")["master_repl_offset"]

    def _answers(self):
        if not self.running:
            raise RuntimeError(f"{self._binary} exited:\n{self._log.read_text()}")
        try:
            return self.command("PING")
        except (redis.ConnectionError, redis.TimeoutError):
            return False


class _ServerGroup:
    def __init__(self, directory, options):
        self._directory = directory
        self._options = {"repl_diskless_sync_delay": 0, **options}

    def __enter__(self):
        with ExitStack() as self._stack:
            self._form()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def replicate(self):
        """Wait until the replicas have every write made so far."""
        for primary, replica in self._pairs():
            wanted = primary.offset()
            wait_until(lambda replica=replica, wanted=wanted: replica.offset() >= wanted)

    def _start(self, **options):
        return self._stack.enter_context(RedisServer(self._directory, **options))


class SentinelSet(_ServerGroup):
    """A primary, a replica and three sentinels that fail over within seconds."""

    service = "primary"

    def __init__(self, directory, *, sentinel_password=None, **options):
        super().__init__(directory, options)
        self._password = sentinel_password

    @property
    def url(self):
        query = {"sentinel_password": self._password} if self._password else {}
        path = f"/{self.service}"
        return _url(self.sentinels, "+sentinel", like=self.servers[0], path=path, **query)

    @property
    def primary(self):
        """The server that the first sentinel names as primary now."""
        return next(s for s in self.servers if s.port == self._named_by(self.sentinels[0]))

    @property
    def replica(self):
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    def fail_over(self):
        """Kill the primary, wait until every sentinel names the replica, return the dead one."""
        old, new = self.primary, self.replica
        old.kill()
        wait_until(lambda: all(self._named_by(s) == new.port for s in self.sentinels), timeout=60)
        return old

    def _form(self):
        options = self._options
        lines = [
            f"sentinel down-after-milliseconds {self.service} 1000",
            f"sentinel failover-timeout {self.service} 3000",
        ]
        if password := options.get("requirepass"):
            options = {"masterauth": password, **options}
            lines.append(f"sentinel auth-pass {self.service} {password}")
        primary = self._start(**options)
        replica = self._start(replicaof=f"{HOST} {primary.port}", **options)
        self.servers = [primary, replica]
        wait_until(replica.is_synced_replica)
        lines.insert(0, f"sentinel monitor {self.service} {HOST} {primary.port} 2")
        own = {"arguments": ["--sentinel"], "lines": lines, "tls": options.get("tls")}
        own |= {"requirepass": self._password} if self._password else {}
        self.sentinels = [self._start(**own) for _ in range(3)]
        for sentinel in self.sentinels:  # They meet by announcements, two seconds apart by default.
            sentinel.command("SENTINEL", "DEBUG", "PUBLISH-PERIOD", 200)
        wait_until(lambda: all(map(self._knows_everyone, self.sentinels)))

    def _pairs(self):
        return [(self.primary, self.replica)]

    def _named_by(self, sentinel):
        return int(sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)[1])

    def _knows_everyone(self, sentinel):
        reply = sentinel.command("SENTINEL", "MASTER", self.service)
        state = dict(zip(reply[::2], reply[1::2], strict=True))
        return state["num-slaves"] == "1" and state["num-other-sentinels"] == "2"


class Cluster(_ServerGroup):
    """Three primaries that share the slots. With `replicas=True` each has one replica."""

    def __init__(self, directory, *, replicas=False, **options):
        super().__init__(directory, options)
        self._replicated = replicas

    @property
    def url(self):
        return _url(self.primaries, "+cluster", like=self.primaries[0])

    @property
    def nodes(self):
        return [*self.primaries, *self.replicas]

    def fail_over(self, shard=0):
        """Kill one primary, wait until its replica serves the slots, return the dead one."""
        old, new = self.primaries[shard], self.replicas[shard]
        old.kill()
        wait_until(lambda: new.command("ROLE")[0] == "master", timeout=60)
        self.primaries[shard], self.replicas[shard] = new, old
        wait_until(self._healthy)
        return old

    @contextmanager
    def moving(self, slot, source, target):
        """Migrate a slot. It is in transit for the length of the block."""
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        try:
            yield
        finally:
            while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1000):
                source.command("MIGRATE", HOST, target.port, "", 0, 30_000, "KEYS", *keys)
            for node in dict.fromkeys([target, source, *self.primaries]):
                node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
            wait_until(self._agreed)

    def _agreed(self):
        """Whether every primary has heard of the latest change to the slots."""
        views = [node.command("CLUSTER", "NODES").splitlines() for node in self.primaries]
        return len({frozenset((w[0], w[6]) for w in map(str.split, view)) for view in views}) == 1

    def _pairs(self):
        return zip(self.primaries, self.replicas, strict=True)

    def _form(self):
        bus_ports = [free_port() for _ in range(6 if self._replicated else 3)]
        options = {"cluster_enabled": "yes", "cluster_node_timeout": 2000, **self._options}
        if password := options.get("requirepass"):
            options["masterauth"] = password
        nodes = [self._start(cluster_port=port, **options) for port in bus_ports]
        self.primaries, self.replicas = nodes[:3], nodes[3:]
        for shard, node in enumerate(self.primaries):
            first, last = SLOTS * shard // 3, SLOTS * (shard + 1) // 3 - 1
            node.command("CLUSTER", "ADDSLOTSRANGE", first, last)
            node.command("CLUSTER", "SET-CONFIG-EPOCH", shard + 1)
        for node in nodes[1:]:
            node.command("CLUSTER", "MEET", HOST, nodes[0].port, bus_ports[0])
        wait_until(self._healthy)
        for primary, replica in zip(self.primaries, self.replicas, strict=False):
            replica.command("CLUSTER", "REPLICATE", primary.command("CLUSTER", "MYID"))
        wait_until(lambda: all(replica.is_synced_replica() for replica in self.replicas))
        wait_until(lambda: all(map(self._knows_the_replicas, nodes)))

    def _healthy(self):
        wanted = {"cluster_state:ok", f"cluster_known_nodes:{len(self.nodes)}"}
        return all(
            wanted <= set(node.command("CLUSTER", "INFO").split())
            and "handshake" not in node.command("CLUSTER", "NODES")
            for node in self.nodes
            if node.running
        )

    def _knows_the_replicas(self, node):
        return node.command("CLUSTER", "NODES").count("slave") == len(self.replicas)
