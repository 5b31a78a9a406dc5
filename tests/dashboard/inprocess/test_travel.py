"""Time travel to moments that have no data."""

import pytest

from dashboard.models import FindingEpisode
from dashboard.sources import connect
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.connect import Opened
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.lab.manifests import stamp

pytestmark = pytest.mark.django_db

API = "/api/v1/pools/red/qwen"
PAGE = "/pools/red/qwen/"
EPP_STARTED = standins.START - 3600


@pytest.fixture
def prometheus(clock):
    return standins.Prometheus(clock)


@pytest.fixture
def site(make_site, fed, red, prometheus, monkeypatch):
    """Its Prometheus holds nothing."""
    monkeypatch.setattr(
        connect, "open_sources", lambda options: [Opened(ClusterSource(fed, prometheus, QueryBuilder()), options)]
    )
    site = make_site(prometheus_url="http://127.0.0.1:9090")
    fed.set_state("ok")
    fed.apply(*red.objects(red.epp(started=stamp(EPP_STARTED))))
    site.collect()
    return site


@pytest.mark.parametrize("path", ["/?", f"{PAGE}?", f"{PAGE}summary?", f"{API}?", "/what-if/?pool=red/qwen&"])
def test_the_future_is_called_the_future(site, clock, path):
    answer = site.get(f"{path}at={clock.time() + 600}")
    assert answer.status_code == 400
    assert "2033-05-18T03:43:20Z is in the future" in answer.text
    assert "scrape" not in answer.text


def test_a_viewers_clock_may_be_a_little_ahead(site, clock):
    assert site.get(f"{API}?at={clock.time() + 5}").status_code == 200


@pytest.mark.parametrize(
    ("at", "why"),
    [(EPP_STARTED - 600, "the EPP started later, at 2033-05-18T02:33:20Z"), (EPP_STARTED + 600, "oldest sample")],
)
def test_a_time_before_any_data_blames_no_scrape(site, at, why):
    pool = site.get(f"{API}?at={at}").json()
    assert (pool["state"], [finding["code"] for finding in pool["findings"]]) == ("unknown", ["no-data"])
    assert why in pool["summary"]
    page = site.get(f"{PAGE}?at={at}").text
    assert "There is no data from this time" in page
    assert not any(blame in page for blame in ("ServiceMonitor", "the scrape", "wrong one"))


def test_samples_that_were_missed_at_the_time_are_still_a_fault(site):
    at = EPP_STARTED + 600
    of_pool = {"source": "stand-in", "namespace": "red", "name": "qwen"}
    FindingEpisode.objects.create(**of_pool, code="metrics-missing", severity="warning", start=at - 60, end=at + 60)
    assert [finding["code"] for finding in site.get(f"{API}?at={at}").json()["findings"]] == ["metrics-missing"]


def test_an_outage_is_not_taken_for_a_lack_of_data(site, prometheus):
    prometheus.client.is_down = True
    page = site.get(f"{PAGE}?at={EPP_STARTED + 600}").text
    assert "http://127.0.0.1:9090" in page
    assert "There is no data from this time" not in page
