from asyncreactor import reactor


def around(ledger, node, source=(10, 11, 12, 13), *, then=None, **options):
    """a -> m = node.map(source) -> b, where `then` is the action of b. Returns the map's value."""
    a, b = ledger.steps("a b", b=then)

    @reactor
    def flow():
        mapped = node.options(name="m", after=[a()]).map(
            list(source), **{"concurrency": 1} | options
        )
        b.options(after=[mapped])()
        return mapped

    return flow


def pair(ledger, **runs):
    """An element of two steps, e1 -> e2."""
    e1, e2 = ledger.steps("e1 e2", **runs)
    return reactor(name="pair")(lambda item: e2(e1(item)))


def ran(*indexes):
    return [f"run {name}[{index}]" for index in indexes for name in ("e1", "e2")]


def undone(*indexes):
    return [f"undo {name}[{index}]" for index in indexes for name in ("e2", "e1")]
