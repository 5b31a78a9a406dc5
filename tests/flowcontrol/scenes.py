"""Pools that have each been in one state for five minutes, read from a real Prometheus."""

import time

from flowcontrol.diagnosis.assess import assess
from flowcontrol.diagnosis.causes import Why
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.facts import facts_for
from tests.lab import reading
from tests.lab.epp import Epp
from tests.lab.manifests import stamp
from tests.lab.prometheus import Prometheus, recorded

START = time.time() // 60 * 60 - 7200
END = START + 300
USUAL_PACE = Why(is_pace_usual=True)


def window_of(folder, epps, other_lines=()):
    """`epps` holds the fields of an Epp by its namespace."""
    lines = [line for name, fields in epps.items() for line in recorded(Epp(name, **fields), START, END - 5)]
    server = Prometheus(folder)
    server.fill([*lines, *other_lines])
    with server:
        return reading.moment(fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder()), END)


def judge(window, pool, *objects, **access):
    assessed = assess(
        facts_for(pool, pool.epp(started=stamp(START - 600)), *objects, **access), window, END, why=USUAL_PACE
    )
    assert not assessed.failed_rules
    return assessed


def by_code(assessed):
    return {finding.code: finding for finding in assessed.findings}
