"""The catalogue keeps up with the code. `nox -s mutations` tries each of its entries."""

import pytest

from tests.mutations.breaking import LIBRARY, ROOT
from tests.mutations.catalogue import MUTATIONS


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_a_mutation_still_fits_the_source_and_names_a_test(mutation):
    assert mutation.applied() != (LIBRARY / mutation.file).read_text()
    file, _, name = mutation.test.partition("::")
    assert f"def {name}(" in (ROOT / file).read_text()
