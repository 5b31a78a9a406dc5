"""The scrape interval, from the times of samples."""

import pytest

from flowcontrol.measures import cadence

FAST = list(range(0, 101, 5))


@pytest.mark.parametrize(
    ("later", "time", "seconds"),
    [
        pytest.param([130, 160, 190], 110, 30, id="first gap of a longer interval"),
        pytest.param([130, 160, 190], 140, 30, id="last gap but one"),
        pytest.param([130, 160, 190], 170, 30, id="last gap"),
        pytest.param([130, 135, 140], 110, 5, id="an outage"),
        pytest.param([130], 110, 5, id="an outage that has just ended"),
        pytest.param([400, 700], 500, 5, id="a lone sample between long outages"),
    ],
)
def test_a_longer_interval_is_told_from_an_outage(later, time, seconds):
    assert cadence.interval_around(FAST + later, time) == seconds
