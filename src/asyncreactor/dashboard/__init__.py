"""A web view of a runtime's runs. It needs the `dashboard` extra."""

from asyncreactor.dashboard.access import Action, Authorize
from asyncreactor.dashboard.app import create_dashboard

__all__ = ["Action", "Authorize", "create_dashboard"]
