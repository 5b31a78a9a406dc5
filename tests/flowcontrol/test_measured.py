"""From model servers' series in a real Prometheus to a forecast with a batching engine."""

import time
from collections import Counter
from dataclasses import replace

import pytest

from dashboard.sources.cluster import ClusterSource
from flowcontrol.forecast import fit, outcomes
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload
from flowcontrol.history import requests
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span
from flowcontrol.whatif import estimator, measured
from flowcontrol.whatif.estimate import Changes
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from tests.dashboard.inprocess import standins
from tests.facts import facts_for
from tests.flowcontrol.test_batching import measured as row_at
from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.prometheus import Prometheus, recorded

START = time.time() // 60 * 60 - 7200 + 1.7
SECONDS, SCRAPE_SECONDS = 1200, 15
SPAN = Span(START, START + SECONDS)
RESTART_SECOND = 600
LAST = row_at(40)
PREFILLS = Measurement(
    running=0.5,
    finished_per_second=10,
    prompt_tokens=500,
    output_tokens=1,
    prefill_seconds=0.05,
    decode_seconds=0,
    latency_seconds=0.06,
)
YESTERDAY = range(-86_400, -82_800, SCRAPE_SECONDS)


def rising(second):
    return row_at(10 if second < 400 else 20 if second < 800 else 40)


def vllm(row, prefix="vllm:"):
    return {
        f"{prefix}e2e_request_latency_seconds_count": 1,
        f"{prefix}e2e_request_latency_seconds_sum": row.latency_seconds,
        f"{prefix}request_prompt_tokens_sum": row.prompt_tokens,
        f"{prefix}request_generation_tokens_sum": row.output_tokens,
        f"{prefix}request_prefill_time_seconds_sum": row.prefill_seconds,
        f"{prefix}request_decode_time_seconds_sum": row.decode_seconds,
    }


def sglang(row):
    """Half of its answers are not streamed."""
    queue = row.latency_seconds - row.running_seconds
    first_token = queue + row.prefill_seconds
    fiftieth_token = first_token + row.decode_seconds * 49 / row.output_tokens
    return {
        "sglang:e2e_request_latency_seconds_count": 1,
        "sglang:e2e_request_latency_seconds_sum": row.latency_seconds,
        "sglang:prompt_tokens_total": row.prompt_tokens,
        "sglang:generation_tokens_total": row.output_tokens,
        'sglang:time_to_first_token_seconds_count,is_streaming="true"': 0.5,
        'sglang:time_to_first_token_seconds_sum,is_streaming="true"': 0.5 * first_token,
        'sglang:time_to_first_token_seconds_count,is_streaming="false"': 0.5,
        'sglang:time_to_first_token_seconds_sum,is_streaming="false"': 0.5 * fiftieth_token,
        "sglang:queue_time_seconds_count": 1,
        "sglang:queue_time_seconds_sum": queue,
    }


def earlier_sglang(row):
    """It times streamed and other answers in one series."""
    counters = Counter()
    for series, value in sglang(row).items():
        counters[series.partition(",")[0]] += value
    return counters


def slowed(row, times):
    names = ("prefill_seconds", "decode_seconds", "latency_seconds")
    return row.model_copy(update={name: getattr(row, name) * times for name in names})


# For each pool: what a pod does at a second, and what each of its requests adds to the counters.
POOLS = {
    "vllm": (lambda pod, second: rising(second), vllm),
    "underscores": (lambda pod, second: rising(second), lambda row: vllm(row, "vllm_")),
    "sglang": (lambda pod, second: rising(second), sglang),
    "earlier-sglang": (lambda pod, second: rising(second), earlier_sglang),
    "slow-pod": (lambda pod, second: slowed(rising(second), 4 if pod == 0 and second > 700 else 1), vllm),
    "flat": (lambda pod, second: LAST, vllm),
    "erratic": (lambda pod, second: slowed(rising(second), 3 if 400 <= second < 800 else 1), vllm),
    "gauges-only": (lambda pod, second: LAST, lambda row: {}),
    "busy-yesterday": (lambda pod, second: LAST if second >= 0 else row_at(100), vllm),
    "roles": (lambda pod, second: rising(second) if pod else PREFILLS, vllm),
    "quiet": (lambda pod, second: row_at(0.01), vllm),
}
WITH_AN_EPP = ("vllm", "flat", "gauges-only", "busy-yesterday")


def facts(name):
    return facts_for(manifests.Pool(name, "qwen", manifests.HOLDBACK, pods=3))


def lines(name):
    does, counters = POOLS[name]
    for index, pod in enumerate(facts(name).pods):
        totals = Counter()
        for second in (*(YESTERDAY if name == "busy-yesterday" else ()), *range(0, SECONDS + 1, SCRAPE_SECONDS)):
            row = does(index, second)
            if (index, second) == (1, RESTART_SECOND):
                totals.clear()
            for metric, each in counters(row).items():
                totals[metric] += each * row.finished_per_second * SCRAPE_SECONDS
            for series, value in {**totals, "vllm:num_requests_waiting": 0}.items():
                metric, comma, own = series.partition(",")
                # Two jobs scrape every pod.
                for job in "ab":
                    labels = f'namespace="{name}",pod="{pod.name}",job="{job}"{comma}{own}'
                    yield f"{metric}{{{labels}}} {value} {START + second:.3f}\n"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    rates = {(100, "Dispatched"): 3 * LAST.finished_per_second}
    epps = [Epp(name, rates=rates, endpoints=3, running=40, kv_cache=0.22) for name in WITH_AN_EPP]
    server = Prometheus(tmp_path_factory.mktemp("work"))
    of_epps = [line for epp in epps for line in recorded(epp, SPAN.end - 300, SPAN.end)]
    server.fill([*of_epps, *(line for name in POOLS for line in lines(name))])
    with server:
        prometheus = fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder())
        yield ClusterSource(standins.FedCluster(standins.ApiServer()), prometheus, QueryBuilder())


