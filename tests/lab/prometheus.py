"""A real Prometheus that scrapes, or that is filled with a past."""

import json
import re
import subprocess

from tests.lab.processes import Process, free_port, http, tool


class Prometheus(Process):
    def __init__(self, folder, *flags, prefix="", session=None, scheme="http"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url, self.session = f"{scheme}://127.0.0.1:{self.port}{prefix}", session or http()
        self._write_config([], 1)
        options = f"""--config.file={folder}/prometheus.json --storage.tsdb.path={folder}/tsdb --web.enable-lifecycle
            --web.listen-address=127.0.0.1:{self.port} --web.route-prefix={prefix or "/"}
            --storage.tsdb.retention.time=1y"""
        command = [tool("prometheus"), *options.split(), *flags]
        super().__init__(command, folder / "log", lambda: self.session.get(f"{self.url}/-/ready", timeout=2).ok)

    def _write_config(self, targets, seconds):
        job = {"job_name": "epp", "scrape_interval": f"{seconds}s", "static_configs": targets}
        (self.folder / "prometheus.json").write_text(json.dumps({"scrape_configs": [job]}))

    def scrape(self, targets, seconds=1):
        self._write_config(targets, seconds)
        if self.child:
            self.session.post(f"{self.url}/-/reload", timeout=30).raise_for_status()

    def fill(self, lines):
        """Before the start. Backfilled series have no staleness markers, as with remote write."""
        with (self.folder / "series.txt").open("w") as file:
            file.writelines([*lines, "# EOF\n"])
        create = ["tsdb", "create-blocks-from", "openmetrics", self.folder / "series.txt", self.folder / "tsdb"]
        subprocess.run([tool("promtool"), *create], check=True, capture_output=True)

    def queries_so_far(self):
        pattern = r'^prometheus_http_requests_total\{.*handler="/api/v1/query(?:_range)?"\} (\S+)'
        return sum(
            map(float, re.findall(pattern, self.session.get(f"{self.url}/metrics", timeout=30).text, re.MULTILINE))
        )


def recorded(epp, start, end, interval=10, script=lambda epp, second: None):
    """OpenMetrics lines. Before each scrape, `script` may change the EPP; its seconds count from `start`."""
    for second in range(0, int(end - start) + 1, interval):
        script(epp, second)
        target = ",".join(f"{name}={json.dumps(value)}" for name, value in epp.target_labels.items())
        series = list(epp.scrape(start + second))
        for name, labels, value in [("up", "", int(epp.up)), *(series if epp.up else ())]:
            yield f"{name}{{{','.join(filter(None, [target, labels]))}}} {value} {start + second:.3f}\n"
