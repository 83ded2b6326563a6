"""`nox` runs the tests. `nox -l` lists the other sessions; arguments after `--` are passed on."""

import os
import shutil
from pathlib import Path

import nox

nox.options.sessions = ["tests"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"

#: Where conda-forge's builds go, of the servers that the machine lacks.
CONDA = Path(__file__).parent / ".nox" / "servers"
REDIS = ("redis-server", "valkey-server")


def install(session: nox.Session, *tools: str) -> None:
    """Install the project with these tools, or else with everything that the tests use."""
    session.install("--no-compile", "--editable", "." if tools else ".[dev]", *tools)


def lacking_servers(session: nox.Session) -> dict[str, str]:
    """Their packages, by the name of a program in each."""
    lacking = {}
    if not (os.environ.get("ASYNCREACTOR_TEST_REDIS_URL") or any(map(shutil.which, REDIS))):
        lacking["redis-server"] = "redis-server"
    debians = any(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not (
        os.environ.get("ASYNCREACTOR_TEST_POSTGRES_URL") or debians or shutil.which("postgres")
    ):
        lacking["postgres"] = "postgresql"
    return {} if lacking and docker_runs(session) else lacking


def provide_servers(session: nox.Session) -> None:
    """Put those on the session's PATH. Without conda, the tests say what they skipped."""
    lacking, conda = lacking_servers(session), shutil.which("micromamba") or shutil.which("conda")
    if conda and not all((CONDA / "bin" / program).exists() for program in lacking):
        session.run(
            *(conda, "create", "--yes", "--quiet", "--prefix", str(CONDA)),
            *("--override-channels", "--channel", "conda-forge", *lacking.values()),
            external=True,
        )
    if lacking:
        session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(CONDA / "bin")])


def docker_runs(session: nox.Session) -> bool:
    probe = "from tests.support.shared_redis import docker_runs; print(docker_runs())"
    return str(session.run("python", "-c", probe, silent=True, log=False)).strip() == "True"


@nox.session
def tests(session: nox.Session) -> None:
    """Run the test suite."""
    install(session)
    provide_servers(session)
    session.run("pytest", "-n", "4", *session.posargs)


@nox.session
def postgres(session: nox.Session) -> None:
    """Run every test that takes a store on PostgreSQL, and again through PgBouncer."""
    session.env["ASYNCREACTOR_TEST_STORES"] = "postgres,pgbouncer"
    tests(session)


@nox.session(python=["3.12", "3.13", "3.14"])
def pythons(session: nox.Session) -> None:
    """Run the test suite on a later Python."""
    tests(session)


@nox.session
def oldest(session: nox.Session) -> None:
    """Run the test suite on the oldest release of each dependency that pyproject.toml allows."""
    pins = str(session.run("python", "tests/packaging/lowest.py", silent=True)).splitlines()
    # pip would download every newer FastAPI in its search for one that fits.
    session.install("uv")
    session.run("uv", "pip", "install", "--quiet", "--editable", ".[dev]", *pins)
    provide_servers(session)
    session.run("pytest", "-n", "4", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the direction of imports."""
    install(session, "ruff", "import-linter")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Check the library with mypy --strict."""
    install(session)
    session.run("mypy", *session.posargs)


@nox.session
def package(session: nox.Session) -> None:
    """Run the demo outside the checkout, installed from a wheel and from a git URL."""
    install(session)
    session.run("pytest", "-n", "2", "-m", "package", "tests/packaging", *session.posargs)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Measure the runtime beside its baselines."""
    install(session)
    provide_servers(session)
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def faults(session: nox.Session) -> None:
    """Inject every fault at every store operation, and check random sagas against a model."""
    install(session)
    provide_servers(session)
    session.run("python", "-m", "tests.faults", *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Give what the library parses fifty times as many broken inputs as the tests do."""
    install(session)
    session.run("python", "-m", "tests.fuzz", "--times", "50", *session.posargs)


@nox.session
def mutations(session: nox.Session) -> None:
    """Break a copy of the library in known ways, and see that a test notices each."""
    install(session)
    provide_servers(session)
    session.run("python", "-m", "tests.mutations", *session.posargs)


@nox.session
def chaos(session: nox.Session) -> None:
    """Kill, freeze and cut off real workers, callers and stores for an hour.

    With no arguments, it first runs the tests that are too slow for every day.
    """
    install(session)
    provide_servers(session)
    if not session.posargs:
        session.run("pytest", "-n", "2", "-m", "long")
    session.run("python", "-m", "tests.chaos", *session.posargs)
