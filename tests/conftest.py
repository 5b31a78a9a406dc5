import contextlib
import gc
import io
import itertools
import os
import resource
import signal
import subprocess
from unittest import mock

import pytest
from django.core.management import call_command
from django.test import override_settings
from hypothesis import HealthCheck, settings

from dashboard.record import faults
from tests.lab import manifests, processes
from tests.lab.epp import Epp, Exporter
from tests.lab.kubernetes import ControlPlane
from tests.lab.poolwatch import Server, environment, forking
from tests.lab.processes import LEFT_OUT, ROOT, MissingTool
from tests.lab.prometheus import Prometheus

settings.register_profile(
    "quick", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), derandomize=False, max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

_SLOWEST_FILES = (
    "tests/dashboard/test_kubernetes_faults.py",
    "tests/dashboard/test_prometheus_faults.py",
    "tests/dashboard/inprocess/test_outages.py",
    "tests/dashboard/inprocess/test_rounds.py",
    "tests/browser/test_journeys.py",
    "tests/browser/test_live.py",
    "tests/browser/test_console.py",
    "tests/browser/test_tabs.py",
    "tests/conformance/test_clusters.py",
    "tests/dashboard/test_strict_back_ends.py",
    "tests/flowcontrol/test_large_pools.py",
    "tests/flowcontrol/test_config.py",
    "tests/dashboard/test_several_clusters.py",
    "tests/browser/test_sso.py",
    "tests/dashboard/test_sockets.py",
    "tests/dashboard/test_access.py",
    "tests/dashboard/test_commands.py",
    "tests/dashboard/test_sick_database.py",
    "tests/dashboard/test_full_disk.py",
    "tests/dashboard/test_alerts.py",
    "tests/flowcontrol/test_whatif.py",
    "tests/dashboard/inprocess/test_incidents.py",
    "tests/dashboard/inprocess/test_capacity.py",
    "tests/browser/test_review.py",
    "tests/flowcontrol/test_series.py",
    "tests/flowcontrol/test_counting.py",
    "tests/flowcontrol/test_latency.py",
    "tests/dashboard/inprocess/test_latency_pages.py",
    "tests/browser/test_panel.py",
    "tests/browser/test_panel_form.py",
    "tests/browser/test_tenants.py",
    "tests/dashboard/inprocess/test_tenants.py",
    "tests/conformance/test_exports.py",
    "tests/dashboard/test_record.py",
    "tests/released/test_cluster_database.py",
    "tests/released/test_links.py",
    "tests/test_first_run.py",
    "tests/dashboard/test_cluster_findings.py",
)
"""Workers take whole files, in this order, so that none is left alone with a slow file at the end."""

_SHARED = ROOT.parent / "shared"
_serial = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out tests that need a server or are marked slow")


def pytest_configure(config):
    processes.servers_allowed = not config.getoption("fast")
    # Go's servers live for minutes here, so they may trade memory for fewer garbage collections.
    os.environ.setdefault("GOGC", "400")
    # Likewise for Python, as in Poolwatch's own processes.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """What is loaded by now lives as long as the process."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    """What `--fast` leaves out is counted apart, so that it does not bury the real skips."""
    if report.skipped and LEFT_OUT in str(report.longrepr):
        return "left out", "", "LEFT OUT"
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("fast"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(LEFT_OUT))
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    places = {ROOT / name: place for place, name in enumerate(_SLOWEST_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


def _unless_a_tool_is_missing():
    """Skips the test, except in CI, which must have every tool."""
    try:
        return (yield)
    except MissingTool as error:
        if os.environ.get("CI"):
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _unless_a_tool_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _unless_a_tool_is_missing())


@pytest.fixture(scope="session")
def shared():
    """The folder of upstream's files and of recordings, which lies beside the checkout."""
    if not (_SHARED / "recordings").is_dir():
        # Also in CI: these files are not the project's, so no set-up can bring them.
        pytest.skip("there is no ../shared beside this checkout")
    return _SHARED


@pytest.fixture(scope="session")
def recordings():
    """Those of ../shared, or without it the few of them that the project keeps."""
    every = _SHARED / "recordings"
    return every if every.is_dir() else ROOT / "tests/recordings"


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """An API server with the CRDs. Each worker has its own, so names need to be unique only within a worker."""
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as running:
        running.apply(*manifests.CRDS)
        yield running


@pytest.fixture
def pool():
    """In a namespace of its own, and not yet applied."""
    return manifests.Pool(f"test-{next(_serial)}")


@pytest.fixture(scope="module")
def watcher(cluster, tmp_path_factory):
    """A Poolwatch on the shared cluster, with no Prometheus."""
    with Server(tmp_path_factory.mktemp("watcher"), "--kubeconfig", cluster.kubeconfig()) as server:
        yield server


@pytest.fixture(scope="session")
def paused_demo(tmp_path_factory):
    """The demo assesses its pools at every tick, watched or not. Left running, it would slow every other test."""
    with Server(tmp_path_factory.mktemp("demo"), "--demo", "--interval=1") as server:
        server.child.send_signal(signal.SIGSTOP)
        yield server
        server.child.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def demo(paused_demo):
    paused_demo.child.send_signal(signal.SIGCONT)
    yield paused_demo
    paused_demo.child.send_signal(signal.SIGSTOP)


@pytest.fixture
def exporter():
    with Exporter() as server:
        yield server
        server.shutdown()


@pytest.fixture
def prometheus(tmp_path):
    """Not yet started."""
    server = Prometheus(tmp_path / "prometheus")
    yield server
    server.stop()


@pytest.fixture
def epp(pool, cluster, exporter, prometheus):
    """The pool's EPP: the pool is applied, and a real Prometheus scrapes its metrics."""
    cluster.apply(*pool.objects())
    exporter.epps.append(Epp(pool.namespace))
    prometheus.scrape(exporter.targets())
    prometheus.start()
    return exporter.epps[0]


@pytest.fixture
def serve(tmp_path, cluster, pool):
    """Starts a Poolwatch on the pool's namespace."""
    with contextlib.ExitStack() as running:

        def start(*flags, kubeconfig=None, **options):
            source = [
                "--kubeconfig",
                kubeconfig or cluster.kubeconfig(),
                "--namespace",
                pool.namespace,
                "--interval=0.3",
            ]
            return running.enter_context(Server(tmp_path, *source, *flags, **options))

        yield start


@pytest.fixture
def command(db, tmp_path, capsys, monkeypatch):
    """Runs a command in this process, which saves Python's start. It answers as `lab.poolwatch.run` does."""

    def call(*arguments, stdin=""):
        words = [str(word) for word in arguments]
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = 0
        with mock.patch.dict(os.environ, environment(tmp_path), clear=True):
            try:
                call_command(*words)
            except SystemExit as ended:
                status = ended.code
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(words, status, printed.out, printed.err)

    return call


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path_factory):
    """The recorder's lock lies there. Workers that shared it would keep each other from recording."""
    folder = tmp_path_factory.mktemp("data")
    with override_settings(DATA_DIR=folder, SECRET_KEY_FILE=folder / "secret-key"):
        yield


@pytest.fixture(autouse=True)
def no_lapse_left_over():
    """A recorder that has failed in one test would cut short the record of the next."""
    faults.recording_resumed()


@pytest.fixture(scope="session", autouse=True)
def room_for_sockets():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096 if hard < 0 else min(4096, hard), hard))


@pytest.fixture(scope="session", autouse=True)
def quick_starts(tmp_path_factory):
    with forking(tmp_path_factory.mktemp("forks")):
        yield
