"""Plays a trial, and makes one that fails as small as it can."""

import dataclasses
import re
import time

from tests.faults.comparing import compare
from tests.faults.shapes import Choice, Flow, Loop, Map, Node, Race, Spawn, Step, Switch
from tests.faults.trial import play

#: Without these, a saga could fail for a fault of its own.
_KEPT = ("key", "alike", "expires", "instant", "pace", "timeout")


def examine(trial, backend):
    """Its world, and whether the model predicted it call by call."""
    world = play(trial, backend)
    return world, trial.instant and compare(trial, world)


def smallest(trial, backend, seconds=20):
    """A trial that fails in the same way."""
    wanted, until = complaint(trial, backend), time.process_time() + seconds
    smaller = trial if wanted else None
    while smaller is not None:
        trial, candidates = smaller, _simpler(smaller)
        in_time = (each for each in candidates if time.process_time() < until)
        smaller = next((each for each in in_time if complaint(each, backend) == wanted), None)
    return trial


def complaint(trial, backend):
    try:
        examine(trial, backend)
    except Exception as error:
        return kind_of(error)
    return None


def first_cause(error):
    """What a client raises comes wrapped by its task group."""
    return first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def kind_of(error):
    """The line that raised it, and its first word if that line raises several kinds."""
    error = first_cause(error)
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    name = trace.tb_frame.f_code.co_name
    return name, trace.tb_lineno, re.match(r"\w*", str(error))[0] if name == "compare" else ""


def _simpler(whole):
    if faults := getattr(whole, "faults", ()):
        yield dataclasses.replace(whole, faults=faults[: len(faults) // 2])
        for at in reversed(range(len(faults))):
            yield dataclasses.replace(whole, faults=faults[:at] + faults[at + 1 :])
    if isinstance(whole, Flow):
        yield from _with_fewer_nodes(whole)
    for field in dataclasses.fields(whole):
        for value in _simpler_values(whole, field):
            yield dataclasses.replace(whole, **{field.name: value})


def _with_fewer_nodes(flow):
    for gone in flow.nodes if len(flow.nodes) > 1 else ():
        nodes = [
            dataclasses.replace(node, needs=tuple(n for n in node.needs if n != gone.name))
            for node in flow.nodes
            if node is not gone
        ]
        yield dataclasses.replace(flow, nodes=tuple(nodes))


def _simpler_values(whole, field):
    value = getattr(whole, field.name)
    if isinstance(value, Node):
        if isinstance(value, Flow) and field.name != "saga":
            yield Step(value.name)
        yield from _simpler(value)
    elif field.name in ("nodes", "contenders", "choices", "branches"):
        for at, node in enumerate(value):
            if isinstance(whole, Race | Choice) and at and len(value) > 1 + isinstance(whole, Race):
                yield value[:at] + value[at + 1 :]
            for other in _stand_ins(whole, node) if node else ():
                yield (*value[:at], other, *value[at + 1 :])
    elif field.name in ("size", "turns"):
        yield from range(1, value)
    elif field.default not in (value, dataclasses.MISSING) and field.name not in _KEPT:
        yield field.default


def _stand_ins(whole, node):
    if not isinstance(node, Step):
        yield Step(node.name, node.needs)
    if isinstance(node, Map | Loop | Spawn | Choice) and not isinstance(whole, Switch | Choice):
        yield dataclasses.replace(node.inside()[0], needs=node.needs)
    yield from _simpler(node)
