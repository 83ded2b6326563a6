import json

from tests.compatibility.limits import BYTES_HEADER, SIZE

REFUSED = {
    "one byte more": "max_value_size",
    "5 GiB of one string": "max_value_size",
    "a billion items in shared lists": "max_value_size",
    "one level more": "max_depth",
    "100,000 levels": "max_depth",
    "circular": "max_depth",
}


async def test_the_limits_hold_in_a_gibibyte_of_memory(processes, url, namespace):
    child = await processes.python("-m", "tests.compatibility.limits", url, namespace)
    found = json.loads((await child.line("found", timeout=80)).removeprefix("found"))

    assert found["largest"] == [f"{SIZE - BYTES_HEADER}, cancelled"] * 2
    assert found["deepest"] == ["1, cancelled"] * 2
    assert found["longest id"] == "1, cancelled"
    assert found["one character more"].startswith("InvalidInput")
    assert "256" in found["one character more"]
    for case, setting in REFUSED.items():
        as_input, as_result = found[case]
        assert as_input.startswith("InvalidInput"), (case, as_input)
        assert as_result.startswith("make failed"), (case, as_result)
        assert setting in as_input
        assert setting in as_result
