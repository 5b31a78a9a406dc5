import csv

import pytest
from asgiref.sync import async_to_sync
from bs4 import BeautifulSoup
from channels.testing import WebsocketCommunicator
from django.test import AsyncClient

from dashboard import application
from dashboard.options import ServeOptions
from dashboard.record import database
from dashboard.runtime import Runtime
from dashboard.sources import connect
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.connect import Opened
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.lab import manifests


@pytest.fixture
def clock():
    return standins.Clock()


@pytest.fixture
def already_migrated(monkeypatch):
    """The test database is, so a recorder leaves it as it is."""
    monkeypatch.setattr(database, "prepare", lambda: None)


@pytest.fixture
def api():
    return standins.ApiServer()


@pytest.fixture
def fed(api):
    """A cluster that has not been listed yet."""
    return standins.FedCluster(api)


@pytest.fixture
def red():
    return manifests.Pool("red")


@pytest.fixture
def blue():
    return manifests.Pool("blue")


class Browser(AsyncClient):
    """Django's test client, with the scope that the application gives each request, and no need to await."""

    def __init__(self, runtime):
        super().__init__()
        self._shared = runtime.scope()

    def _base_scope(self, **request):
        return super()._base_scope(**request) | self._shared

    def open(self, path, **options):
        return async_to_sync(self.get)(path, **options)

    def submit(self, path, **fields):
        return async_to_sync(self.post)(path, fields)


class Site:
    """A whole Poolwatch, none of whose loops run."""

    def __init__(self, runtime):
        self.runtime = runtime
        self.browser = Browser(runtime)

    def collect(self):
        for cluster in self.runtime.clusters:
            cluster.producer.step()

    def get(self, path, token=None, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        return self.browser.open(path, headers=headers)

    def settled(self, path, token=None):
        """A page of the review, once its work is done."""
        pages = (self.get(path, token).text for _ in range(1200))
        return BeautifulSoup(next(page for page in pages if 'id="working"' not in page), "html.parser")

    def table(self, path, token=None):
        """The rows of a CSV."""
        answer = self.get(path, token)
        assert answer.status_code == 200, answer.text
        return list(csv.DictReader(answer.content.decode("utf-8-sig").splitlines()))

    def socket(self, path, token=None):
        headers = [(b"host", b"localhost")]
        if token:
            headers.append((b"authorization", f"Bearer {token}".encode()))
        return WebsocketCommunicator(application.build(self.runtime), path, headers)


@pytest.fixture
def make_site(fed, clock, monkeypatch):
    """Makes a site with the given options, on the fed cluster and with no Prometheus."""
    monkeypatch.setattr(
        connect, "open_sources", lambda options: [Opened(ClusterSource(fed, None, QueryBuilder()), options)]
    )
    return lambda **options: Site(Runtime(ServeOptions(**options), clock))


@pytest.fixture
def site_on(make_site, monkeypatch):
    """Makes a site on any source, and has it collect once."""

    def site_on(source, **options):
        monkeypatch.setattr(connect, "open_sources", lambda options: [Opened(source, options)])
        site = make_site(**options)
        site.collect()
        return site

    return site_on


@pytest.fixture
def site_with(site_on, fed):
    """Makes a site on a Prometheus, whose cluster holds some objects."""

    def site_with(url, *objects, **options):
        fed.set_state("ok")
        fed.apply(*objects)
        prometheus = fetch.Prometheus(client.Client(client.Connection(url, timeout_seconds=60)), QueryBuilder())
        return site_on(ClusterSource(fed, prometheus, QueryBuilder()), **options)

    return site_with


@pytest.fixture
def guarded(make_site, fed, api, red, blue):
    """A site with --auth token and two pools. Ann may read the red pool, but not its ConfigMap."""
    site = make_site(auth="token")
    fed.set_state("ok")
    fed.apply(*red.objects(), *blue.objects())
    site.collect()
    api.tokens["anns-token"] = "ann"
    api.grant("ann", "inferencepools", "red")
    return site
