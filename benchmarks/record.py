"""What a busy pool costs to record and to view. Run it with `python -m benchmarks.record`; DATABASE_URL is honoured.

The recorder and the page's view run in this process, on a new database. Only Prometheus is a server.
"""
# ruff: noqa: E402 - Models can be imported only once Django is set up.

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
django.setup()

from django.db import connection
from django.test import RequestFactory
from pydantic import TypeAdapter

from benchmarks import exporter, week
from dashboard.access.reader import Reader, Shared
from dashboard.access.rights import AllRights
from dashboard.models import Revision
from dashboard.pool import history
from dashboard.record.recorder import Recorder
from dashboard.snapshot import Snapshot
from dashboard.sources.cluster import ClusterSource, CollectedSource
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests import churn
from tests.dashboard.inprocess import standins
from tests.lab.prometheus import Prometheus

POOL_PODS = 500
CHANGES = 2400
VIEWERS = 3
MANY_ROWS = 250_000


def _pools():
    """A large pool and a small one."""
    return [churn.large_pool(pods, *exporter.key(index)) for index, pods in enumerate((POOL_PODS, 2))]


def _stored_bytes():
    """The whole database, with its rows' overhead, its indexes and its free room."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            return cursor.execute("SELECT pg_database_size(current_database())").fetchone()[0]
        return cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def record_churn(end):
    """One pod changes readiness each second."""
    recorder = Recorder([], retention_days=30)
    recorder.prepare()
    facts, _ = _pools()
    states = churn.churned(facts, CHANGES)
    before, began = _stored_bytes(), time.process_time()
    # Times of the wall clock have a fraction, which takes more room.
    churn.record(recorder, states, end - CHANGES + 0.123456)
    each, cpu = (_stored_bytes() - before) / CHANGES, (time.process_time() - began) / CHANGES
    return f"{each:,.0f} bytes and {1000 * cpu:.1f} CPU-ms for each change"


def add_many_rows(end):
    """Full copies of the small pool, as the first release stored them, one every two seconds."""
    _, facts = _pools()
    text = TypeAdapter(type(facts)).dump_json(replace(facts, replicas=(), routes=(), objectives=())).decode()
    same = {
        "source": churn.HERE.source,
        "uid": facts.uid,
        "namespace": facts.namespace,
        "name": facts.name,
        "is_open": False,
    }
    for first in range(end - 2 * MANY_ROWS, end, 10_000):
        starts = range(first, first + 10_000, 2)
        Revision.objects.bulk_create(Revision(**same, start=start, end=start + 2, facts=text) for start in starts)
    return f"{MANY_ROWS:,} rows added"


def view(url, index, query, viewers):
    """Each viewer asks for the pool page's history at the same time."""
    pools = _pools()
    prometheus = fetch.Prometheus(client.Client(client.Connection(url, timeout_seconds=120)), QueryBuilder())
    cluster = ClusterSource(standins.FedCluster(standins.ApiServer()), prometheus if url else None, QueryBuilder())
    shared = Shared(CollectedSource(cluster, lambda: {each.key: each for each in pools}, time), Snapshot, time)

    def ask(asked):
        request = RequestFactory().get("/", asked)
        request.reader = Reader(shared, None, AllRights())
        return history.charts(request, pools[index].namespace, pools[index].name).text

    # A serving process has loaded its templates long before.
    ask({"to": 1e9, "range": "5m"})
    began = time.process_time()
    with ThreadPoolExecutor(viewers) as threads:
        list(threads.map(ask, [query] * viewers))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.process_time() - began:.2f} CPU-s, {peak:,.0f} MB at the process's peak"


def measure(title, work, *arguments):
    """Each in a new process, so that it has a peak of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(f"{title}: {process.submit(work, *arguments).result()}", flush=True)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    end = int(time.time()) // 60 * 60
    with tempfile.TemporaryDirectory() as folder:
        os.environ["POOLWATCH_DATA_DIR"] = folder
        prometheus = Prometheus(Path(folder, "prometheus"))
        week.fill(prometheus, 1, end)
        measure(f"One pod of {POOL_PODS} changes readiness", record_churn, end)
        with prometheus:
            measure(f"{VIEWERS} viewers of its hour", view, prometheus.url, 0, {"to": end, "range": "1h"}, VIEWERS)
        measure("Another pool", add_many_rows, end)
        measure("The first pool, a quiet hour", view, "", 0, {"to": end - 86_400, "range": "1h"}, 1)
        measure("The other pool, 15 minutes", view, "", 1, {"to": end - 86_400}, 1)
        measure("The other pool, 7 days", view, "", 1, {"to": end, "range": "7d"}, 1)


if __name__ == "__main__":
    main()
