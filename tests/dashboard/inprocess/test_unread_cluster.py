"""What pages and the API say while the cluster cannot be read."""

import pytest

from dashboard.sources import connect
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.connect import Opened
from flowcontrol.prometheus.promql import QueryBuilder
from pools import kinds, store
from tests.dashboard.inprocess import standins

pytestmark = pytest.mark.django_db

PAGE = "/pools/red/qwen/"
ABOUT_ONE_POOL = [
    "/api/v1/pools/red/qwen",
    f"/api/v1/pools/red/qwen?at={standins.START - 600}",
    "/what-if/?pool=red/qwen",
    *(PAGE + part for part in ("history", "pods", "summary", "capture")),
]


@pytest.mark.parametrize(
    ("state", "no_credentials", "why"),
    [
        ("pending", "", "Kubernetes is still being read"),
        ("failing", "", "Kubernetes cannot be read: refused"),
        ("forbidden", "", "Poolwatch may not list InferencePools there"),
        ("failing", "there is no kubeconfig", "Poolwatch has no cluster: there is no kubeconfig"),
    ],
)
def test_no_route_denies_a_pool(make_site, fed, api, state, no_credentials, why):
    api.no_credentials = no_credentials
    site = make_site()
    fed.set_state(state, "refused")
    site.collect()
    assert "Whether this pool exists is not known" in site.get(PAGE).text
    assert "No InferencePools yet" not in site.get("/").text
    for path in ABOUT_ONE_POOL:
        answer = site.get(path)
        assert answer.status_code == 503, path
        assert f"exists is not known, because {why}" in answer.text


def test_a_refused_namespace_is_unread_while_the_others_are_known(make_site, api, monkeypatch):
    cluster = standins.Cluster(api, ["blue", "red"], {})
    monkeypatch.setattr(
        connect, "open_sources", lambda options: [Opened(ClusterSource(cluster, None, QueryBuilder()), options)]
    )
    site = make_site()
    for kind in kinds.ALL:
        cluster.store.set_access(kind, "blue", store.Access("ok"))
        cluster.store.set_access(kind, "red", store.Access("forbidden"))
    site.collect()
    assert [site.get(f"/api/v1/pools/{namespace}/qwen").status_code for namespace in ("blue", "red")] == [404, 503]
    assert "Whether this pool exists is not known" in site.get(PAGE).text
    assert "Poolwatch may not list InferencePools" in site.get("/").text


def test_with_tokens_and_no_cluster_a_stranger_is_told_so_but_not_the_details(make_site, api):
    api.no_credentials = "/home/ann/kubeconfig is missing"
    site = make_site(auth="token")
    site.collect()
    answers = [site.get("/"), site.get("/api/v1/pools"), site.get("/api/v1/pools", "any"), site.get("/sign-in/")]
    assert [answer.status_code for answer in answers] == [503, 503, 503, 200]
    for answer in answers:
        assert "Poolwatch has no cluster" in answer.text
        assert "/home/ann" not in answer.text


def test_the_sign_in_page_warns_only_while_the_cluster_is_down(guarded, fed):
    assert "cannot read its cluster" not in guarded.get("/sign-in/").text
    fed.set_state("failing", "refused")
    guarded.collect()
    assert "cannot read its cluster" in guarded.get("/sign-in/").text
