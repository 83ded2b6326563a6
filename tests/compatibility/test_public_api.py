from tests.compatibility import public_api


def test_the_public_interface_is_the_pinned_one():
    pinned = public_api.PINNED.read_text(encoding="utf-8")
    assert public_api.describe().splitlines() == pinned.splitlines(), public_api.__doc__
