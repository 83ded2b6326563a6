"""Break the library in each way that the catalogue lists, and see that a test fails."""

import argparse
import sys
import tempfile

from pytest import ExitCode

from tests.mutations.breaking import Copy
from tests.mutations.catalogue import MUTATIONS


def count_caught(chosen, copy):
    if (sound := copy.run(*sorted({each.test for each in chosen}))).returncode:
        sys.exit(f"The tests fail with no mutation:\n{sound.stdout}{sound.stderr}")
    caught = 0
    for mutation in chosen:
        with copy.broken_by(mutation):
            done = copy.run(mutation.test)
        if done.returncode not in (ExitCode.OK, ExitCode.TESTS_FAILED):
            sys.exit(f"The test did not run for {mutation.name}:\n{done.stdout}{done.stderr}")
        caught += done.returncode == ExitCode.TESTS_FAILED
        print("caught  " if done.returncode else "SURVIVED", mutation.name, flush=True)
    return caught


def main():
    parser = argparse.ArgumentParser(prog="nox -s mutations --", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the mutations with one of these in its name")
    words = parser.parse_args().words or [""]
    if not (chosen := [each for each in MUTATIONS if any(word in each.name for word in words)]):
        parser.error(f"no mutation has any of {words} in its name")
    with tempfile.TemporaryDirectory() as folder:
        caught = count_caught(chosen, Copy(folder))
    print(f"{caught} of {len(chosen)} mutations were caught")
    sys.exit(caught < len(chosen))


main()
