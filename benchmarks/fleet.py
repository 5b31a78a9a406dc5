"""Poolwatch against a real kube-apiserver and Prometheus that hold a large fleet. Run it with scripts/benchmark."""

import argparse
import contextlib
import math
import re
import resource
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks import crowd, tenants, whatif
from benchmarks.site import SCRAPE_SECONDS
from benchmarks.site import site as make_site
from tests.lab.poolwatch import receive_until
from tests.lab.processes import eventually

TICK_SECONDS = 2
WINDOW_SECONDS = 300
# A Poolwatch with one unnamed cluster pays it no heed.
IN_FIRST_CLUSTER = "?cluster=c0"


def report(title, figures):
    print(f"{title}: " + "; ".join(f"{name} {value}" for name, value in figures.items()), flush=True)


def milliseconds(seconds, share):
    return round(sorted(seconds)[math.ceil(share * len(seconds)) - 1] * 1000)


def start_up(server):
    """From the start of the process to a fleet page with pools, then with saturations, then to readiness."""
    began, marks = time.monotonic(), {}
    server.start()
    for name, reached in {
        "pools": lambda: 'id="pool:' in server.get("/").text,
        "saturation": lambda: 'class="marker' in server.get("/").text,
        "findings": lambda: server.get("/readyz").ok and "Findings follow" not in server.get("/").text,
    }.items():
        eventually(reached, 120)
        marks[f"seconds to {name}"] = round(time.monotonic() - began, 1)
    return marks


def steady(site, server, seconds):
    process = psutil.Process(server.child.pid)
    queries, requests, cpu = (
        site.prometheus.queries_so_far(),
        len(site.cluster.requests_by_poolwatch()),
        sum(process.cpu_times()[:2]),
    )
    time.sleep(seconds)
    cpu = sum(process.cpu_times()[:2]) - cpu
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return {
        "% of a core": round(cpu / seconds * 100, 1),
        "MB": round(process.memory_info().rss / 1e6),
        "peak MB": round(int(peak) * 1024 / 1e6),
        "queries a tick": round((site.prometheus.queries_so_far() - queries) / seconds * TICK_SECONDS, 1),
        f"Kubernetes requests in {seconds} s": dict(
            Counter(each["verb"] for each in site.cluster.requests_by_poolwatch()[requests:])
        ),
        "views rendered": server.metric("poolwatch_rendered_views"),
    }


def pages(site, server):
    def timed(path):
        time.sleep(0.03)
        began = time.perf_counter()
        server.get(path).raise_for_status()
        return time.perf_counter() - began

    paths = {
        "fleet": ["/"] * 200,
        "pool": [f"/pools/{site.pools[n % len(site.pools)].key}/{IN_FIRST_CLUSTER}" for n in range(200)],
    }
    return {f"{name} p95 ms": milliseconds(list(map(timed, each)), 0.95) for name, each in paths.items()}


def objective_latency(site, server, edits=200):
    """From sending the edit to the API server until a message shows the new band."""
    pool, delays = site.pools[2], []
    with server.socket(f"/ws/pools/{pool.key}/{IN_FIRST_CLUSTER}") as socket, server.socket(max_queue=None):
        for priority in range(101, 101 + edits):
            began = time.perf_counter()
            site.cluster.patch(pool.objective(100), {"spec": {"priority": priority}})
            receive_until(socket, f'id="band:{priority}"')
            delays.append(time.perf_counter() - began)
            time.sleep(0.1)
    site.cluster.patch(pool.objective(100), {"spec": {"priority": 100}})
    return {"p50 ms": milliseconds(delays, 0.5), "p99 ms": milliseconds(delays, 0.99)}


def listen(server, pool, seconds):
    messages = []
    with server.socket(f"/ws/pools/{pool.key}/") as socket:
        socket.recv()
        timer = threading.Timer(seconds, socket.close)
        timer.start()
        messages += ((time.time(), message) for message in socket)
    return messages


def sample_latency(site, server, seconds):
    """From each scrape until a message shows its sample or a later one."""
    messages = listen(server, site.pools[0], seconds)
    shown = [
        (at, float(found[1])) for at, message in messages if (found := re.search(r">saturation ([\d.]+)<", message))
    ]
    samples = site.samples_of_first_pool()
    reached = [(at, max(time for time, value in samples if value == seen and time < at)) for at, seen in shown]
    scrapes = [time for time, _ in samples if reached[0][1] < time <= reached[-1][1]]
    delays = [next(at for at, newest in reached if newest >= time) - time for time in scrapes]
    return {"samples": len(delays), "p50 ms": milliseconds(delays, 0.5), "worst ms": milliseconds(delays, 1)}


def idle(site, server, seconds):
    sizes = [len(message) for _, message in listen(server, site.pools[1], seconds)]
    return {f"messages in {seconds} s": len(sizes), "largest in bytes": max(sizes)}


def several_clusters(site, copies, seconds):
    pools = f"{copies} clusters of {len(site.pools)}"
    server = site.server_of_copies(copies, ready_at="/healthz")
    try:
        report(f"Start with {pools}", start_up(server))
        eventually(lambda: server.fleet()["ready"], 300)
        # The last cluster has yet to begin its rounds.
        time.sleep(2 * SCRAPE_SECONDS)
        report(f"Steady with {pools}", steady(site, server, seconds))
        report(f"Pages with {pools}", pages(site, server))
        report(f"Objective to message with {pools}", objective_latency(site, server))
    finally:
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60, help="for each steady measurement")
    parser.add_argument("--clusters", type=int, default=4, help="for the run with several; 0 leaves it out")
    parser.add_argument("--soak-minutes", type=float, default=20, help="0 leaves the soak out")
    parser.add_argument("--tenants", action="store_true", help="measure a pool with 1,000 tenants instead")
    options = parser.parse_args()
    if options.tenants:
        with tempfile.TemporaryDirectory() as folder:
            report("Tenants", tenants.measure(Path(folder)))
        return
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        began = time.monotonic()
        sizes = options.pools // 10, options.pools
        small = running.enter_context(contextlib.ExitStack())
        sites = [
            stack.enter_context(make_site(Path(folder) / str(n), n))
            for stack, n in zip((small, running), sizes, strict=True)
        ]
        report("What-if", whatif.measure(Path(folder)))
        # Costs are measured with a full window of samples.
        time.sleep(max(0, began + WINDOW_SECONDS + 20 - time.monotonic()))
        for site, stack in zip(sites, (small, running), strict=True):
            server = site.server(ready_at="/healthz")
            stack.callback(server.stop)
            report(f"Start with {len(site.pools)} pools", start_up(server))
            time.sleep(5)
            report(f"Steady with {len(site.pools)} pools", steady(site, server, options.seconds))
            small.close()
        report("Pages", pages(site, server))
        report("Objective to message", objective_latency(site, server))
        report("Sample to message", sample_latency(site, server, options.seconds))
        report("Idle pool", idle(site, server, options.seconds // 3))
        for deflate in (False, True):
            report(
                f"Delivery, deflate {deflate}",
                crowd.delivery(site, server, deflate=deflate, seconds=options.seconds // 2),
            )
        server.stop()
        if options.clusters:
            several_clusters(site, options.clusters, options.seconds)
        if options.soak_minutes:
            # A fresh process, so that what the crowd left in its heap hides no growth.
            start_up(server)
            report("Soak", crowd.soak(site, server, options.soak_minutes))


if __name__ == "__main__":
    main()
