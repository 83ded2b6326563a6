"""Break the library in each way that the catalogue lists, and see that a test fails."""

import argparse
import sys

from pytest import ExitCode

from tests.mutations.breaking import run_tests
from tests.mutations.catalogue import MUTATIONS


def main():
    parser = argparse.ArgumentParser(prog="nox -s mutations --", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the mutations with one of these in its name")
    words = parser.parse_args().words or [""]
    if not (chosen := [each for each in MUTATIONS if any(word in each.name for word in words)]):
        parser.error(f"no mutation has any of {words} in its name")
    if (sound := run_tests(sorted({each.test for each in chosen}))).returncode:
        sys.exit(f"The tests fail with no mutation:\n{sound.stdout}{sound.stderr}")
    caught = 0
    for mutation in chosen:
        done = run_tests([mutation.test], mutation)
        if done.returncode not in (ExitCode.OK, ExitCode.TESTS_FAILED):
            sys.exit(f"The test did not run for {mutation.name}:\n{done.stdout}{done.stderr}")
        caught += done.returncode == ExitCode.TESTS_FAILED
        print("caught  " if done.returncode else "SURVIVED", mutation.name, flush=True)
    print(f"{caught} of {len(chosen)} mutations were caught")
    sys.exit(caught < len(chosen))


main()
