"""Short ways to read series in a test."""

from flowcontrol.prometheus import signals
from flowcontrol.prometheus.read import read
from flowcontrol.prometheus.request import Request, Scope
from flowcontrol.spans import Span


def moment(prometheus, at, *namespaces):
    return read(prometheus, Request.moment(at, namespaces))


def between(prometheus, start, end, queries, *namespaces):
    """The saturation and the queries' tables."""
    return read(prometheus, Request((signals.SATURATION, *queries), Span(start, end), Scope.of_epps(namespaces)))
