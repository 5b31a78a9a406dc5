"""The panel's jobs give no verdict that rests on an assumption which flatters it."""

import pytest

from flowcontrol.diagnosis import goals
from flowcontrol.epp.config import detectors
from flowcontrol.whatif import worker
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.estimate import Changes, Demand, Estimate, Observed
from flowcontrol.whatif.scenario import STARTING_CONFIG, Baseline, Scenario
from flowcontrol.whatif.undecided import CannotTell
from flowcontrol.whatif.worker import ForecastComparison

OBSERVED = {0: Observed(throughput=20, lost_share=0, wait_mean=0, engine_wait_mean=0)}


def counting(limit):
    plugins = f"plugins: [{{type: concurrency-detector, parameters: {{maxConcurrency: {limit}}}}}]\n"
    return STARTING_CONFIG + plugins + "flowControl: {saturationDetector: {pluginRef: concurrency-detector}}\n"


def limit_of(limit):
    return Scenario(detector=Choice(detectors.CONCURRENCY, {"maxConcurrency": limit}))


def perform(task, scenario=None, *, running=STARTING_CONFIG, changes=None, stated="", slots=13, **estimated):
    """Ten pods, each of which runs 8 requests."""
    estimate = Estimate(30, {0: Demand([20], 4)}, slots, observed=OBSERVED, seen_running=8, **estimated)
    baseline = Baseline(running, objectives=(0,), endpoints=10, is_pool=True)
    job = worker.ForecastRequest(
        task, baseline, scenario or Scenario(), estimate, changes or Changes(), 1, goals.parse_all([stated])
    )
    return worker.perform(job, lambda share: None)


@pytest.mark.parametrize("task", ["forecast", "size"])
def test_a_limit_above_the_assumed_slots_is_not_judged(task):
    result = perform(task, limit_of(100))
    assert isinstance(result, CannotTell)
    assert "100 requests into a pod at once, but the pods were seen to run only 8. Load-test" in str(result)


@pytest.mark.parametrize(
    ("running", "scenario", "is_judged"),
    [
        (STARTING_CONFIG, limit_of(13), True),
        (counting(100), limit_of(50), True),
        (counting(13), Scenario(detector=Choice(detectors.UTILIZATION)), False),
        (STARTING_CONFIG, Scenario(detector=Choice(detectors.UTILIZATION, {"queueDepthThreshold": 50})), False),
        (STARTING_CONFIG, Scenario(detector=Choice(detectors.UTILIZATION, {"kvCacheUtilThreshold": 0.7})), True),
    ],
    ids=["at the slots", "lowered", "no count", "longer queue", "less cache"],
)
def test_only_a_candidate_that_lets_more_in_is_in_doubt(running, scenario, is_judged):
    assert isinstance(perform("forecast", scenario, running=running), ForecastComparison if is_judged else CannotTell)


def test_typed_slots_are_taken_at_their_word():
    assert isinstance(perform("forecast", limit_of(100), changes=Changes(slots=100)), ForecastComparison)


@pytest.mark.parametrize("task", worker.TASKS)
def test_a_pool_with_prefill_pods_is_not_judged(task):
    assert "prefills and decodes on separate pods" in str(perform(task, has_prefill_pods=True))


def test_a_guessed_service_time_judges_nothing_until_it_is_typed():
    assert "how long the pool's requests run" in str(perform("size", guesses_service=True))
    assert perform("size", guesses_service=True, changes=Changes(service_seconds={0: 4})).endpoints >= 7


def test_pods_are_not_taken_to_keep_their_speed_up_to_a_limit_that_means_none():
    pool = {"running": counting(1000), "slots": 1000}
    # They were seen at 8, so 24 is believed, and 80 requests run.
    assert perform("size", **pool).endpoints == 4
    assert isinstance(perform("forecast", Scenario(endpoints=4), **pool), ForecastComparison)
    assert "Each pod would run 80 requests at once" in str(perform("forecast", Scenario(endpoints=1), **pool))


def test_goals_that_even_such_pods_miss_are_missed():
    result = perform("forecast", Scenario(endpoints=1), running=counting(40), slots=40)
    assert result.verdict.missed


def test_the_prefill_counts_against_a_goal_for_the_first_token():
    (missed,) = perform("forecast", stated="0:ttft_p95=500ms", prefill_seconds=0.7).verdict.missed
    assert missed.candidate.value == pytest.approx(0.7, abs=0.1)


def test_fixed_slots_say_nothing_of_the_time_between_tokens():
    result = perform("size", stated="0:itl_p95=50ms")
    assert isinstance(result, CannotTell) and "inter-token latency" in str(result)
