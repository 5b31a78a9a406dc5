"""A real VictoriaMetrics that is filled with a past. It scrapes nothing."""

from tests.lab.processes import Process, free_port, http, tool


class Victoria(Process):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.url = f"http://127.0.0.1:{free_port()}"
        self.session = http()
        self._to_import = []
        command = [
            tool("victoria-metrics"),
            f"-storageDataPath={folder}/data",
            "-retentionPeriod=100y",
            f"-httpListenAddr={self.url.removeprefix('http://')}",
        ]
        super().__init__(command, folder / "log", lambda: self.session.get(f"{self.url}/health", timeout=2).ok)

    def fill(self, lines, *_, **__):
        """Before the start. It takes OpenMetrics lines, whose times are in seconds."""
        for line in lines:
            if not line.startswith("#"):
                sample, _, seconds = line.rpartition(" ")
                self._to_import.append(f"{sample} {round(float(seconds) * 1000)}\n")

    def start(self):
        super().start()
        body, self._to_import = "".join(self._to_import).encode(), []
        self.session.post(f"{self.url}/api/v1/import/prometheus", data=body, timeout=300).raise_for_status()
        self.session.get(f"{self.url}/internal/force_flush", timeout=60).raise_for_status()
        return self

    __enter__ = start
