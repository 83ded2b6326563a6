"""The source of an earlier release, from the repository's history."""

import io
import subprocess
import zipfile

import pytest

from tests.support.processes import ROOT

FIRST = "2b6061a"


def source_of(commit, directory):
    """The environment in which a child process imports that release."""
    command = ["git", "-C", ROOT, "archive", "--format=zip", commit, "src"]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        pytest.skip(f"this checkout does not have the commit {commit}")
    with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
        archive.extractall(directory)
    return {"PYTHONPATH": f"{directory / 'src'}:{ROOT}"}
