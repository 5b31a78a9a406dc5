"""What the live polls cost with no page open, and how soon after a start they give findings.

Run it as `python -m benchmarks.polling`. With `--against`, another checkout is measured on the same fleet.
"""

import argparse
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks import checkouts, exporter
from benchmarks.fleet import WINDOW_SECONDS, report, start_up
from benchmarks.site import site as make_site
from tests.lab.poolwatch import Server
from tests.lab.processes import http
from tests.lab.proxies import FaultyProxy

MINUTES_A_MONTH = 30 * 24 * 60
CALM_POOL = 2
SETTLING_SECONDS = 12


class Meter(FaultyProxy):
    """Counts the queries that pass through it, and the series that they return for each pod."""

    def __init__(self, upstream):
        super().__init__(upstream)
        self.series = Counter()
        self._session = http()
        self.fault = self._pass_on

    def _pass_on(self, handler):
        response = self._session.get(self.upstream + handler.path, timeout=60)
        handler.answer(response.status_code, response.content)
        answer = response.json()["data"]
        if answer["resultType"] != "scalar":
            self.series.update(series["metric"].get("pod") for series in answer["result"])
        return True


def cpu_seconds(process):
    return sum(psutil.Process(process.child.pid).cpu_times()[:2])


def share_of_a_core(processes, seconds):
    before = [cpu_seconds(each) for each in processes]
    time.sleep(seconds)
    return [(cpu_seconds(each) - spent) / seconds for each, spent in zip(processes, before, strict=True)]


def server_of(checkout, site, url):
    flags = ["--kubeconfig", site.cluster.kubeconfig(), "--prometheus-url", url]
    program = checkouts.serve_command(checkout)
    return Server(Path(tempfile.mkdtemp(dir=site.folder)), *flags, program=program, ready_at="/healthz")


def start(checkout, site):
    server = server_of(checkout, site, site.prometheus.url)
    try:
        marks = start_up(server)
        spent = cpu_seconds(server)
    finally:
        server.stop()
    times = round(marks["seconds to findings"] / marks["seconds to pools"], 1)
    return marks | {"times the first page": times, "Poolwatch's CPU seconds": round(spent, 1)}


def steady(checkout, site, seconds, scraping):
    with Meter(site.prometheus.url) as meter, server_of(checkout, site, meter.url) as server:
        while not server.get("/readyz").ok:
            time.sleep(1)
        time.sleep(SETTLING_SECONDS)
        meter.series.clear()
        meter.seen.clear()
        prometheus, poolwatch = share_of_a_core([site.prometheus, server], seconds)
        series = meter.series[f"{exporter.key(CALM_POOL)[1]}-epp-0"] / seconds * 60
        queries = len(meter.seen) / seconds * 60
    return {
        "Prometheus's % of a core on queries": round((prometheus - scraping) * 100, 1),
        "times the scraping": round((prometheus - scraping) / scraping, 1),
        "queries a minute": round(queries),
        "series a minute for a calm pool": round(series),
        "million a month": round(series * MINUTES_A_MONTH / 1e6, 1),
        "Poolwatch's % of a core": round(poolwatch * 100, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=120, help="for each steady measurement; 0 leaves them out")
    parser.add_argument("--starts", type=int, default=3, help="how often each checkout is started")
    checkouts.add_flag(parser)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder, make_site(Path(folder) / "site", options.pools) as site:
        # Costs are measured with a full window of samples. The scrapes are measured while it fills.
        time.sleep(WINDOW_SECONDS / 2)
        (scraping,) = share_of_a_core([site.prometheus], WINDOW_SECONDS / 2)
        report(f"Scraping {options.pools} EPPs", {"Prometheus's % of a core": round(scraping * 100, 1)})
        for checkout in checkouts.chosen(options) * options.starts:
            report(f"Start of {checkout}", start(checkout, site))
        for checkout in checkouts.chosen(options) if options.seconds else ():
            report(f"Steady {checkout}", steady(checkout, site, options.seconds, scraping))


if __name__ == "__main__":
    main()
