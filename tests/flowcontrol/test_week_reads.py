"""A week is read more cheaply than a few hours, and holds the same. The back end is real."""

import math
import time
from dataclasses import replace

import pytest
from pytest import approx

from flowcontrol.history import cells, charts
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.epp import NEW, OLD

HOUR = 3600
SECONDS = 14 * HOUR
START = time.time() // 7200 * 7200 - 18 * HOUR + 1.7
END = START + SECONDS
WEEK_AGO = END - 7 * 86_400
# It does not divide a week's step, so rows that were timed by their steps would give an uneven rate.
SCRAPE_SECONDS = 60
GAP = range(5 * HOUR, 6 * HOUR)
QUERIES = (signals.POOL, signals.TRAFFIC, signals.QUEUE, signals.QUEUE_SWING, signals.FAILING)


def lines(namespace, prefixes_at=lambda second: (OLD, NEW), replica=""):
    """Two requests a second. Ten are queued, by a different tenant at every other scrape."""
    target = f'namespace="{namespace}",pod="qwen-epp-0"' + (f',replica="{replica}"' if replica else "")
    for second in range(20 if replica == "b" else 0, SECONDS + 1, SCRAPE_SECONDS):
        now = f"{START + second:.3f}"
        yield f"up{{{target}}} {int(second not in GAP)} {now}\n"
        for prefix in () if second in GAP else prefixes_at(second):
            flow = f'{target},priority="-10"'
            tenant = second // SCRAPE_SECONDS % 2
            yield f"{prefix}info{{{target}}} 1 {now}\n"
            yield f'{prefix}flow_control_pool_saturation{{{target},inference_pool="qwen"}} 0.3 {now}\n'
            yield f'{prefix}flow_control_queue_size{{{flow},fairness_id="{tenant}"}} 10 {now}\n'
            waits = f"{prefix}flow_control_request_queue_duration_seconds_count"
            yield f'{waits}{{{flow},outcome="Dispatched"}} {2 * second} {now}\n'
        if second not in GAP:
            yield f'{NEW}ready_endpoints{{{target},name="qwen"}} 2 {now}\n'


@pytest.fixture(scope="module")
def source(filled):
    upgraded = lines("upgraded", lambda second: (OLD,) if second < GAP.start else (OLD, NEW))
    return filled([*lines("steady"), *upgraded, *lines("paired", replica="a"), *lines("paired", replica="b")])


def week(source, name):
    window = reading.between(source, WEEK_AGO, END, QUERIES, name)
    assert not window.problem
    return window


def first_lines(source, name):
    pool = manifests.Pool(name, "qwen", manifests.HOLDBACK)
    facts = facts_for(pool, pool.epp(started=manifests.stamp(START - 600)))
    drawn = charts.draw(PoolHistory(Timeline(facts), week(source, name), WEEK_AGO, END))
    return drawn.times, {chart.title: chart.lines[0] for chart in drawn.charts if chart.lines}


def test_it_holds_the_rows_that_one_query_would_give(source):
    window = week(source, "steady")
    builder = replace(source.builder.within(["steady"]), step=window.step)
    ((key, whole),) = source.grid(signals.TRAFFIC, START - 600, END, builder).items()
    table = window.table(key, TableName.TRAFFIC)
    assert (table.times, table.columns) == (whole.cut(0, END).times, whole.cut(0, END).columns)


@pytest.mark.parametrize("name", ["steady", "upgraded", "paired"])
def test_a_steady_pool_is_steady_and_its_gap_shows(source, name):
    times, drawn = first_lines(source, name)
    arrivals = drawn["Arrivals and dispatches"]
    assert (min(cells.known(arrivals.low)), max(cells.known(arrivals.high))) == approx((2, 2), abs=0.01)
    for title in ("Saturation and ceilings", "Arrivals and dispatches", "Queued requests"):
        values = drawn[title].values
        at_hours = [values[next(n for n, time in enumerate(times) if time > START + h * HOUR)] for h in (2, 5.4, 9)]
        assert [value is None for value in at_hours] == [False, True, False]


@pytest.mark.parametrize("name", ["steady", "paired"])
def test_the_mean_queue_counts_a_tenant_only_while_it_has_a_series(source, name):
    _, drawn = first_lines(source, name)
    assert set(cells.known(drawn["Queued requests"].values)) == {10}


def test_a_twice_scraped_pool_keeps_its_gauges_and_its_failed_scrapes(source):
    window = week(source, "paired")
    key = "paired", "qwen-epp-0"
    ((_, ready),) = window.table(key, TableName.POOL).series(Signal.READY)
    assert {value for value in ready if not math.isnan(value)} == {2}
    failures = window.table(key, TableName.FAILING).times
    assert (failures[0] - START, failures[-1] - START) == approx((GAP.start, GAP.stop), abs=window.step + 60)


def test_the_clock_is_asked_once_for_each_measurement(source, monkeypatch):
    asked = []
    instant = source.client.instant
    monkeypatch.setattr(source.client, "instant", lambda query: asked.append(query) or instant(query))
    source.measure_skew()
    assert (asked, source.skew) == (["time()"], 0)
