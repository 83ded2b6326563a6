"""Test steps and reactors with no server. Nothing here needs pytest."""

from asyncreactor.testing._calls import Call
from asyncreactor.testing._context import step_context
from asyncreactor.testing._report import BrokenRollback, RollbackReport, Trial
from asyncreactor.testing._rollback import check_rollback
from asyncreactor.testing._sandbox import Sandbox

__all__ = [
    "BrokenRollback",
    "Call",
    "RollbackReport",
    "Sandbox",
    "Trial",
    "check_rollback",
    "step_context",
]
