"""Buckets that are not asked for must never change an answer."""

from array import array
from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from flowcontrol.prometheus.buckets import Buckets
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Table

BOUNDS = ("0.1", "0.5", "1", "2.5", "10", "60", "+Inf")
TARGET = "llm", "epp"


def answering(by_band, asked):
    """`by_band` has the events that fall into each bucket."""

    def fetch(builder):
        asked.append(builder.skipped_bounds)
        table = Table([0])
        for band, events in enumerate(by_band):
            for bound, count in zip(BOUNDS, accumulate(events), strict=True):
                if bound not in builder.skipped_bounds:
                    table.columns["wait_bucket", str(band), bound] = array("d", [count])
        return {TARGET: table}

    return fetch


@given(st.lists(st.lists(st.lists(st.sampled_from([0, 0, 0, 0, 3]), min_size=7, max_size=7), max_size=2), max_size=6))
def test_each_answer_is_that_of_all_buckets_whatever_came_before(answers):
    buckets = Buckets()
    for by_band in answers:
        fetch = answering(by_band, [])
        assert buckets.fetch("pool", fetch, QueryBuilder())[TARGET].columns == fetch(QueryBuilder())[TARGET].columns


def test_idle_buckets_are_skipped_until_an_event_falls_into_one():
    buckets, asked = Buckets(), []
    usual, with_outlier = [0, 0, 9, 0, 0, 0, 0], [0, 0, 9, 0, 1, 0, 0]
    for events in (usual, usual, with_outlier, usual):
        buckets.fetch("pool", answering([events], asked), QueryBuilder())
    wide = ("0.1", "2.5", "10", "60")
    assert asked == [(), wide, wide, (), ("0.1", "60")]
