"""One activity for each kind of node. Importing a module registers its kind."""

from asyncreactor.execution.nodes import interrupt, scope, sleep, spawn, step, switch

__all__ = ["interrupt", "scope", "sleep", "spawn", "step", "switch"]
