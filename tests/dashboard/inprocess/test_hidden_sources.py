"""A viewer who sees no pool of a cluster is told nothing of its sources but their state."""

import pytest
from asgiref.sync import async_to_sync

from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess.twins import PROXY, Twins
from tests.dashboard.test_access import ROUTES
from tests.lab import manifests
from tests.lab.processes import free_port

pytestmark = pytest.mark.django_db(transaction=True)

KUBERNETES_ERROR = "no route to api.west.internal"
PROMETHEUS_ERROR = "cannot connect to Prometheus"


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture
def site(monkeypatch, clock, red, address):
    """Both of west's sources are down. Ann has no right there, and Bo may read one namespace."""
    prometheus = fetch.Prometheus(client.Client(client.Connection(f"http://{address}")), QueryBuilder())
    site = Twins(monkeypatch, clock, red, prometheus, prometheus_url=f"http://{address}", **PROXY)
    site.west.client.grant("bo", "inferencepools", "red")
    site.runtime.clusters[1].producer._poller.step_fast()
    site.cut_off_west(KUBERNETES_ERROR)
    return site


def pushed(site, path, user):
    async def first_message():
        socket = site.socket(path)
        socket.scope |= {"client": ("127.0.0.1", 1)}
        socket.scope["headers"].append((b"x-forwarded-user", user.encode()))
        connected, _ = await socket.connect(20)
        message = await socket.receive_from(20) if connected else ""
        await socket.disconnect()
        return message

    return async_to_sync(first_message)()


def told(site, clock, address, user):
    """The secrets that any route gives away, now or for a past time."""
    texts = []
    for _, method, template in ROUTES.values():
        path = template.format(ns="red", pool="qwen", now=int(clock.time()))
        path += "&cluster=west" if "?" in path else "?cluster=west"
        if method == "SOCKET":
            texts.append(pushed(site, path, user))
        elif method == "GET":
            for each in (path, f"{path}&at={clock.time() - 60}", path.replace("qwen", "gone")):
                texts.append(site.get(each, **{"X-Forwarded-User": user}).content.decode(errors="replace"))
    return [secret for secret in (address, PROMETHEUS_ERROR, KUBERNETES_ERROR) if secret in "".join(texts)]


def test_no_route_tells_of_the_sources_without_a_right_in_the_cluster(site, clock, address):
    site.east.client.grant("ann", "inferencepools", "")
    assert told(site, clock, address, "ann") == []
    west = site.get("/api/v1/pools").json()["sources"]["clusters"]["west"]
    assert [west[name]["state"] for name in ("kubernetes", "prometheus")] == ["down", "down"]


def test_one_pool_is_right_enough(site, address):
    for text in (
        site.get("/", **{"X-Forwarded-User": "bo"}).text,
        pushed(site, "/ws/pools/red/qwen/?cluster=west", "bo"),
    ):
        assert [secret in text for secret in (address, PROMETHEUS_ERROR, KUBERNETES_ERROR)] == [True] * 3


def test_a_pools_socket_names_no_service_of_another_namespace(monkeypatch, clock, red):
    site = Twins(monkeypatch, clock, red, **PROXY)
    site.east.client.grant("bo", "inferencepools", "red")
    site.east.client.grant("root", "inferencepools", "")
    site.east.apply(manifests.item("v1", "Service", "private", "prometheus", spec={"ports": [{"port": 9090}]}))
    site.collect()
    path = "/ws/pools/red/qwen/?cluster=east"
    assert ["private/prometheus" in pushed(site, path, user) for user in ("root", "bo")] == [True, False]
