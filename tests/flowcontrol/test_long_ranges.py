"""A long range shows a swinging pool's mean, its range and its share of time gated. Prometheus is real."""

import time

import pytest
from pytest import approx

from flowcontrol.history import cells, charts
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal
from tests.facts import facts_for
from tests.lab import manifests, reading

SECONDS = 7000
START = time.time() // 7200 * 7200 - 2 * 7200 + 1.7
END = START + SECONDS
DAY = 86_400
CYCLE = 300
LOW, HIGH = 0.2, 1.1
MEAN = (3 * LOW + HIGH) / 4
# At this length the step is the cycle itself, so one sample for each step would always see the same.
IN_TIME_WITH_THE_CYCLE = 7 * DAY


def lines(namespace, prefix, is_high):
    target = f'namespace="{namespace}",pod="qwen-epp-0"'
    for second in range(0, SECONDS + 1, 10):
        now = f"{START + second:.3f}"
        high = is_high(second)
        yield f'{prefix}flow_control_pool_saturation{{{target},inference_pool="qwen"}} {HIGH if high else LOW} {now}\n'
        yield f'{prefix}flow_control_queue_size{{{target},priority="-10"}} {40 if high else 0} {now}\n'


def swings(second):
    """For a quarter of the time."""
    return second % CYCLE >= CYCLE * 3 / 4


@pytest.fixture(scope="module")
def source(filled):
    return filled(
        [
            *lines("swing", "llm_d_epp_", swings),
            *lines("swing-old", "inference_extension_", swings),
            *lines("spike", "llm_d_epp_", lambda second: second == 3010),
        ]
    )


def past(source, name, length):
    pool = manifests.Pool(name, "qwen", manifests.HOLDBACK)
    facts = facts_for(pool, pool.epp(started=manifests.stamp(START - 600)))
    queries = (signals.POOL, signals.QUEUE, signals.QUEUE_SWING)
    window = reading.between(source, END - length, END, queries, name)
    assert not window.problem
    return PoolHistory(Timeline(facts), window, END - length, END)


def chart(drawn, title):
    return next(each for each in drawn.charts if each.title == title)


def extremes(line):
    return min(cells.known(line.low)), max(cells.known(line.high))


@pytest.mark.parametrize("name", ["swing", "swing-old"])
@pytest.mark.parametrize("length", [SECONDS, 6 * 3600, DAY, 30 * DAY, IN_TIME_WITH_THE_CYCLE])
def test_a_swing_is_its_mean_with_its_range_and_a_share_of_time_gated(source, name, length):
    drawn = charts.draw(past(source, name, length))
    saturation = chart(drawn, "Saturation and ceilings").lines[0]
    queue = chart(drawn, "Queued requests").lines[0]
    assert (cells.mean(saturation.values), extremes(saturation)) == (approx(MEAN, abs=0.03), (LOW, HIGH))
    assert (cells.mean(queue.values), extremes(queue)) == (approx(10, abs=1.5), (0, 40))
    band = chart(drawn, "When each band was gated").lines[0]
    opened, throttled, gated = map(cells.mean, band.shares)
    assert (gated, throttled, opened + gated) == (approx(0.25, abs=0.09), 0, approx(1, abs=0.001))
    assert int(band.remark.removeprefix("gated ").removesuffix("%")) == approx(25, abs=9)


def test_every_point_of_a_week_shows_the_swing(source):
    drawn = charts.draw(past(source, "swing", 7 * DAY))
    saturation = chart(drawn, "Saturation and ceilings").lines[0]
    gated = chart(drawn, "When each band was gated").lines[0].shares[2]
    assert cells.known(saturation.values)[1:-1] == approx([MEAN] * 6, abs=0.06)
    assert cells.known(gated)[1:-1] == approx([0.25] * 6, abs=0.1)


def test_one_sample_over_the_ceiling_is_kept_as_a_peak_and_is_next_to_no_time(source):
    drawn = charts.draw(past(source, "spike", 7 * DAY))
    band = chart(drawn, "When each band was gated").lines[0]
    assert extremes(chart(drawn, "Saturation and ceilings").lines[0]) == (LOW, HIGH)
    assert cells.known(band.values).count(2) == 1
    assert cells.mean(band.shares[2]) < 0.01


def test_a_short_range_shows_the_samples_themselves(source):
    drawn = charts.draw(past(source, "swing", 900))
    saturation = chart(drawn, "Saturation and ceilings").lines[0]
    assert (set(saturation.values) - {None}, saturation.low, drawn.is_summarised) == ({LOW, HIGH}, None, False)


def test_an_earlier_capture_has_a_mean_of_its_samples_and_labelled_peaks_of_its_queues(source):
    history = past(source, "swing", DAY)
    kept = {Signal.SATURATION, Signal.SATURATION_PEAK, Signal.QUEUED}
    for _, target in history.window.targets():
        for table in target.values():
            table.columns = {column: values for column, values in table.columns.items() if column[0] in kept}
    drawn = charts.draw(PoolHistory(history.timeline, history.window, history.start, history.end))
    assert cells.mean(chart(drawn, "Saturation and ceilings").lines[0].values) == approx(MEAN, abs=0.05)
    assert chart(drawn, "Queued requests").note == "The peak of each point."
