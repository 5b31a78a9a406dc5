"""Prefill and decode on separate endpoints, and callers that give up or retry."""

import pytest

from flowcontrol.diagnosis import goals
from flowcontrol.epp.builds import table
from flowcontrol.epp.config import loader
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import sizing
from tests.flowcontrol.test_batching import ROWS
from tests.flowcontrol.test_cannot_tell import counting


def split(**keys):
    pool = {"endpoints": 1, "prefill_endpoints": 1, "slots": 64, "engine": ROWS, "prefill_tokens_per_second": 10_000}
    return Workload(**pool | {"engine_doubt": 0} | keys)


def test_a_request_passes_through_both_stages():
    load = split(trace=[Request(0, 0, 0, 0, "", 5000, 101)], kv_transfer_seconds=0.2)
    band = outcomes.forecast(loader.load(counting(8)), load, [0]).band(0)
    model = load.engine_model
    first_token = model.delay + model.base + 0.5 + 0.2 + model.step_seconds(1)
    assert band.mean("ttft_mean") == pytest.approx(first_token, rel=0.01)
    assert band.mean("latency_mean") == pytest.approx(first_token + 100 * model.step_seconds(1), rel=0.01)


def test_long_prompts_no_longer_slow_the_tokens_of_others():
    keys = {"clients": [{"priority": 0, "open_requests": 20}], "duration_seconds": 60, "prompt_tokens": 8000}
    apart = split(**keys | {"prefill_tokens_per_second": None})
    together = Workload(endpoints=2, slots=64, engine=ROWS, tokens_cv=0.3, **keys)
    gaps = [outcomes.forecast(loader.load(""), each, [0]).band(0).mean("itl_mean") for each in (apart, together)]
    assert gaps[0] < 0.5 * gaps[1]


HYBRID = counting("64, concurrencyMode: hybrid, maxTokenConcurrency: 20000")
STAGED = """featureGates: [flowControl]
plugins:
- {name: few, type: concurrency-detector, parameters: {maxConcurrency: 2}}
- {name: many, type: concurrency-detector, parameters: {maxConcurrency: 64}}
- {name: both, type: max-saturation-detector, parameters: {detectors: [few, many], stages: {few: [prefill]}}}
flowControl: {saturationDetector: {pluginRef: both}}
"""


@pytest.mark.parametrize(
    ("config", "build", "prompt", "peak"),
    [
        # Three decode endpoints hold 30 requests, and the one that prefills is hardly ever asked.
        (counting(40), table.AFTER_0_10, 10, 30 / 120),
        (counting(40), table.ROUTER_0_10, 10, 30 / 160),
        (STAGED, table.AFTER_0_10, 10, 30 / 192),
        (HYBRID, table.AFTER_0_10, 10_000, 1),
    ],
    ids=["decode gates", "no stages", "a detector for each", "prefill gates"],
)
def test_the_higher_saturation_gates(config, build, prompt, peak):
    clients = [{"priority": 0, "open_requests": 30}]
    load = split(
        endpoints=3, clients=clients, duration_seconds=200, prompt_tokens=prompt, output_tokens=2000, tokens_cv=0.1
    )
    load = load.model_copy(update={"output_tokens": 10}) if prompt > 10 else load
    saturations = sorted(outcomes.forecast(loader.load(config), load, [0], build=build).saturations)
    assert saturations[50] == pytest.approx(peak, rel=0.05 if prompt == 10 else 0.5)
    assert saturations[50] >= peak * 0.95


def test_each_role_gets_its_own_size():
    # 100,000 prompt tokens a second keep ten endpoints busy, and 20 answers of a second need one.
    load = split(traffic=[{"priority": 0, "per_second": 20}], prompt_tokens=5000, duration_seconds=60)
    found = sizing.size(loader.load(counting(64)), load, goals.parse_all(["0:ttft_p95=3s"]))
    assert found.enough.roles["decode"] == 1
    assert 11 <= found.enough.roles["prefill"] <= 14
    assert found.with_one_lost() == found.endpoints + 2
    assert "for prefill and 1 for decode" in found.summary


def overloaded(config, **keys):
    pool = {"endpoints": 1, "slots": 10, "service_seconds": 1, "service_cv": 0, "duration_seconds": 200}
    load = Workload(**pool | {"traffic": [{"priority": 0, "per_second": 20}]} | keys)
    return outcomes.forecast(loader.load(config), load, [0]).band(0)


@pytest.mark.parametrize("engine", [{}, {"engine": ROWS, "service_seconds": None}], ids=["slots", "batching"])
@pytest.mark.parametrize("config", [counting(10), ""], ids=["in the EPP", "in the pod"])
def test_a_queue_longer_than_the_callers_patience_wastes_the_pool(config, engine):
    band = overloaded(config, timeout_seconds=5, **engine)
    assert band.mean("lost_share") > 0.9
    assert band.mean("cut_share") + band.mean("abandoned_share") == pytest.approx(band.mean("lost_share"))
    assert band.mean("latency_mean") <= 5


def test_a_ttl_within_the_callers_patience_saves_it():
    band = overloaded(
        counting(10).replace("flowControl: {", "flowControl: {defaultRequestTTL: 2s, "), timeout_seconds=5
    )
    assert (band.mean("expired_share"), band.mean("cut_share")) == pytest.approx((0.5, 0), abs=0.03)


def test_retries_add_to_the_traffic():
    capped = counting(10).replace("flowControl: {", "flowControl: {maxRequests: 1, ")
    once, thrice = overloaded(capped), overloaded(capped, retries=2)
    assert 2 * once.mean("sent") < thrice.mean("sent") < 3 * once.mean("sent")
    assert thrice.mean("served_per_second") == pytest.approx(10, rel=0.05)


def test_a_bands_callers_must_agree():
    traffic = [{"priority": 0, "per_second": 1, "retries": retries} for retries in (0, 1)]
    with pytest.raises(ValueError, match="priority 0 differ in timeout_seconds or retries"):
        overloaded("", traffic=traffic)
