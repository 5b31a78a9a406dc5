"""Sites with weeks of history and replaced pods. A script outside the project writes their TSDB blocks."""

import contextlib
import importlib.util
import multiprocessing
import os
from pathlib import Path
from typing import NamedTuple

from tests.lab.processes import ROOT, eventually
from tests.lab.prometheus import Prometheus

BUILDER = ROOT.parent / "shared/lab/big_site.py"


class Shape(NamedTuple):
    pools: list
    scrape_seconds: int = 30
    scrapers: tuple = ((0, ""),)
    """The offset and the replica label of each Prometheus that scrapes every pod."""


def shape(name, builder):
    pool = builder.P
    if name == "many":
        return Shape([pool(f"team{n // 4}", f"m{n}", life=60) for n in range(200)])
    if name == "other":
        pools = [pool("llm", f"model-{n}", pods=20, tenants=60, life=17 + 9 * n, rate=60) for n in range(4)]
        return Shape(pools, 15, ((0, "a"), (7, "b")))
    if name == "troubled":
        harm = -1200, builder.AHEAD
        return Shape([pool(f"ns{n}", "qwen", 4, 6, 99, 0.3, harm=harm if n % 3 else ()) for n in range(29)])
    return Shape(builder.PRESETS[name])


class Site(NamedTuple):
    folder: Path
    pools: list

    def prometheus(self):
        server = Prometheus(self.folder / "prometheus", "--storage.tsdb.max-block-duration=2h")
        server.more_config = {"global": {"query_log_file": str(self.query_log)}}
        server.scrape([], 30)
        return server

    @property
    def query_log(self):
        return self.folder / "queries.log"

    def flags(self, prometheus):
        return "--kubeconfig", self.folder / "kubeconfig", "--prometheus-url", prometheus.url


@contextlib.contextmanager
def site(name, folder):
    folder.mkdir()
    os.environ["SITE"] = str(folder)
    spec = importlib.util.spec_from_file_location("big_site", BUILDER)
    builder = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(builder)
    pools, builder.STEP, scrapers = shape(name, builder)
    forking = multiprocessing.get_context("fork")
    listed = folder / "cluster.log"

    def serve_objects():
        with listed.open("w") as log, contextlib.redirect_stdout(log):
            builder.cluster(pools)

    cluster = forking.Process(target=serve_objects)
    blocks = forking.Process(target=builder.tsdb, args=(pools, folder / "prometheus", scrapers))
    cluster.start()
    try:
        blocks.start()
        blocks.join()
        eventually(lambda: "ready" in listed.read_text(), 600)
        yield Site(folder, pools)
    finally:
        cluster.terminate()
        cluster.join()
