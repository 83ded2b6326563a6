from tests.gates.harness import site

__all__ = ["site"]
