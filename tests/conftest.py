import contextlib
import itertools
import os
import resource

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import manifests
from tests.lab.epp import Epp, Exporter
from tests.lab.kubernetes import ControlPlane
from tests.lab.poolwatch import Server
from tests.lab.processes import ROOT, MissingTool
from tests.lab.prometheus import Prometheus

settings.register_profile(
    "quick", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), derandomize=False, max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

_serial = itertools.count()


def _skip_without_tools():
    """In CI a missing server is a failure."""
    try:
        return (yield)
    except MissingTool as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_without_tools())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_without_tools())


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "recordings").is_dir():
        pytest.skip("there is no ../shared beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as running:
        running.apply(*manifests.CRDS)
        yield running


@pytest.fixture
def pool():
    """In a namespace of its own, and not yet applied."""
    return manifests.Pool(f"test-{next(_serial)}")


@pytest.fixture(scope="session")
def watcher(cluster, tmp_path_factory):
    """A Poolwatch on the shared cluster, with no Prometheus."""
    with Server(tmp_path_factory.mktemp("watcher"), "--kubeconfig", cluster.kubeconfig()) as server:
        yield server


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), "--demo", "--interval=0.5") as server:
        yield server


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


@pytest.fixture(scope="session", autouse=True)
def room_for_sockets():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096 if hard < 0 else min(4096, hard), hard))
