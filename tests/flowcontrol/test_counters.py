"""The one rule by which a counter's increase is taken."""

from array import array
from math import nan

import pytest

from flowcontrol.measures import counters
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Table


def increases(*series, began=None):
    table = Table(range(10, 10 * len(series[0]) + 1, 10))
    table.columns = {(Signal.OUTCOMES, "0", str(index)): array("d", each) for index, each in enumerate(series)}
    totals = counters.running_totals(counters.from_start(table, began), [Signal.OUTCOMES])
    return [each[-1] - each[0] for each in totals.values()]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        pytest.param([[5, 7, 12]], [7], id="steady"),
        pytest.param([[5, 7, 12], [nan, 200, 200]], [7, 200], id="a first event counts from zero"),
        pytest.param([[5, nan, 12]], [7], id="a hole loses nothing"),
        pytest.param([[500, 600, 30, 40]], [140], id="a restart counts from zero"),
        pytest.param([[500, 600, 30], [4, 4, 9]], [130, 9], id="a restart resets a series that did not fall"),
        pytest.param([[500, 600, 30, 90], [70, 70, 70, 70]], [190, 0], id="a series that lingers is not counted again"),
        pytest.param([[500, 600, 30, 90], [70, 70, 70, 5]], [190, 5], id="and starts from zero once it moves"),
        pytest.param([[9000, 9010, 3000, 3010]], [20], id="a sum that loses most of its series is no flood"),
        pytest.param([[500, 600, 590, 610]], [120], id="a sum that loses one of its series has not restarted"),
    ],
)
def test_an_increase(series, expected):
    assert increases(*series) == expected


def test_the_first_scrape_counts_only_if_the_process_began_in_sight():
    assert (increases([5, 7]), increases([5, 7], began=3)) == ([2], [7])


@pytest.mark.parametrize(
    ("levels", "restarted", "grown"),
    [
        ([0, 5, 12, 12], (), [0, 5, 7, 0]),
        ([0, 1, 0, 1], (), [0, 0, 0, 0]),
        ([0, 1, 1, 1], (), [0, 1, 0, 0]),
        ([40, 39, 40, 45], (), [0, 0, 0, 5]),
        ([40, 3, 8, 8], (1,), [0, 3, 5, 0]),
        ([0, 0, 90_000, 90_004], (), [0, 0, 0, 4]),
    ],
    ids=["steady", "a race", "one that stays", "a dip", "a restart", "a series that was missing"],
)
def test_a_difference_of_counters_counts_only_what_stays(levels, restarted, grown):
    assert counters.rises(levels, [20] * len(levels), restarted) == grown
