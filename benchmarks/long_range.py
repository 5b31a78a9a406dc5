"""What the 7-day view of one pool costs Prometheus. Run it with `python -m benchmarks.long_range`."""

import argparse
import random
import tempfile
import time
from http import HTTPStatus
from pathlib import Path

import psutil
import requests

from benchmarks import checkouts, week
from benchmarks.fleet import report
from tests.lab import manifests, timings
from tests.lab.epp import DISPATCHED, Epp
from tests.lab.kubernetes import ControlPlane
from tests.lab.poolwatch import Server
from tests.lab.prometheus import Prometheus, recorded

POOL = manifests.Pool("llm", "qwen", manifests.HOLDBACK)
SCRAPE_SECONDS = 15
PARTS = {
    "Overview, its 7 days": ("", "history"),
    "Overview, the cards that go by no range": ("incidents", "effect", "size"),
    "Tenants": ("tenants/", "tenant-table"),
    "Endpoints": ("endpoints/", "pods", "pod-times", "pod-charts"),
    "Latency": ("latency/", "band-times", "latency-charts"),
}


def fill(prometheus, end):
    """A week of every series of one EPP with three bands, and of its two model servers."""
    chance = random.Random(1)
    epp = Epp(POOL.namespace, reports_routing=True)
    servers = [timings.vllm(timings.Pod(POOL.namespace, f"qwen-vllm-{index}")) for index in range(epp.endpoints)]

    def vary(epp, _second):
        rates = {(priority, DISPATCHED): chance.uniform(0, 2 * rate) for priority, rate in week.RATES.items()}
        epp.set(saturation=round(chance.uniform(0.1, 0.45), 3), rates=rates)

    def lines(start, seconds):
        yield from recorded(epp, start, start + seconds, SCRAPE_SECONDS, vary)
        for server in servers:
            server.lives = start - first, start - first + seconds
            yield from server.lines(first, week.SECONDS)

    first = end - week.SECONDS
    for start in range(first, end, week.BLOCK_SECONDS):
        seconds = min(week.BLOCK_SECONDS - SCRAPE_SECONDS, end - start)
        prometheus.fill(lines(start, seconds), "--max-block-duration=18h", markers=False)


def measure(server, prometheus):
    process = psutil.Process(prometheus.child.pid)
    # With a fixed end, the later tabs share the overview's series, and are charged only with their own.
    shown = {"range": "7d", "to": int(time.time())}
    for title, paths in PARTS.items():
        before, began = sum(process.cpu_times()[:2]), time.monotonic()
        try:
            pages = [server.get(f"/pools/{POOL.key}/{path}", params=shown) for path in paths]
        except requests.Timeout:
            report(title, {"no answer after seconds": round(time.monotonic() - began)})
            return
        if any(page.status_code == HTTPStatus.NOT_FOUND for page in pages):
            # An earlier release lacks some parts.
            continue
        assert all(page.ok for page in pages)
        figures = {
            "CPU-s of Prometheus": round(sum(process.cpu_times()[:2]) - before, 2),
            "seconds": round(time.monotonic() - began, 1),
            "parts that timed out": sum("did not answer" in page.text for page in pages),
        }
        report(title, figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=3, help="for each checkout, with a new process each time")
    checkouts.add_flag(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prometheus = Prometheus(folder / "prometheus")
        fill(prometheus, int(time.time()))
        with prometheus, ControlPlane(folder / "cluster") as cluster:
            cluster.apply(*manifests.CRDS)
            cluster.apply(*POOL.objects())
            flags = ("--kubeconfig", cluster.kubeconfig(), "--prometheus-url", prometheus.url)
            # A query that timed out goes on in Prometheus, so the checkouts do not take turns.
            tries = [checkout for checkout in checkouts.chosen(options) for _ in range(options.tries)]
            for index, checkout in enumerate(tries):
                print(f"With {checkout}")
                with Server(folder / str(index), *flags, program=checkouts.serve_command(checkout)) as server:
                    measure(server, prometheus)


if __name__ == "__main__":
    main()
