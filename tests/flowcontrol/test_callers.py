"""Callers that wait, tenants, and the detectors that count their tokens."""

import pytest

from flowcontrol.epp.config import loader
from flowcontrol.forecast import callers, outcomes, trace, workload_files
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.trace import Request, WorkloadError
from flowcontrol.forecast.workload import Workload
from tests.flowcontrol.test_batching import ROWS

FAIR = "defaultPriorityBand: {fairnessPolicyRef: turns}"
ADDS_OUTPUT = "{type: inflight-load-producer, parameters: {addEstimatedOutputTokens: true}}"
BY_TOKENS = "concurrencyMode: tokens, maxTokenConcurrency: 3000"


def config(detector="maxConcurrency: 4", section="", plugin="{type: queue-scorer}", gates="flowControl"):
    return loader.load(
        f"featureGates: [{gates}]\n"
        f"plugins: [{{type: concurrency-detector, parameters: {{{detector}}}}}, {plugin},\n"
        "  {name: turns, type: round-robin-fairness-policy}]\n"
        f"flowControl: {{saturationDetector: {{pluginRef: concurrency-detector}}, {section}}}"
    )


def run(chosen, *levels, **keys):
    clients = [dict(zip(("second", "priority", "tenant", "open_requests"), each, strict=True)) for each in levels]
    pool = {"endpoints": 1, "slots": 100, "duration_seconds": 100, "service_seconds": 1, "service_cv": 0}
    return outcomes.forecast(chosen, Workload(**pool | keys, clients=clients), [0])


def served(result):
    return {tenant: figures["served_per_second"].mean for tenant, figures in result.band(0).tenants.items()}


def test_callers_wait_for_their_answers():
    band = run(config(), (0, 0, "", 12)).band(0)
    figures = [band.mean(name) for name in ("served_per_second", "latency_mean", "ttft_mean", "ttft_p95")]
    assert figures == pytest.approx([4, 3, 2, 2], rel=0.03)


def test_callers_come_and_go_with_their_level():
    assert run(config(), (50, 0, "", 1), (10, 0, "", 3), (60, 0, "", 0), (500, 0, "", 9)).band(0).mean("sent") == 130


@pytest.mark.parametrize(("section", "expected"), [("", {"big": 3.6, "small": 0.4}), (FAIR, {"big": 2, "small": 2})])
def test_round_robin_shares_a_band_between_its_tenants(section, expected):
    result = run(config(section=section), (0, 0, "big", 72), (0, 0, "small", 8), duration_seconds=600)
    assert served(result) == pytest.approx(expected, abs=0.15)


def test_under_round_robin_only_the_flooding_tenant_expires():
    traffic = [{"priority": 0, "tenant": "flood", "per_second": 20}, {"priority": 0, "tenant": "calm", "per_second": 1}]
    tenants = run(config(section=f"{FAIR}, defaultRequestTTL: 5s"), traffic=traffic).band(0).tenants
    expired = {tenant: figures["expired_share"].mean for tenant, figures in tenants.items()}
    assert expired == pytest.approx({"calm": 0, "flood": 0.84}, abs=0.03)


def test_another_fairness_policy_is_said_not_to_be_modelled():
    chosen = config(
        section="defaultPriorityBand: {fairnessPolicyRef: las}", plugin="{name: las, type: program-aware-fairness}"
    )
    assert "program-aware-fairness" in run(chosen, (0, 0, "a", 1), (0, 0, "b", 1)).caveats.assumptions[0]


def test_with_flow_control_off_only_negative_priorities_are_shed_and_their_callers_pause():
    result = run(config(gates=""), (0, 0, "", 20), (10, -1, "", 1), retry_seconds=2, service_cv=0.4)
    assert (result.band(0).mean("wait_p99"), result.band(0).mean("dispatched_share")) == (0, 1)
    assert (result.band(-1).mean("sent"), result.band(-1).mean("refused_share")) == (45, 1)


def test_a_caller_whose_request_expired_sends_again():
    band = run(config(section="defaultRequestTTL: 3s"), (0, 9, "", 8), (1, 0, "", 1)).band(0)
    assert band.mean("sent") == pytest.approx(20, abs=1)


def in_flight(result):
    """By Little's law."""
    band = result.band(0)
    return band.mean("served_per_second") * (band.mean("latency_mean") - band.mean("wait_mean"))


