from dataclasses import replace

import pytest

from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.forecast.outcomes import BandForecast, Forecast, Spread
from flowcontrol.whatif import trust
from flowcontrol.whatif.estimate import Observed


def band(priority, **means):
    return BandForecast(priority, {name: Spread.exactly(mean) for name, mean in means.items()}, [])


FORECAST = Forecast(
    bands=[
        band(100, throughput=3, dispatched_share=1, wait_mean=0.01, engine_wait_mean=0),
        band(0, throughput=1, dispatched_share=0.8, wait_mean=10, engine_wait_mean=4),
    ],
    saturations=[],
    seeds=1,
)
# The wait in a pod is the whole pool's: (3 * 0 + 1 * 4) / 4.
OBSERVED = {
    100: Observed(throughput=3, lost_share=0, wait_mean=0.01, engine_wait_mean=1),
    0: Observed(throughput=1, lost_share=0.2, wait_mean=10, engine_wait_mean=1),
}


@pytest.mark.parametrize(
    ("priority", "difference", "matches"),
    [
        (0, {}, True),
        (0, {"lost_share": 0.24}, True),
        (0, {"lost_share": 0.26}, False),
        (0, {"wait_mean": 14}, True),
        (0, {"wait_mean": 6}, False),
        (0, {"engine_wait_mean": 4}, False),
        (100, {"wait_mean": 0.2}, True),
        (100, {"wait_mean": 0.3}, False),
    ],
)
def test_a_forecast_matches_when_losses_and_both_waits_are_close(priority, difference, matches):
    observed = OBSERVED | {priority: replace(OBSERVED[priority], **difference)}
    assert trust.all_match(trust.check_forecast(FORECAST, observed)) is matches


def test_a_band_that_the_forecast_lacks_does_not_match():
    (check,) = trust.check_forecast(FORECAST, {-10: OBSERVED[100]})
    assert check.lost_share is None
    assert not check.matches


def test_only_some_findings_make_saturation_misleading():
    overloaded = Finding(code="overloaded", severity="critical", summary="", step="", runbook="")
    stale = replace(overloaded, code="stale-endpoints", effects=frozenset({Effect.SATURATION_MISLEADS}))
    assert trust.misleading_finding([overloaded, stale]) == "stale-endpoints"
    assert trust.misleading_finding([overloaded]) is None


def test_what_lies_in_a_forecasts_range_matches():
    figures = band(0, throughput=1, dispatched_share=1, wait_mean=1, engine_wait_mean=0).figures
    wide = BandForecast(0, figures | {"wait_mean": Spread(1, 1, 1, 0.5, 9)}, [])
    checks = [
        trust.check_forecast(Forecast([wide], [], 1), {0: Observed(1, 0, wait, 0)})[0].matches for wait in (8, 10)
    ]
    assert checks == [True, False]
