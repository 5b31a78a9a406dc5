"""What long ranges and reviews cost on sites of real size. Run it with `python -m benchmarks.history`."""

import argparse
import contextlib
import json
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import accumulate
from pathlib import Path

import psutil
import requests

from benchmarks import big_sites, checkouts
from benchmarks.fleet import TICK_SECONDS, report
from tests.lab.poolwatch import Server, environment

TABS = {
    "Overview": ("history?show=overview", "history?show=changes"),
    "Latency": ("band-times?", "latency-charts?"),
    "Endpoints": ("pods?", "pod-times?", "pod-charts?", "history?show=endpoints"),
}
REVIEWS = ("incidents", "goals", "usage", "capacity")
IDLE_SECONDS = 20
LONGEST_SECONDS = 240


def cpu_seconds(process):
    return sum(process.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in process.children())


class Run:
    """One checkout on one site, with a Prometheus that has just started."""

    def __init__(self, site, prometheus, checkout):
        self.site, self.prometheus, self.checkout = site, prometheus, checkout
        self.folder = Path(tempfile.mkdtemp(dir=site.folder))
        self.server = Server(self.folder, *site.flags(prometheus), program=checkouts.serve_command(checkout))
        self.idle = 0, 0

    def processes(self):
        return [psutil.Process(each.child.pid) for each in (self.prometheus, self.server)]

    def settle(self):
        """Measures what the live polls cost, which is then left out of every figure."""
        # Both are busier just after their start.
        time.sleep(IDLE_SECONDS)
        before = list(map(cpu_seconds, self.processes()))
        time.sleep(IDLE_SECONDS)
        self.idle = [
            (cpu_seconds(each) - was) / IDLE_SECONDS for each, was in zip(self.processes(), before, strict=True)
        ]
        report(
            "The live polls, % of a core",
            {"Prometheus": round(100 * self.idle[0]), "Poolwatch": round(100 * self.idle[1])},
        )

    def measure(self, title, work):
        processes, began = self.processes(), time.monotonic()
        before, peak = list(map(cpu_seconds, processes)), 0
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(work)
            while not outcome.done():
                memory = processes[0].memory_info()
                peak = max(peak, memory.rss - memory.shared)
                time.sleep(0.02)
        seconds = time.monotonic() - began
        theirs, ours = (
            round(max(0, cpu_seconds(each) - was - share * seconds), 2)
            for each, was, share in zip(processes, before, self.idle, strict=True)
        )
        figures = {"CPU-s of Prometheus": theirs, "its MB": peak // 10**6, "of Poolwatch": ours}
        report(title, figures | {"seconds": round(seconds, 1)} | outcome.result())

    def load(self, path):
        """As a page does, until nothing is left to load. Returns when the first answer came, and what was amiss."""
        began, first = time.monotonic(), None
        while time.monotonic() - began < LONGEST_SECONDS:
            answer = self.server.get(path, headers={"HX-Request": "true"})
            first = first or time.monotonic() - began
            if "Retry-After" not in answer.headers and 'id="working"' not in answer.text:
                is_cut = "did not answer" in answer.text or "refused a query" in answer.text
                return first, "a query failed" if is_cut else "" if answer.ok else f"status {answer.status_code}"
            time.sleep(float(answer.headers.get("Retry-After", 0.75)))
        return first, "unfinished"

    def pages(self, title, *paths):
        def work():
            with ThreadPoolExecutor(len(paths)) as threads:
                firsts, faults = zip(*threads.map(self.load, paths), strict=True)
            return {"first answer": round(max(firsts), 1)} | dict.fromkeys(filter(None, faults), "!")

        self.measure(title, work)

    def tab(self, pool, tab, length, note=""):
        self.pages(f"{pool} {tab} {length}{note}", *(f"/pools/{pool}/{path}&range={length}" for path in TABS[tab]))

    def command(self, *words):
        def work():
            program = checkouts.serve_command(self.checkout)[:-1]
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            done = subprocess.run([*program, *words], env=environment(self.folder), capture_output=True, check=False)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return {"of the command": round(sum(after[:2]) - sum(before[:2]), 2), "status": done.returncode}

        self.measure(" ".join(["poolwatch", *map(str, words[:3])]), work)

    def queries_since(self, since):
        """When each began and ended."""
        entries = map(json.loads, self.site.query_log.read_text().splitlines())
        ends = ((datetime.fromisoformat(each["ts"]).timestamp(), each) for each in entries)
        spans = [(end - each["stats"]["timings"]["execTotalTime"], end, each["params"]) for end, each in ends]
        return [each for each in spans if each[0] >= since]


def crowd(run):
    """Three viewers open a week each, and leave after five seconds."""

    def view(pool):
        with contextlib.suppress(requests.Timeout):
            path = f"/pools/{pool.ns}/{pool.name}/history?show=overview&range=7d"
            run.server.session.get(run.server.url + path, timeout=5)

    began = time.time()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(view, run.site.pools[-3:]))
    left = time.time()
    unknown = 0
    for _ in range(20):
        unknown = max(unknown, sum(pool["state"] == "unknown" for pool in run.server.fleet()["pools"]))
        time.sleep(1)
    queries = run.queries_since(began)
    changes = sorted(pair for start, end, _ in queries for pair in ((start, 1), (end, -1)))
    theirs = [(start, end) for start, end, asked in queries if asked["step"] > 60]
    figures = {
        "most queries at once": max(accumulate(change for _, change in changes)),
        "pools unknown": unknown,
        "the last began after they left, s": round(max(start for start, _ in theirs) - left, 1),
        "and ended": round(max(end for _, end in theirs) - left, 1),
    }
    report("Three viewers", figures)


