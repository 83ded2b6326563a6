"""Listeners for monitoring systems. Each module needs the extra of the same name.

from asyncreactor.observe.otel import Tracing
from asyncreactor.observe.prometheus import Metrics
"""
