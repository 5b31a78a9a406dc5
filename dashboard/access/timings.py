"""A pool's timings at the moment that a request asks for. The pages and the API share them."""

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.forms import asked_moment
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.latency.series import Series
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import BUCKETS_LIFE_SECONDS
from flowcontrol.spans import Span
from pools.facts import PoolKey


def of_moment(request: Request, key: PoolKey, queries: tuple[Query, ...]) -> tuple[Assessment, Series, float]:
    reader = request.reader
    asked = asked_moment(request.GET)
    pool = reader.pool(key, asked)
    at = asked or times.shared_now(reader.now())
    timeline = reader.timeline(key, Span(at - BUCKETS_LIFE_SECONDS, at)).timeline
    return pool, Series(timeline, reader.read(requests.timings_at(timeline, queries, at)), at), at
