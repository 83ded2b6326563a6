"""Real PostgreSQL servers of a test's own, on loopback, and PgBouncer in front of one.

Every method blocks. While a runtime is open, call them through `asyncio.to_thread`.

    with PostgresServer(fsync="on") as server:
        ...  # server.url, server.new_database(), server.restart(), query(server.url, "SELECT 1")
"""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.support.missing import missing
from tests.support.servers import HOST, free_port
from tests.support.shared_redis import docker_runs
from tests.support.waiting import wait_until

#: Neither program runs as root.
_USER = "nobody" if os.geteuid() == 0 else None


def binaries():
    """The folder of the server's programs. Debian keeps them off PATH."""
    if found := shutil.which("postgres"):
        return Path(found).resolve().parent
    return max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=Path()).parent


def has_server():
    return (binaries() / "initdb").exists()


def query(url, sql, *values):
    """Run one statement outside a transaction, and give its rows."""
    with psycopg.connect(url, autocommit=True, connect_timeout=10) as db:
        cursor = db.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else []


def new_database(url, options=""):
    """The URL of a new, empty database on the same server."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    query(url, f"CREATE DATABASE {name} {options}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def _folder():
    """Not pytest's, which only the user who runs the tests may enter."""
    folder = Path(tempfile.mkdtemp(prefix="postgres-"))
    if _USER:
        shutil.chown(folder, _USER)
    return folder


def _run(*command):
    subprocess.run(command, user=_USER, cwd="/", check=True, capture_output=True)


@cache
def _empty_cluster():
    folder = _folder()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
    _run(binaries() / "initdb", *options, folder / "data")
    return folder / "data"


class _Process:
    def __init__(self):
        self.port = free_port()
        self.directory = _folder()
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def start(self):
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                user=_USER,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self._answers, timeout=60)
        except BaseException:
            self.kill()
            raise

    def _end(self, number):
        if self.running:
            self.process.send_signal(number)
            self.process.wait(timeout=120)

    def kill(self):
        """End at once. PostgreSQL then recovers from its log, as after a crash."""
        self._end(signal.SIGQUIT)

    def _answers(self):
        if not self.running:
            raise RuntimeError(f"{self._command[0]} exited:\n{self.log}")
        try:
            return query(self.url, "SELECT 1")
        except psycopg.OperationalError:
            return False


class PostgresServer(_Process):
    """One server. Options are its settings. With `standby_of`, it is a copy that follows that one.

    It does not sync unless `fsync="on"`, which matters only if the machine crashes.
    """

    def __init__(self, *, standby_of=None, **options):
        if not has_server():
            missing("PostgreSQL", "this test starts its own server")
        super().__init__()
        self.data = self.directory / "data"
        if standby_of is None:
            _run("cp", "-Rp", _empty_cluster(), self.data)
        else:
            copy = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
            _run(binaries() / "pg_basebackup", "-d", standby_of.url, "-D", self.data, *copy)
        settings = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": ""}
        settings |= {"fsync": "off", "max_connections": 200, **options}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self._command = [binaries() / "postgres", "-D", self.data, *flags]

    @property
    def url(self):
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"

    def new_database(self, options=""):
        return new_database(self.url, options)

    def stop(self):
        """Shut down cleanly, cutting off every client."""
        self._end(signal.SIGINT)

    def restart(self):
        self.stop()
        self.start()

    def promote(self):
        query(self.url, "SELECT pg_promote()")


class PgBouncer(_Process):
    """Pools in transaction mode for the server at `url`. Its own `url` names the same database."""

    def __init__(self, url, **options):
        binary = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if binary is None:
            missing("PgBouncer", "this test starts it")
        super().__init__()
        target = conninfo_to_dict(url)
        self.url = f"postgresql://{target['user']}@{HOST}:{self.port}/{target.pop('dbname')}"
        settings = {"listen_addr": HOST, "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_type": "any", "pool_mode": "transaction", "max_client_conn": 500}
        # Each transaction then goes to another connection, which shows up any session state.
        settings |= {"server_round_robin": 1, "min_pool_size": 3, **options}
        server = " ".join(f"{name}={value}" for name, value in target.items())
        lines = [f"{name} = {value}" for name, value in settings.items()]
        config = self.directory / "pgbouncer.ini"
        config.write_text("\n".join(["[databases]", f"* = {server}", "[pgbouncer]", *lines, ""]))
        self._command = [binary, config]

    def kill(self):
        """It has no handler for SIGQUIT, and a shell's background job inherits it as ignored."""
        self._end(signal.SIGKILL)


@contextmanager
def shared_postgres():
    """Yield a URL: the configured server, else one that is started here, else a container."""
    if url := os.environ.get("ASYNCREACTOR_TEST_POSTGRES_URL"):
        yield url
    elif has_server():
        with PostgresServer() as server:
            yield server.url
    elif docker_runs():
        from testcontainers.community.postgres import PostgresContainer

        container = PostgresContainer("postgres:17", driver=None)
        container.ports[next(iter(container.ports))] = (HOST, None)
        with container:
            yield container.get_connection_url(host=HOST)
    else:
        missing("PostgreSQL", "no ASYNCREACTOR_TEST_POSTGRES_URL, no server and no Docker engine")
