"""What child processes need too. It does not import pytest, so that they start quickly."""

from asyncreactor import reactor

RUN_ID = "run-1"


def chain(*nodes, name="saga", **options):
    """A reactor that runs these one after another. A plain function is given `after=`."""

    @reactor(name=name, **options)
    def saga():
        after = []
        for node in nodes:
            after = [node.options(after=after)() if hasattr(node, "options") else node(after=after)]
        return after[0]

    return saga