@pytest.mark.parametrize(
    ("detector", "keys", "expected"),
    [
        (BY_TOKENS, {}, 5),
        (BY_TOKENS, {"max_output_tokens": 250}, 4),
        (BY_TOKENS, {"max_output_tokens": 9000}, 3),
        ("concurrencyMode: hybrid, maxTokenConcurrency: 3000, maxConcurrency: 9", {}, 5),
        ("concurrencyMode: hybrid, maxTokenConcurrency: 3000, maxConcurrency: 2", {}, 2),
    ],
)
def test_estimated_output_is_held_to_the_end(detector, keys, expected):
    result = run(config(detector, plugin=ADDS_OUTPUT), (0, 0, "", 10), engine=ROWS, **keys)
    assert in_flight(result) == pytest.approx(expected, rel=0.08)


def test_a_prompt_counts_only_until_its_first_token():
    burst = [Request(0, 0, 0, 0, "", 3000, 1000)] * 2
    band = outcomes.forecast(config(BY_TOKENS), Workload(endpoints=1, slots=8, engine=ROWS, trace=burst), [0]).band(0)
    # The delay, one step and 3,000 prompt tokens; the answer takes 10 s more.
    assert band.mean("wait_p99") == pytest.approx(0.12, abs=0.01)


def test_counting_tokens_takes_a_workload_that_has_them():
    with pytest.raises(CannotSimulate, match="prompt_tokens"):
        run(config(BY_TOKENS), (0, 0, "", 1))
    hybrid = run(config("concurrencyMode: hybrid, maxConcurrency: 4"), (0, 0, "", 12))
    assert hybrid.bands == run(config(), (0, 0, "", 12)).bands
    assert "only its limit on requests" in hybrid.caveats.assumptions[0]


def test_callers_that_are_refused_without_end_hit_the_limit(monkeypatch):
    monkeypatch.setattr(callers, "MAX_REQUESTS", 1000)
    with pytest.raises(WorkloadError, match="shorten the run"):
        run(config(section="maxRequests: 1"), (0, 0, "", 50), retry_seconds=0.01)


def test_a_stream_takes_from_its_workload_what_it_does_not_set():
    traffic = [{"priority": 0, "per_second": 5}, {"priority": 1, "per_second": 5, "prompt_tokens": 7}]
    load = Workload(endpoints=1, slots=1, engine=ROWS, prompt_tokens=900, duration_seconds=9, traffic=traffic)
    sizes = {(each.priority, each.prompt_tokens, each.output_tokens) for each in load.requests(0)}
    assert sizes == {(0, 900, 100), (1, 7, 100)}


def test_a_trace_may_give_tenants_and_tokens():
    text = "second;priority;tenant;prompt_tokens;output_tokens\n0,5;1;a.example;300;\n"
    assert trace.parse(text, is_timed=False) == [Request(0.5, 1, 0, 0, "a.example", 300, 0)]


@pytest.mark.parametrize(
    ("keys", "rows", "cause"),
    [
        ("", "0,0,a,1", "either engine or service_seconds"),
        ("service_seconds: 1", "0,0,a,1\n0,0,a,2", "both 1 and 2"),
        ("service_seconds: 1", "0,0,a,1.5", "c.csv: line 2: open_requests"),
        ("service_seconds: 1", "0,0,a,0", "makes 0 requests"),
        ("service_seconds: 1", "0,0,a,90000\n0,0,b,90000", "100,000 requests open"),
        ("service_seconds: 0.00001", "0,0,a,1", "1,000,000"),
        ("engine: true", "0,0,a,1", "line 5: engine: give a file"),
        ("engine: c.csv", "0,0,a,1", "no header names"),
        ("kv_cache_tokens: 9", "0,0,a,1", "needs engine"),
    ],
)
def test_bad_clients_name_their_cause(tmp_path, keys, rows, cause):
    (tmp_path / "c.csv").write_text(f"second,priority,tenant,open_requests\n{rows}\n")
    (tmp_path / "w.yaml").write_text(f"endpoints: 1\nslots: 1\nduration_seconds: 60\nclients: c.csv\n{keys}\n")
    with pytest.raises(WorkloadError, match=cause):
        workload_files.read(tmp_path / "w.yaml")