def rows_of(source, name):
    return measured.from_history(facts(name), [source.read(requests.engine_work(facts(name), SPAN))], SPAN.start).rows


@pytest.mark.parametrize("name", ["vllm", "underscores", "sglang", "slow-pod"])
def test_a_pools_history_tells_how_its_engine_slows(source, name):
    model = fit.fit(rows_of(source, name))
    assert model.running == pytest.approx((10, 40), rel=0.02)
    assert model.running_seconds(100, 500, 100) == pytest.approx(row_at(100).running_seconds, rel=0.05)
    assert model.running_seconds(20, 2000, 100) == pytest.approx(row_at(20, 2000).running_seconds, rel=0.05)


@pytest.mark.parametrize(("name", "running"), [("flat", 40), ("quiet", 0.01)])
def test_a_history_of_one_load_is_fitted_at_that_load(source, name, running):
    model = fit.fit(rows_of(source, name), may_guess=True)
    assert model.is_guessed
    assert model.running_seconds(max(1, running), 500, 100) == pytest.approx(row_at(running).running_seconds, rel=0.02)


def test_speeds_that_the_load_does_not_explain_become_doubt(source):
    load = Workload(endpoints=1, slots=64, engine=rows_of(source, "erratic"), trace=[Request(0, 0, 0)])
    assert load.doubt > 0.25


def test_a_pool_with_no_timings_has_no_fit(source):
    with pytest.raises(fit.CannotFit, match="no timings"):
        rows_of(source, "gauges-only")


def test_sglangs_prefill_is_that_of_its_streamed_answers(source):
    assert rows_of(source, "sglang")[-1].prefill_seconds == pytest.approx(LAST.prefill_seconds, rel=0.01)


def test_a_first_token_that_may_be_the_fiftieth_is_not_fitted(source):
    with pytest.raises(fit.CannotFit, match="only of streamed answers"):
        rows_of(source, "earlier-sglang")


def test_a_failed_read_is_not_taken_for_missing_series():
    with pytest.raises(fit.CannotFit, match="cannot be read: timed out"):
        measured.from_history(facts("vllm"), [Window.failed("timed out")], 0)


def estimated(source, name):
    timeline = Timeline(facts(name))
    recent = Span(SPAN.end - 120, SPAN.end)
    past = PoolHistory(timeline, source.read(requests.history(timeline, recent)), recent.start, recent.end)
    side = Comparison(Baseline(manifests.HOLDBACK, (100,), 3, is_pool=True), Scenario()).current
    return estimator.from_history(past, side, source.read), side


def test_an_estimate_slows_with_more_traffic_as_the_pods_would(source):
    found, side = estimated(source, "vllm")
    assert found.kv_cache_tokens == pytest.approx(100_000, rel=0.01)
    for running in (40, 80):
        row = row_at(running)
        workload = found.workload(side, Changes(rates={100: 3 * row.finished_per_second}))
        result = outcomes.forecast(side.config, workload, [0])
        assert result.band(100).mean("latency_mean") == pytest.approx(row.latency_seconds, rel=0.12)
        assert bool(result.caveats.beyond_measured) == (running == 80)


def test_only_a_pool_with_no_timings_gets_fixed_slots(source):
    for name, engine in (("flat", "continuous-batching"), ("gauges-only", "fixed-slots")):
        found, side = estimated(source, name)
        assert outcomes.forecast(side.config, found.workload(side, Changes()), [0]).caveats.engine == engine
    assert "fixed slots that never slow down, because Prometheus has no timings" in found.notes[-1]


def test_the_loads_that_a_range_lacks_come_from_earlier_days(source):
    found, _ = estimated(source, "busy-yesterday")
    model = fit.fit(found.engine.rows)
    assert model.running == pytest.approx((40, 100), rel=0.03)
    assert model.running_seconds(70, 500, 100) == pytest.approx(row_at(70).running_seconds, rel=0.03)


def test_prefill_and_decode_pods_are_measured_apart(source):
    pool = facts("roles")
    pods = (replace(pool.pods[0], role="prefill"), *(replace(pod, role="decode") for pod in pool.pods[1:]))
    found = measured.from_history(replace(pool, pods=pods), [source.read(requests.engine_work(pool, SPAN))], 0)
    assert found.prefill_tokens_per_second == pytest.approx(10_000, rel=0.01)
    assert found.kv_transfer_seconds == pytest.approx(0.05, rel=0.02)
    assert fit.fit(found.rows).running_seconds(30, 1, 100) == pytest.approx(row_at(30).running_seconds, rel=0.03)
