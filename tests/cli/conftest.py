import json
import sys
from dataclasses import dataclass

import pytest

from asyncreactor.cli import main
from tests.cli import shop

ORDER = {"items": ["tea", "cups"], "total": "19.90", "card": "4242-4242"}


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """The lines of standard output, without their alignment."""
        return [" ".join(row.split()) for row in self.out.splitlines()]


class Shell:
    """Runs commands in this process, in a directory whose `app.py` has a runtime."""

    def __init__(self, directory, capsys, url, namespace):
        self.directory = directory
        self.url = url
        self.namespace = namespace
        self.store = ("--url", url, "--namespace", namespace)
        self._capsys = capsys
        (directory / "app.py").write_text(
            "from asyncreactor import Runtime\nfrom tests.cli.shop import *\n"
            f"runtime = Runtime({url!r}, namespace={namespace!r}, reactors=REACTORS)\n"
        )

    def __call__(self, *arguments):
        try:
            with pytest.raises(SystemExit) as ended:
                main([str(argument) for argument in arguments])
        finally:
            sys.modules.pop("app", None)
        return Done(ended.value.code or 0, *self._capsys.readouterr())

    def bare(self, *arguments):
        """With the store, but none of the application's code."""
        return self(*arguments, *self.store)

    def app(self, *arguments):
        return self(*arguments, "--app", "app:runtime")

    def file(self, content):
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        (self.directory / "data.json").write_bytes(raw)
        return "data.json"

    def run(self, reactor, id, *options, **inputs):
        return self.app("run", f"app:{reactor}", self.file(inputs), f"--id={id}", *options)

    def checkout(self, id, *options, trouble=(), **inputs):
        shop.trouble.update(trouble)
        try:
            return self.run("checkout", id, *options, **ORDER | inputs)
        finally:
            shop.trouble.clear()


@pytest.fixture
def _directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(shop, "events", [])
    monkeypatch.setattr(shop, "trouble", {})
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def shell(_directory, capsys, url, namespace):
    return Shell(_directory, capsys, url, namespace)


@pytest.fixture
def local(_directory, capsys, sqlite_url, namespace):
    """The same on SQLite alone, for what does not depend on the store."""
    return Shell(_directory, capsys, sqlite_url, namespace)
