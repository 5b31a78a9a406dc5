"""The speed of the forecast and of the instant answer. It also runs alone: python -m benchmarks.whatif"""

import tempfile
import time
from pathlib import Path

from flowcontrol.diagnosis import goals
from flowcontrol.epp.config import loader
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.clients import Level
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.forecast.workload import Stream, Workload
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.tune import search
from tests.lab.manifests import HOLDBACK
from tests.lab.poolwatch import Server

_CONCURRENCY = HOLDBACK.replace("plugins:", "plugins:\n- {type: concurrency-detector, parameters: {maxConcurrency: 8}}")
_CONCURRENCY += "  saturationDetector: {pluginRef: concurrency-detector}\n"
_SOFT = _CONCURRENCY.replace("priority-holdback", "soft-reflective-ceiling").replace("minCeiling: 0.5", "")
_HYBRID = _CONCURRENCY.replace("8}}", "8, concurrencyMode: hybrid, maxTokenConcurrency: 1500}}")
_FAIR = _CONCURRENCY.replace("plugins:", "plugins:\n- {type: round-robin-fairness-policy}")
_FAIR += "  defaultPriorityBand: {fairnessPolicyRef: round-robin-fairness-policy}\n"
_CONFIGS = {"utilization": HOLDBACK, "concurrency": _CONCURRENCY, "soft-reflective": _SOFT, "hybrid": _HYBRID}
_RATES = {100: 30, 0: 30, -10: 40}


def _measurement(running, slots=8):
    """Of an invented engine on which a request takes 2 s when all slots are in use."""
    seconds = 1.6 + 0.4 * running / slots
    return Measurement(
        running=running,
        finished_per_second=running / seconds,
        prompt_tokens=512,
        output_tokens=128,
        prefill_seconds=0.04,
        decode_seconds=seconds - 0.04,
        latency_seconds=seconds + 0.02,
    )


def _scenarios():
    """Ten minutes at 100 requests a second, on a pool that can serve 88."""
    pool = {"endpoints": 22, "slots": 8, "duration_seconds": 600, "prompt_tokens": 512, "tokens_cv": 0.4}
    engines = {"fixed slots": {"service_seconds": 2}, "batching": {"engine": [_measurement(2), _measurement(8)]}}
    traffic = [Stream(priority=priority, per_second=rate) for priority, rate in _RATES.items()]
    for engine_name, engine in engines.items():
        for name, text in _CONFIGS.items():
            routing = "shortest-queue" if name == "utilization" else "least-in-flight"
            yield f"{engine_name}, {name}", text, Workload(**pool, **engine, traffic=traffic, routing=routing)
        # A larger pool, so that these too make 100 requests a second.
        clients = [Level(priority=100, tenant=name, open_requests=100) for name in "abc"]
        yield f"{engine_name}, clients", _FAIR, Workload(**pool | {"endpoints": 25}, **engine, clients=clients)
    sizes = {"cached_share": 0.5, "timeout_seconds": 20, "retries": 1, "kv_cache_tokens": 2400}
    tenants = [
        Stream(priority=each.priority, tenant=name, per_second=each.per_second / 3)
        for each in traffic
        for name in "abc"
    ]
    everything = Workload(**pool, **engines["batching"], **sizes, traffic=tenants)
    hybrid = _FAIR.replace("8}}", "8, concurrencyMode: hybrid, maxTokenConcurrency: 1500}}")
    yield "every feature", hybrid, everything
    yield "every feature, two stages", hybrid, everything.model_copy(update={"prefill_endpoints": 4})


def forecast_speed():
    """Each seed's share of a whole forecast, with the two runs for its ranges, and one run alone."""
    figures = {}
    for name, text, workload in _scenarios():
        config = loader.load(text)
        seeds = range(outcomes.default_seeds(workload))
        began = time.process_time()
        outcomes.forecast(config, workload, seeds)
        seconds = time.process_time() - began
        figures[f"{name} CPU s a seed"] = round(seconds / len(seeds), 2)
        figures[f"{name} CPU s a run"] = round(seconds / (len(seeds) + 2 * workload.has_doubt), 2)
    return figures


def tuning_speed():
    """Eight pods at four fifths of what they can serve, for half an hour."""
    figures = {}
    for slots, stated in ((16, "100:ttft_p95=300ms"), (128, "100:ttft_p95=300ms"), (128, "100:ttft_p95=1ms")):
        rows = [_measurement(running, slots) for running in (slots / 4, slots)]
        rate = 0.8 * 8 * rows[-1].finished_per_second
        traffic = [Stream(priority=priority, per_second=rate * share / 100) for priority, share in _RATES.items()]
        workload = Workload(
            endpoints=8, slots=slots, engine=rows, tokens_cv=0.4, duration_seconds=1800, traffic=traffic
        )
        began = time.perf_counter()
        given = Comparison(Baseline(_CONCURRENCY, endpoints=8), Scenario())
        search.tune(given, workload, goals.parse_all([stated]))
        figures[f"tune at {rate:.0f} a second for {stated}, s"] = round(time.perf_counter() - began, 1)
    return figures


def measure(folder):
    figures = forecast_speed() | tuning_speed()
    with Server(folder / "demo", "--demo") as server:
        policy, times = "priority-holdback-policy", []
        for step in range(200):
            query = {
                "pool": "assistant/qwen3-32b",
                "policy": policy,
                f"{policy}.minCeiling": step / 250,
                "saturation": 0.6,
            }
            began = time.perf_counter()
            server.get("/what-if/answer", params=query).raise_for_status()
            times.append(time.perf_counter() - began)
    return figures | {"instant answer p95 ms": round(sorted(times)[189] * 1000, 1)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(measure(Path(scratch)))