def charts(run, pool):
    run.tab(pool, "Overview", "7d")
    run.tab(pool, "Latency", "7d")
    run.tab(pool, "Endpoints", "7d")


def reviews(run, names):
    for name in names:
        run.pages(name, f"/{name}/")
    run.server.stop()
    run.server.start()
    time.sleep(IDLE_SECONDS / 4)
    for name in names:
        run.pages(f"{name} after a restart", f"/{name}/")
    time.sleep(IDLE_SECONDS)
    for name in names:
        run.pages(f"{name} by the API", f"/api/v1/{name}")
    for name in {"incidents", "usage"}.intersection(names):
        run.command(name, "--since=7d", "--json", *run.site.flags(run.prometheus))


def real(run):
    charts(run, "team0/m1")
    time.sleep(IDLE_SECONDS)
    run.tab("team0/m1", "Overview", "7d", ", again")
    crowd(run)
    reviews(run, REVIEWS)


def tenfold(run):
    run.tab("days/d70", "Overview", "30d")
    for pool in ("one/base", "pods/p80", "churn/c36", "tenants/t300"):
        charts(run, pool)


def busy(run):
    run.command("--help")
    (config := run.folder / "config.yaml").write_text("featureGates: [flowControl]\nplugins: [{type: queue-scorer}]\n")
    run.command("whatif", "--saturation=0.7", "--priorities=100,0", config)
    for pool in ("r200", "r500", "r2000"):
        run.command("size", "--pool", f"busy/{pool}", *run.site.flags(run.prometheus))


def other(run):
    charts(run, "llm/model-0")
    reviews(run, REVIEWS[:3])


def troubled(run):
    began = time.time()
    run.server.stop()
    run.server.start()
    time.sleep(60 - (time.time() - began))
    pools = run.server.fleet()["pools"]
    figures = {
        "queries a tick": round(len(run.queries_since(began)) / 60 * TICK_SECONDS, 1),
        "pools in trouble": sum(pool["state"] != "ok" for pool in pools),
    }
    report("The first minute", figures)


SITES = {
    "real": real,
    "x10": tenfold,
    "many": lambda run: reviews(run, REVIEWS[:3]),
    "other": other,
    "busy": busy,
    "troubled": troubled,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", default=list(SITES), metavar="SITE", help=", ".join(SITES))
    checkouts.add_flag(parser)
    options = parser.parse_args()
    for name in options.sites:
        with tempfile.TemporaryDirectory() as folder, big_sites.site(name, Path(folder) / "site") as site:
            for checkout in checkouts.chosen(options):
                print(f"Site {name}, with {checkout}", flush=True)
                with site.prometheus() as prometheus:
                    run = Run(site, prometheus, checkout)
                    with run.server:
                        run.settle()
                        SITES[name](run)


if __name__ == "__main__":
    main()
