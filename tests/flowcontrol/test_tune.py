"""A tuning's set-up, held against forecasts of its own exported text."""

from dataclasses import replace

import pytest
import yaml

from flowcontrol.diagnosis import goals
from flowcontrol.epp import builds
from flowcontrol.epp.config import loader
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import judging
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.tune import curve, loads, objectives, search
from flowcontrol.whatif.tune.advice import Advice
from flowcontrol.whatif.tune.loads import Loads
from flowcontrol.whatif.tune.objectives import Target
from flowcontrol.whatif.undecided import CannotTell
from pools.facts import Objective
from tests.flowcontrol.test_batching import ROWS, measured
from tests.flowcontrol.test_cannot_tell import counting

OFF = "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nplugins:\n- type: queue-scorer # kept\n"
CALM = [{"priority": 100, "per_second": 2}, {"priority": -10, "per_second": 3}]
SLOTS = {"endpoints": 2, "slots": 8, "service_seconds": 2, "duration_seconds": 120, "traffic": CALM}
BATCHING = {"endpoints": 1, "slots": 40, "engine": ROWS, "tokens_cv": 0.3, "duration_seconds": 120, "traffic": CALM}


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(loads, "MOST_REQUESTS", 1500)
    monkeypatch.setattr(curve, "_LEAST_REQUESTS", 400)


def tuned(pool, *stated, text=OFF, build=builds.DEFAULT, target=None, **keys):
    workload = Workload(**pool | keys)
    baseline = Baseline(text, tuple(workload.priorities), workload.endpoints, build)
    tuning = search.tune(Comparison(baseline, Scenario()), workload, goals.parse_all(stated))
    return Advice(tuning, baseline, target or Target())


def test_a_pool_with_flow_control_off_gets_a_set_up_that_holds_under_a_flood():
    stated = ["100:wait_p99=300ms"]
    advice = tuned(SLOTS, *stated)
    assert (advice.verdict, advice.tuning.setup.limit, advice.tuning.limit_today) == ("meets", 8, None)
    assert "# kept" in advice.config_text
    assert "under the overload" in advice.about_today

    flood = Workload(**SLOTS | {"traffic": [CALM[0], {"priority": -10, "per_second": 40}], "duration_seconds": 600})

    def waits(text):
        config = loader.load(text, builds.DEFAULT)
        assert not config.errors
        return judging.measured(outcomes.forecast(config, flood, range(5, 8)).band(100), "wait_p99")

    # In calm any ceiling would do.
    assert waits(advice.config_text) <= 0.3 < waits(counting(8))
    assert 0.5 <= advice.tuning.setup.min_ceiling <= 0.8


def test_the_curve_is_that_of_the_engine():
    points = {point.limit: point for point in tuned(BATCHING, text=counting(12)).tuning.curve}
    for limit in (12, 40):
        row = measured(limit)
        assert points[limit].throughput == pytest.approx(limit / row.latency_seconds, rel=0.08)
        assert points[limit].itl_mean == pytest.approx(row.running_seconds / 100, rel=0.08)
    assert points[60].throughput == pytest.approx(points[40].throughput, rel=0.08)
    assert points[60].ttft_mean > 5 * points[40].ttft_mean


def test_a_goal_for_the_time_between_tokens_lowers_the_limit():
    advice = tuned(BATCHING, "0:itl_mean=17ms", traffic=[{"priority": 0, "per_second": 3}])
    # At the bad end, a step takes 16.6 ms with 25 requests in it, and 17.5 ms with 30.
    assert (advice.verdict, advice.tuning.setup.limit) == ("meets", 25)
    assert "but miss more goals" in advice.reasons["limit"]


def test_the_limit_stays_below_what_fills_the_kv_cache():
    advice = tuned(BATCHING, kv_cache_tokens=11_000)
    assert 14 <= advice.tuning.setup.limit < 20
    assert advice.tuning.curve[-1].preempts and not advice.advised.preempts


@pytest.mark.parametrize(("text", "most"), [(counting(20), 60), (counting(100), 100), (OFF, 256)])
def test_the_limit_goes_only_a_step_beyond_what_was_measured_or_is_in_force(text, most):
    assert tuned(BATCHING, text=text, slots=256).tuning.highest_limit == most


def test_a_goal_that_nothing_meets_starves_no_band():
    advice = tuned(BATCHING, "100:ttft_p95=1ms")
    assert (advice.verdict, advice.tuning.setup.limit >= 35, advice.tuning.setup.min_ceiling >= 0.9) == (
        "misses",
        True,
        True,
    )
    assert advice.summary.startswith("No set-up that was tried meets the goals")


def test_the_peak_counts_though_the_mean_is_calm():
    burst = {"priority": 100, "per_second": 12, "from_second": 1000, "until_second": 1120}
    workload = Workload(**SLOTS | {"traffic": [*CALM, burst], "duration_seconds": 3000})
    assert sum(each.per_second for each in Loads(workload).peak().traffic) == pytest.approx(17)
    advice = tuned(SLOTS, "100:wait_p99=1s", traffic=[*CALM, burst], duration_seconds=3000)
    assert advice.verdict == "misses"
    assert any(each.startswith("At the peak, priority 100") for each in advice.shortfalls)


