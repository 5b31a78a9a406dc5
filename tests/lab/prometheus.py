"""A real Prometheus that scrapes, or that is filled with a past."""

import json
import os
import re
import subprocess

from tests.lab import staleness
from tests.lab.epp import Sample
from tests.lab.processes import Process, free_port, http, tool

_QUERY_COUNTS = re.compile(r'(?m)^prometheus_http_requests_total\{.*handler="/api/v1/query(?:_range)?"\} (\S+)')


def prometheus_binary():
    return tool(os.environ.get("POOLWATCH_PROMETHEUS_BINARY") or "prometheus")


class Prometheus(Process):
    """It has no series until `scrape` gives it targets or `fill` gives it a past."""

    def __init__(self, folder, *flags, prefix="", session=None, scheme="http"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}{prefix}"
        self.session = session or http()
        self.more_config = {}
        self._markers = []
        self._write_config([], 1)
        command = [
            prometheus_binary(),
            f"--config.file={folder}/prometheus.json",
            f"--storage.tsdb.path={folder}/tsdb",
            "--storage.tsdb.retention.time=1y",
            "--web.enable-lifecycle",
            "--web.enable-remote-write-receiver",
            f"--web.listen-address=127.0.0.1:{self.port}",
            f"--web.route-prefix={prefix or '/'}",
            *flags,
        ]
        super().__init__(command, folder / "log", lambda: self.session.get(f"{self.url}/-/ready", timeout=2).ok)

    def _write_config(self, targets, seconds):
        self._scraped = targets, seconds
        job = {"job_name": "epp", "scrape_interval": f"{seconds}s", "static_configs": targets}
        # Staleness markers come after the samples that they lie between.
        storage = {"tsdb": {"out_of_order_time_window": "1y"}} if self._markers else {}
        config = {"scrape_configs": [job], "storage": storage, **self.more_config}
        (self.folder / "prometheus.json").write_text(json.dumps(config))

    def start(self):
        super().start()
        if markers := self._markers:
            self._markers = []
            written = self.session.post(f"{self.url}/api/v1/write", data=staleness.remote_write(markers), timeout=120)
            assert written.ok, written.text
        return self

    __enter__ = start

    def scrape(self, targets, seconds=1):
        self._write_config(targets, seconds)
        if self.child:
            self.session.post(f"{self.url}/-/reload", timeout=30).raise_for_status()

    def fill(self, lines, *flags, markers=True):
        """Before the start. Without staleness `markers` a series lingers after its end, as on some back ends."""
        ends = staleness.Ends()
        with (self.folder / "series.txt").open("w") as file:
            file.writelines(ends.watching(lines) if markers else lines)
            file.write("# EOF\n")
        self._markers += ends.markers()
        self._write_config(*self._scraped)
        create = ["tsdb", "create-blocks-from", "openmetrics", *flags, self.folder / "series.txt", self.folder / "tsdb"]
        subprocess.run([tool("promtool"), *create], check=True, capture_output=True)

    def queries_so_far(self):
        metrics = self.session.get(f"{self.url}/metrics", timeout=30).text
        return sum(float(count) for count in _QUERY_COUNTS.findall(metrics))


def recorded(epp, start, end, interval=10, script=lambda epp, second: None):
    """OpenMetrics lines. Before each scrape, `script` may change the EPP; its seconds count from `start`."""
    for second in range(0, int(end - start) + 1, interval):
        script(epp, second)
        yield from _one_scrape(epp, start + second)


def scraped_at(epp, start, seconds, script):
    """As `recorded`, but `script` runs every second, so that scrapers at different times see one and the same EPP."""
    scrapes = set(seconds)
    for second in range(max(scrapes) + 1):
        script(epp, second)
        epp.count_until(start + second)
        if second in scrapes:
            yield from _one_scrape(epp, start + second)


def _one_scrape(epp, now):
    target = [f"{name}={json.dumps(value)}" for name, value in epp.target_labels.items()]
    # The EPP goes on counting while it cannot be scraped.
    exported = list(epp.scrape(now))
    samples = [Sample("up", "", int(epp.up))]
    if epp.up:
        samples += exported
    for sample in samples:
        labels = ",".join(filter(None, [*target, sample.labels]))
        yield f"{sample.name}{{{labels}}} {sample.value} {now:.3f}\n"
