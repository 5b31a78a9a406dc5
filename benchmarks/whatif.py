"""The speed of the forecast and of the instant answer. It also runs alone: python -m benchmarks.whatif"""

import tempfile
import time
from pathlib import Path

from flowcontrol.config import loader
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.workload import Stream, Workload
from tests.lab.manifests import HOLDBACK
from tests.lab.poolwatch import Server

_CONCURRENCY = HOLDBACK.replace("plugins:", "plugins:\n- {type: concurrency-detector, parameters: {maxConcurrency: 8}}")
_CONCURRENCY += "  saturationDetector: {pluginRef: concurrency-detector}\n"
_SOFT = _CONCURRENCY.replace("priority-holdback", "soft-reflective-ceiling").replace("minCeiling: 0.5", "")


def measure(folder):
    """Ten minutes at 100 requests a second, on a pool that can serve 88."""
    traffic = [
        Stream(priority=priority, per_second=rate, service_seconds=2)
        for priority, rate in ((100, 30), (0, 30), (-10, 40))
    ]
    figures = {}
    for name, text in {"utilization": HOLDBACK, "concurrency": _CONCURRENCY, "soft-reflective": _SOFT}.items():
        routing = "shortest-queue" if name == "utilization" else "least-in-flight"
        workload = Workload(endpoints=22, slots=8, duration_seconds=600, traffic=traffic, routing=routing)
        began = time.perf_counter()
        outcomes.forecast(loader.load(text), workload, range(3))
        figures[f"{name} s a seed"] = round((time.perf_counter() - began) / 3, 2)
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
