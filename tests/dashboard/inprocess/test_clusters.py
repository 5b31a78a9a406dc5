"""Several clusters in one process: a slow API server, the record, and what was stored before they had names."""

import threading

import pytest
from bs4 import BeautifulSoup

from dashboard.models import Revision, SavedScenario
from dashboard.sources import connect
from dashboard.sources.cluster import ClusterSource, Neighbours
from dashboard.sources.connect import Opened
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.lab import manifests
from tests.lab.processes import eventually

pytestmark = pytest.mark.django_db(transaction=True)

PROXY = {"auth": "proxy", "trusted_proxy": ["127.0.0.1/32"]}


@pytest.fixture
def site_of(make_site, monkeypatch, red):
    """Its clusters have the same address, and twin pools with the same UID, as after a restore of etcd."""
    made = []

    def site_of(ceilings, **options):
        sources = []
        for name, ceiling in ceilings.items():
            cluster = standins.FedCluster(standins.ApiServer())
            cluster.name = name
            cluster.set_state("ok")
            config = red.config_map(red.config.replace("0.5", str(ceiling)))
            cluster.apply(*red.objects(config, manifests.marked(red.pool(), uid="same")))
            sources.append(ClusterSource(cluster, None, QueryBuilder(), Neighbours(tuple(set(ceilings) - {name}))))
        monkeypatch.setattr(connect, "open_sources", lambda options: [Opened(each, options) for each in sources])
        made.append(make_site(**options))
        made[-1].collect()
        return made[-1], [each.cluster.client for each in sources]

    yield site_of
    for site in made:
        site.runtime.recorder.lock.release()


def record(site, clock):
    """Returns a moment that is on record."""
    site.runtime.recorder.step()
    clock.advance(30)
    site.runtime.recorder.step()
    site.runtime.recorder.lock.release()
    return clock.time() - 15


def recorded_ceilings(site, at):
    pools = site.get(f"/api/v1/pools?at={at}").json()["pools"]
    return {pool["cluster"]: round(pool["bands"][-1]["ceiling"], 6) for pool in pools if not pool["objects_assumed"]}


def test_twins_have_records_of_their_own(site_of, clock):
    site, _ = site_of({"east": 0.3, "west": 0.4})
    assert recorded_ceilings(site, record(site, clock)) == {"east": 0.3, "west": 0.4}


def test_a_cluster_keeps_its_record_when_it_is_named_or_renamed(site_of, clock):
    unnamed = record(site_of({"": 0.3})[0], clock)
    named = record(site_of({"prod": 0.4})[0], clock)
    site, _ = site_of({"prod-eu": 0.5})
    record(site, clock)
    assert [recorded_ceilings(site, at) for at in (unnamed, named)] == [{"prod-eu": 0.3}, {"prod-eu": 0.4}]
    assert Revision.objects.filter(is_open=True).count() == 1


def test_a_scenario_from_before_the_names_still_opens(site_of):
    SavedScenario.objects.create(name="old", namespace="red", pool="qwen", query="v=1&pool=red/qwen", saved=1)
    for ceilings, heading in (({"prod": 0.3}, "What-if for prod/red/qwen"), ({"a": 0.3, "b": 0.4}, "Which red/qwen?")):
        site, _ = site_of(ceilings)
        link = BeautifulSoup(site.get("/what-if/").text, "html.parser").select_one(".saved a")["href"]
        assert BeautifulSoup(site.get(link).text, "html.parser").h1.text.split() == heading.split()


def test_with_one_unnamed_cluster_nothing_speaks_of_clusters(site_of):
    site, _ = site_of({"": 0.3})
    for path in ("/", "/pools/red/qwen/", "/metrics"):
        text = site.get(path).text
        assert not any(trace in text for trace in ("cluster=", 'class="cluster', "--context"))
    # The site's own label may find its way into an alert's link.
    assert site.get("/pools/red/qwen/?cluster=prod").status_code == 200


def test_an_api_server_that_sits_on_an_access_review_holds_up_no_other(site_of, clock):
    site, (east, west) = site_of({"east": 0.3, "west": 0.4}, **PROXY)
    for api in (east, west):
        api.grant("ann", "inferencepools", "")
    released = threading.Event()
    answer = west.review
    west.review = lambda *asked: released.wait(300) and answer(*asked)

    def fleet():
        return site.get("/api/v1/pools", **{"X-Forwarded-User": "ann"}).json()

    try:
        eventually(lambda: [pool["cluster"] for pool in fleet()["pools"]] == ["east"])
        assert fleet()["sources"]["kubernetes"]["detail"] == "west: its API server has yet to say what you may see"
    finally:
        released.set()
    eventually(lambda: len(fleet()["pools"]) == 2)
