import contextlib

import pytest

from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.lab.prometheus import Prometheus
from tests.lab.victoria import Victoria


@pytest.fixture(scope="module", params=[Prometheus, Victoria], ids=["prometheus", "victoria-metrics"])
def filled(request, tmp_path_factory):
    """Starts each back end in turn with some OpenMetrics lines, and gives Poolwatch's reader of it."""
    with contextlib.ExitStack() as running:

        def filled(lines):
            server = request.param(tmp_path_factory.mktemp("back-end"))
            server.fill(lines)
            running.enter_context(server)
            reader = fetch.Prometheus(client.Client(client.Connection(server.url, timeout_seconds=60)), QueryBuilder())
            reader.measure_skew()
            return reader

        yield filled
