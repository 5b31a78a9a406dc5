"""Simulated stacks in a real Prometheus, and how Poolwatch judges them."""

import time
from contextlib import contextmanager
from functools import partial

from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.read import read
from flowcontrol.prometheus.request import Request
from flowcontrol.review import close_look
from tests.facts import facts_for
from tests.lab import manifests
from tests.lab.prometheus import Prometheus

END = time.time() // 60 * 60 - 7200


@contextmanager
def serving(folder, stacks):
    server = Prometheus(folder)
    server.fill(line for stack in stacks for line in stack.lines(END))
    with server:
        yield server


def reader_of(server):
    connection = client.Connection(server.url, timeout_seconds=60)
    return partial(read, fetch.Prometheus(client.Client(connection), QueryBuilder()))


def pool_of(name, **keys):
    return manifests.Pool(name, pods=4, **keys)


def facts_with(pool, *objects, goals=""):
    objective = manifests.marked(pool.objective(100), annotations={"poolwatch/goals": goals})
    return facts_for(pool, pool.epp(started=manifests.stamp(END - 7200)), objective, *objects)


def judge(reader, facts, at=END):
    window = reader(Request.moment(at, [facts.namespace]))
    pool = assess(facts, window, at)
    if pool.strain:
        pool = assess(facts, window, at, why=close_look.look(reader, pool, lambda _: None, at))
    assert not pool.failed_rules and not window.problem
    return pool


def roots(pool):
    return [finding.code for finding in pool.findings if finding.severity != "info" and not finding.caused_by]
