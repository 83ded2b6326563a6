"""`migrate` and `doctor` on PostgreSQL."""

import subprocess
import uuid

import pytest

from asyncreactor.inspection import findings
from asyncreactor.stores.postgres import schema
from tests.cli.conftest import Shell
from tests.cli.test_doctor import levels
from tests.support.postgres_server import PostgresServer, binaries, new_database, query
from tests.support.waiting import wait_until

LATEST = len(schema.MIGRATIONS)


@pytest.fixture(scope="module")
def server():
    with PostgresServer(fsync="on", autovacuum_naptime="1h") as started:
        yield started


@pytest.fixture
def database(postgres_server_url):
    return new_database(postgres_server_url)


@pytest.fixture
def role(database):
    """A name that needs quotes, and the URL that logs in as it."""
    name = f"Shop-{uuid.uuid4().hex[:8]}"
    query(database, f"CREATE ROLE \"{name}\" LOGIN PASSWORD 'pw'")
    return name, f"postgresql://{name}:pw@{database.rpartition('@')[2]}"


@pytest.fixture
def service(_directory, capsys, role, namespace):
    return Shell(_directory, capsys, role[1], namespace)


def test_a_role_that_cannot_create_tables_is_told_what_to_run(service, database, role):
    refused = service.checkout("first")
    assert refused.code == 1
    assert f"asyncreactor migrate --grant {role[0]}" in " ".join(refused.err.split())

    assert service("migrate", "--url", database).out.startswith("Took the schema asyncreactor")
    refused = service.checkout("first")
    assert "may not read and write asyncreactor." in " ".join(refused.err.split())

    again = service("migrate", "--url", database, "--grant", role[0])
    assert (again.code, "is up to date" in again.out) == (0, True)
    assert service.checkout("first").code == 0


def test_the_printed_sql_does_the_same_through_psql(service, database, role):
    printed = service.bare("migrate", "--print", "--grant", role[0])
    assert query(database, "SELECT to_regnamespace('asyncreactor')") == [(None,)]
    offline = ("--url", "postgresql://127.0.0.1:1/none", "--since", 0)
    assert service("migrate", "--print", "--grant", role[0], *offline).out == printed.out

    psql = [binaries() / "psql", "-v", "ON_ERROR_STOP=1", "-q", database]
    subprocess.run(psql, input=printed.out, text=True, check=True)

    assert service.checkout("first").code == 0
    assert service.bare("migrate", "--print").out == ""


def test_commands_that_look_neither_make_nor_change_a_schema(local, database, monkeypatch):
    done = local("list", "--url", database)
    assert done.code == 1
    assert "there is no store in the schema asyncreactor" in " ".join(done.err.split())

    local("migrate", "--url", database)
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later ();"))
    done = local("doctor", "--url", database, "--json")
    assert done.code == 3
    assert f"migration {LATEST + 1} is pending" in done.data[0]["detail"]

    assert "runs (" not in local("migrate", "--print", "--url", database).out
    assert f"from version {LATEST} to {LATEST + 1}" in local("migrate", "--url", database).out
    assert query(database, "SELECT * FROM asyncreactor.later") == []


@pytest.mark.parametrize(
    ("options", "code", "complaint"),
    [
        (["--grant", "nobody at all"], 1, 'role "nobody at all" does not exist'),
        (["--grant", ""], 2, "name of a role"),
        (["--since", 0], 2, "goes with --print"),
        (["--print", "--since", 99], 2, f"up to {LATEST}"),
    ],
)
def test_a_bad_option_changes_nothing(local, postgres_server_url, options, code, complaint):
    done = local("migrate", "--url", f"{postgres_server_url}?schema=never_made", *options)
    assert (done.code, complaint in " ".join(done.err.split())) == (code, True)
    assert query(postgres_server_url, "SELECT to_regnamespace('never_made')") == [(None,)]


def test_other_stores_have_nothing_to_migrate(local):
    done = local.bare("migrate")
    assert (done.code, done.out) == (0, "")


def test_doctor_names_commits_that_are_not_synced(local, server):
    local("migrate", "--url", server.url)
    found = levels(local("doctor", "--url", server.url, "--json"))
    assert (found["persistence"], found["migrations"], found["rows"]) == ("ok", "ok", "ok")

    done = local("doctor", "--url", f"{server.url}?options=-csynchronous_commit%3Doff")
    assert any(row.startswith("warning persistence synchronous_commit is off") for row in done.rows)


def test_doctor_names_dead_rows(local, server, monkeypatch):
    url = server.new_database()
    local("migrate", "--url", url)
    query(url, "INSERT INTO asyncreactor.slots SELECT n, '', '' FROM generate_series(1, 500) AS n")
    query(url, "DELETE FROM asyncreactor.slots")
    monkeypatch.setattr(findings, "DEAD_ROWS", 100)
    wait_until(lambda: "warning rows 500 dead" in "\n".join(local("doctor", "--url", url).rows))
