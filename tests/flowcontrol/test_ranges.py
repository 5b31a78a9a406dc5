"""How sure a forecast is, and what the verdicts make of that."""

import pytest

from flowcontrol.diagnosis import goals
from flowcontrol.epp.config import loader
from flowcontrol.forecast import outcomes, tally
from flowcontrol.forecast.caveats import Caveats
from flowcontrol.forecast.outcomes import BandForecast, Forecast, Spread
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import judging, review, sizing
from flowcontrol.whatif.review import File
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.undecided import CannotTell
from tests.flowcontrol.test_batching import ROWS, measured
from tests.flowcontrol.test_cannot_tell import counting

CAPACITY = measured(40).finished_per_second
CONFIG = loader.load(counting(40))


def load(share_of_capacity, **keys):
    traffic = [{"priority": 0, "per_second": share_of_capacity * CAPACITY}]
    return Workload(**{"endpoints": 1, "slots": 40, "engine": ROWS, "duration_seconds": 120, "traffic": traffic} | keys)


def figure(workload, name="ttft_p95", config=CONFIG):
    return outcomes.forecast(config, workload, range(3)).band(0).figures[name]


def test_a_range_is_narrow_well_inside_the_measured_loads_and_wide_at_the_knee():
    calm, knee = figure(load(0.45)), figure(load(0.93))
    assert calm.least < calm.low <= calm.mean <= calm.high < calm.most < 3 * calm.least
    assert knee.most > 10 * knee.least


def test_a_range_widens_beyond_the_measured_loads():
    def width(callers):
        clients = [{"priority": 0, "open_requests": callers}]
        found = figure(
            load(0, traffic=[], clients=clients, slots=400, duration_seconds=30), "itl_mean", loader.load("")
        )
        return found.most / found.least

    assert width(20) == pytest.approx(1.15 / 0.85, rel=0.03)
    assert width(300) > 1.3 * width(20)


def test_stated_service_times_are_doubted_only_if_asked():
    stated, doubted = (
        figure(load(0.3, engine=[], service_seconds=1, **keys), "latency_mean") for keys in ({}, {"engine_doubt": 0.2})
    )
    assert (stated.least, stated.most) == (stated.low, stated.high)
    assert (doubted.least, doubted.most) == pytest.approx((0.8, 1.2), rel=0.05)


def test_doubt_in_the_traffic_moves_what_is_sent():
    sent = figure(load(0.4, traffic_doubt=0.3), "sent")
    assert (sent.least / sent.mean, sent.most / sent.mean) == pytest.approx((0.7, 1.3), rel=0.1)


@pytest.mark.parametrize(("share", "outcome"), [(0.45, "passes"), (0.93, "cannot tell"), (1.5, "fails")])
def test_a_goal_is_met_only_at_the_bad_end_and_missed_only_at_the_good_end(share, outcome):
    traffic = Traffic(load(share, slots=400), "a workload")
    found = review.review(File(counting(400)), File(counting(40)), traffic, goals.parse_all(["0:ttft_p95=1s"]), None)
    assert found.outcome == outcome
    if outcome == "cannot tell":
        assert "may meet or miss its goal of TTFT p95 at most 1 s" in found.cannot_tell[0]
        assert f"--max-concurrency 40 --request-rate {share * CAPACITY:.3g}" in found.cannot_tell[1]


def with_wait(mean, least, beyond=()):
    figures = dict.fromkeys(tally.FIGURE_NAMES) | {"total_wait_mean": Spread(mean, mean, mean, least, mean)}
    return Forecast([BandForecast(0, figures, [])], [], 1, Caveats(beyond_measured=beyond))


@pytest.mark.parametrize(("least", "beyond", "is_sure"), [(0.1, (), True), (2, ("far",), True), (0.1, ("far",), False)])
def test_a_regression_beyond_the_measured_loads_must_hold_at_the_good_end(least, beyond, is_sure):
    verdict = judging.compare(with_wait(0.2, 0.1), with_wait(3, least, beyond), [])
    assert (bool(verdict.regressions), bool(verdict.doubts)) == (is_sure, not is_sure)


def test_sizes_go_by_the_bad_end():
    stated = goals.parse_all(["0:ttft_p95=1s"])
    sure, doubted = (
        sizing.size(CONFIG, load(4.5, engine_doubt=doubt, duration_seconds=60), stated) for doubt in (0, 0.3)
    )
    assert (sure.endpoints, doubted.endpoints) == (5, 6)
    assert "With 5, priority 0 may have a TTFT p95" in doubted.summary


def test_a_goal_within_the_doubt_of_an_idle_pool_has_no_size():
    idle = figure(load(0.02), "latency_mean")
    with pytest.raises(CannotTell, match="However many endpoints"):
        sizing.size(CONFIG, load(0.02), [goals.Goal(0, "latency_mean", idle.mean)])