@pytest.mark.parametrize(
    "source",
    [
        {"traffic": [], "clients": [{"priority": 100, "open_requests": 3}, {"priority": -10, "open_requests": 60}]},
        {"traffic": [], "trace": [Request(index / 3, 100 if index % 2 else -10, 2.0) for index in range(300)]},
    ],
    ids=["callers that wait", "a trace"],
)
def test_any_workload_can_be_tuned(source):
    advice = tuned(SLOTS, "100:wait_p99=1s", **source)
    assert (advice.verdict, advice.tuning.setup.limit) == ("meets", 8)
    overload = advice.tuning.outcomes[-1].forecast
    assert overload.band(-10).mean("sent") > 1.2 * overload.band(-10).mean("served_per_second") * 60


def test_long_prompts_get_a_limit_on_tokens():
    traffic = [CALM[0], {"priority": -10, "per_second": 0.5, "prompt_tokens": 20_000, "output_tokens": 10}]
    advice = tuned(BATCHING, "100:ttft_p95=3s", traffic=traffic, max_batched_tokens=2048)
    assert (advice.tuning.setup.mode, advice.verdict) == ("hybrid", "meets")
    assert loader.load(advice.config_text).detector.concurrency.max_token_concurrency == advice.tuning.setup.max_tokens


def test_queues_keep_to_the_goals_the_config_and_the_pool():
    text = counting(8).replace("flowControl: {", "flowControl: {maxRequests: 20, defaultRequestTTL: 9s, ")
    build = builds.OFFERED["router-1.0"]
    advice = tuned(SLOTS, "100:wait_p99=2s", "-10:lost=5%", text=text, build=build)
    config = loader.load(advice.config_text)
    limits = {priority: config.band_limits(priority, build) for priority in (100, 0, -10)}
    assert (limits[100].ttl.value, limits[-10].ttl.value) == (6, 9)
    assert limits[-10].requests.value == pytest.approx(8 * 9, rel=0.1)
    assert config.global_limits(build).requests.value == sum(each.requests.value for each in limits.values())


@pytest.mark.parametrize("label", [label for label in builds.OFFERED if label != "gie-1.5"])
def test_each_build_starts_on_its_set_up(label):
    advice = tuned(SLOTS, "100:wait_p99=300ms", build=builds.OFFERED[label], text="plugins: [{type: queue-scorer}]\n")
    assert not loader.load(advice.config_text, builds.OFFERED[label]).errors


def test_a_ttl_leaves_time_to_finish_before_the_caller_gives_up():
    advice = tuned(SLOTS, "100:wait_p99=2s", timeout_seconds=10, retries=2)
    assert {band.ttl_seconds for band in advice.bands} <= {3, 4}
    assert advice.tuning.outcomes[-1].forecast.band(-10).mean("served_per_second") > 4


def test_no_request_is_lost_for_a_wait_that_nobody_asked_for():
    traffic = [{"priority": 100, "per_second": 0.02}, {"priority": 0, "per_second": 0.05}]
    advice = tuned(SLOTS, traffic=traffic, service_seconds=120, duration_seconds=20_000)
    assert advice.tuning.outcomes[0].forecast.band(0).mean("lost_share") < 0.01
    written = {each.priority: each.goals for each in advice.objectives}
    assert (written[100], written[0]) == ("wait_p99=1s, lost=1%", "lost=1%")


def test_a_goal_that_no_request_tested_is_not_called_met():
    advice = tuned(SLOTS, "100:ttft_p95=1ms", traffic=[{"priority": 100, "per_second": 1e-5}, CALM[1]])
    assert advice.verdict == "cannot tell"
    assert "were not tested" in advice.shortfalls[-1]


def test_with_one_band_nothing_is_promised_under_an_overload():
    advice = tuned(SLOTS, "0:wait_p99=1s", traffic=[{"priority": 0, "per_second": 2}])
    assert "meets the goals today and at the peak; an overload would be of the same band" in advice.summary


def test_a_build_whose_detector_counts_nothing_gets_no_limit():
    with pytest.raises(CannotTell, match="Upgrade the EPP"):
        tuned(SLOTS, build=builds.OFFERED["gie-1.5"])


def test_objectives_keep_their_names_and_shared_ones_their_specs():
    own, shared = Objective("chat", "llm-d.ai", 100, "poolRef"), Objective("gold", "llm-d.ai", 100, "poolSelector")
    target = Target("qwen", "llm", bound=(own, shared), taken_names=frozenset({"qwen-priority-minus-10"}))
    planned = objectives.plan(target, [100, 0, -10], goals.completed(goals.parse_all(["100:ttft_p95=1s"])))
    chat, batch = yaml.safe_load_all(objectives.as_yaml(planned))
    assert chat["metadata"] == {"name": "chat", "namespace": "llm", "annotations": {"poolwatch/goals": "ttft_p95=1s"}}
    assert (batch["metadata"]["name"], batch["spec"]["priority"]) == ("qwen-priority-minus-10-2", -10)
    assert objectives.plan(replace(target, pool_group=None), [100], []) == []
