"""Two real API servers with twin pools, whose series share one Prometheus, as they would a Thanos."""

import json
from types import SimpleNamespace

import pytest
import yaml
from bs4 import BeautifulSoup

from tests.lab import manifests
from tests.lab.epp import DISPATCHED, Epp, Exporter
from tests.lab.kubernetes import ControlPlane
from tests.lab.poolwatch import Server, receive_until, run
from tests.lab.processes import eventually
from tests.lab.prometheus import Prometheus
from tests.lab.proxies import FaultyProxy, hanging
from tests.released.reading import words

SPACE = "twins"
EAST = manifests.Pool(SPACE)
WEST = manifests.Pool(SPACE, config=manifests.HOLDBACK.replace("0.5", "0.25"), pods=3)
ONLY_WEST = manifests.Pool(SPACE, "solo")
READ_POOLS = [(manifests.POOL_GROUP, "inferencepools", "get list")]
POOL = f"/api/v1/pools/{SPACE}/qwen"
ALICE = {"X-Forwarded-User": "alice"}
ADMIN = {"X-Forwarded-User": "root", "X-Forwarded-Groups": "team-root"}


@pytest.fixture(scope="module")
def lab(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    with ControlPlane(folder / "west") as west, Exporter() as exporter:
        west.apply(*manifests.CRDS, *WEST.objects(), *ONLY_WEST.objects())
        status = {"controllers": [{"name": "mcs", "exportingClusters": [{"name": "west"}, {"name": "far"}]}]}
        imported = manifests.item(
            f"{manifests.OLD_GROUP}/v1alpha1", "InferencePoolImport", SPACE, "solo", status=status
        )
        cluster.apply(manifests.IMPORT_CRD, *EAST.objects(), imported)
        cluster.apply(*manifests.grant(SPACE, "alice", READ_POOLS, "alice"))
        for plane in (cluster, west):
            plane.apply(*manifests.grant(None, "twins-root", [("*", "*", "get list")], "team-root"))
        losing = {(100, DISPATCHED): 5, (100, "RejectedCapacity"): 5}
        exporter.epps += [
            Epp(SPACE, saturation=0.1, labels={"cluster": "east"}),
            Epp(SPACE, saturation=0.4, endpoints=3, rates=losing, labels={"cluster": "west"}),
        ]
        prometheus = Prometheus(folder / "prometheus")
        prometheus.scrape(exporter.targets())
        entries = [
            {"name": name, "kubeconfig": str(plane.kubeconfig()), "prometheus_selector": f'cluster="{name}"'}
            for name, plane in (("east", cluster), ("west", west))
        ]
        (folder / "clusters.yaml").write_text(yaml.safe_dump({"clusters": entries}))
        with prometheus:
            common = ["--namespace", SPACE, "--prometheus-url", prometheus.url]
            flags = ["--clusters", folder / "clusters.yaml", *common]
            yield SimpleNamespace(east=cluster, west=west, flags=flags, common=common, entries=entries, folder=folder)
        exporter.shutdown()


@pytest.fixture(scope="module")
def server(lab):
    with Server(lab.folder / "proxy", *lab.flags, "--auth=proxy", "--trusted-proxy=127.0.0.1") as running:
        running.session.headers.update(ADMIN)
        eventually(lambda: saturations(running.fleet()) == {"east/qwen": 0.1, "west/qwen": 0.4, "west/solo": None})
        eventually(lambda: running.get(f"{POOL}?cluster=west").json()["state"] == "critical")
        yield running
    assert "Traceback" not in running.log.read_text()


def saturations(fleet):
    return {f"{pool['cluster']}/{pool['name']}": pool["saturation"] for pool in fleet["pools"]}


def page(server, path, **options):
    answer = server.get(path, **options)
    assert answer.ok, answer.text
    return BeautifulSoup(answer.text, "html.parser")


def test_twins_keep_their_own_config_pods_series_and_commands(server):
    east, west = (server.get(f"{POOL}?cluster={name}").json() for name in ("east", "west"))
    assert [(each["bands"][-1]["ceiling"], each["endpoints"]["ready"]) for each in (east, west)] == [
        (0.5, 2),
        (0.25, 3),
    ]
    assert "queue-full" not in [finding["code"] for finding in east["findings"]]
    (finding,) = (each for each in west["findings"] if each["code"] == "queue-full")
    assert finding["command"].startswith(f"kubectl --context=west -n {SPACE} ")
    assert all('cluster="west"' in query for query in finding["promql"].values())


def test_a_link_without_a_cluster_opens_the_only_pool_or_offers_the_choice(server):
    assert server.get(f"/api/v1/pools/{SPACE}/solo").json()["cluster"] == "west"
    assert server.get(f"/pools/{SPACE}/solo/config/?range=1h").url.endswith("/config/?range=1h&cluster=west")
    unclear = server.get(POOL)
    assert (unclear.status_code, unclear.json()["clusters"]) == (409, ["east", "west"])
    for path in (f"/pools/{SPACE}/qwen/?range=1h", f"/what-if/?pool={SPACE}/qwen"):
        links = [link["href"] for link in page(server, path).select(".choices a")]
        assert links == [f"{path}&cluster=east", f"{path}&cluster=west"]
        assert "west" in page(server, links[1]).h1.text
    assert [server.get(path).status_code for path in (f"{POOL}?cluster=north", f"{POOL}-gone")] == [404, 404]


def test_the_fleet_has_a_column_a_filter_and_links_that_name_the_cluster(server):
    rows = page(server, "/?sort=cluster").select(".fleet tbody tr")
    assert [row.select_one(".cluster").text for row in rows] == ["east", "west", "west"]
    assert rows[0].a["href"] == f"/pools/{SPACE}/qwen/?cluster=east"
    assert len(page(server, "/?cluster=east").select(".fleet tbody tr")) == 1
    assert list(saturations(server.fleet(params={"cluster": "east"}))) == ["east/qwen"]
    with server.socket(f"/ws/pools/{SPACE}/qwen/?cluster=west", ADMIN) as socket:
        receive_until(socket, "queue-full")


def test_an_import_leads_to_its_exporter_only_for_those_who_see_it(server):
    (imported,) = server.fleet()["imports"]
    assert [(each["cluster"], each["state"] is None) for each in imported["exporters"]] == [
        ("far", True),
        ("west", False),
    ]
    assert [link["href"] for link in page(server, "/?cluster=east").select("#imports a")] == [
        f"/pools/{SPACE}/solo/?cluster=west"
    ]
    as_alice = {"headers": ALICE | {"X-Forwarded-Groups": ""}}
    assert not page(server, "/", **as_alice).select("#imports a")
    assert server.fleet(headers={"X-Forwarded-User": "nobody", "X-Forwarded-Groups": ""})["imports"] == []


def test_metrics_reviews_and_tenants_name_the_cluster(server):
    metrics = server.get("/metrics").text
    assert f'poolwatch_pool_saturation{{cluster="west",pool="qwen",pool_namespace="{SPACE}"}} 0.4' in metrics
    assert 'poolwatch_source_up{cluster="east",source="kubernetes"} 1.0' in metrics
    incidents = eventually(lambda: server.get("/api/v1/incidents?since=1h").json()["incidents"])
    assert {(each["cluster"], each["name"]) for each in incidents} == {("west", "qwen")}
    assert server.get("/api/v1/incidents?since=1h&cluster=east").json()["incidents"] == []
    assert f'"west","{SPACE}","qwen"' in server.get("/incidents.csv?range=1h").text
    (tenant,) = server.get("/api/v1/tenants?q=tenant").json()["tenants"]
    assert tenant["pools"] == [f"east/{SPACE}/qwen", f"west/{SPACE}/qwen"]


def test_a_proxys_user_has_the_rights_that_each_cluster_gives_them(server):
    alice = {"headers": ALICE | {"X-Forwarded-Groups": ""}}
    assert list(saturations(server.fleet(**alice))) == ["east/qwen"]
    assert server.get(POOL, **alice).json()["cluster"] == "east"
    assert server.get(f"{POOL}?cluster=west", **alice).status_code == 404
    assert server.get("/api/v1/incidents?since=1h", **alice).json()["incidents"] == []
    assert 'cluster="west",pool=' not in server.get("/metrics", **alice).text


def test_a_token_goes_to_one_cluster_and_shows_only_that_one(lab, tmp_path):
    def token_reviews(plane):
        return sum(
            event["objectRef"]["resource"] == "tokenreviews"
            for event in plane.requests_by_poolwatch()
            if "objectRef" in event
        )

    with Server(tmp_path, *lab.flags, "--auth=token") as server:
        before = token_reviews(lab.west)
        token = lab.east.tokens["admin"]
        bearer = {"Authorization": f"Bearer {token}"}
        assert "?cluster=" in server.get("/api/v1/pools", headers=bearer).json()["error"]
        assert server.post("/sign-in/", data={"token": token}).status_code == 400
        assert server.post("/sign-in/", data={"token": token, "cluster": "east"}).ok
        # West has an admin of the same name and group.
        eventually(lambda: list(saturations(server.fleet())) == ["east/qwen"])
        assert list(server.fleet(params={"cluster": "east"}, headers=bearer)["sources"]["clusters"]) == ["east"]
        assert server.get(f"{POOL}?cluster=west").status_code == 404
        form = page(server, f"/pools/{SPACE}/qwen/?cluster=west")
        assert form.select_one("option[selected]").text == "west"
        assert "signed in to east, and that link is for west" in " ".join(form.text.split())
        assert "Sign in to another cluster</a>" in server.get(f"/pools/{SPACE}/solo/").text
        assert "east, west" in server.get("/api/v1/pools?cluster=x", headers=bearer).json()["error"]
        assert token_reviews(lab.west) == before

        assert server.post("/what-if/save", data={"name": "mine"}).ok
        server.post("/sign-in/", data={"token": lab.west.tokens["admin"], "cluster": "west"})
        assert not page(server, "/what-if/").select(".saved")


def test_the_fleet_sorts_by_cluster_and_a_pools_title_keeps_its_own(server):
    for sort, first in (("cluster", "east"), ("-cluster", "west")):
        assert page(server, f"/?sort={sort}").select_one(".fleet tbody .cluster").text == first
    links = page(server, f"/pools/{SPACE}/qwen/?cluster=west").select("h1 a")
    assert [link["href"] for link in links] == ["/?cluster=west", f"/?cluster=west&namespace={SPACE}"]


def test_a_capture_keeps_the_clusters_apart(lab, server, command, tmp_path):
    assert command("capture", *lab.flags, "--since=5m", "--output", tmp_path / "both").returncode == 0
    opened = json.loads(command("status", "--capture", tmp_path / "both", "--json").stdout)
    assert saturations(opened) == {"east/qwen": 0.1, "west/qwen": 0.4, "west/solo": None}
    (tmp_path / "one").write_bytes(server.get(f"/pools/{SPACE}/qwen/capture?cluster=west").content)
    assert f"west/{SPACE}/qwen" in command("status", "--capture", tmp_path / "one").stdout


def test_clusters_that_no_selector_tells_apart_fail_the_doctor(lab, tmp_path):
    entries = [{"name": each["name"], "kubeconfig": each["kubeconfig"]} for each in lab.entries]
    (tmp_path / "mixed.yaml").write_text(yaml.safe_dump({"clusters": entries}))
    done = run(tmp_path, "doctor", "--clusters", tmp_path / "mixed.yaml", *lab.common)
    assert done.returncode == 1
    assert "Cluster west" in done.stdout
    assert "its series cannot be told from those of east" in done.stdout


def test_one_cluster_under_two_names_is_pointed_out(lab, tmp_path):
    entries = [lab.entries[0], lab.entries[0] | {"name": "copy"}]
    (tmp_path / "twice.yaml").write_text(yaml.safe_dump({"clusters": entries}))
    done = run(tmp_path, "status", "--clusters", tmp_path / "twice.yaml", *lab.common)
    assert "east and copy have the same kubeconfig and context" in done.stderr


def test_a_cluster_that_never_answers_keeps_no_other_from_being_shown(lab, tmp_path):
    with FaultyProxy(lab.west.url, lab.west.certificate, lab.west.key) as proxy:
        proxy.fault = hanging
        entries = [lab.entries[0], lab.entries[1] | {"kubeconfig": str(lab.west.kubeconfig(url=proxy.url))}]
        (tmp_path / "clusters.yaml").write_text(yaml.safe_dump({"clusters": entries}))
        with Server(tmp_path, "--clusters", tmp_path / "clusters.yaml", *lab.common) as server:
            fleet = server.fleet()
            assert list(saturations(fleet)) == ["east/qwen"]
            assert fleet["sources"]["kubernetes"]["state"] == "partial"
            assert fleet["sources"]["kubernetes"]["detail"].startswith("west: ")
            assert page(server, "/").select_one("#sources .cluster").text == "west"
            assert server.get(f"/api/v1/pools/{SPACE}/solo").status_code == 503


def test_a_stopped_server_is_named_and_the_other_cluster_goes_on(lab, server, tmp_path):
    lab.west.server.kill()
    try:
        eventually(lambda: server.fleet()["sources"]["clusters"]["west"]["kubernetes"]["state"] == "down")
        assert server.fleet()["sources"]["clusters"]["east"]["kubernetes"]["state"] == "ok"
        assert "west Kubernetes is down" in words(page(server, "/").select_one("#sources"))
        assert "Kubernetes is down" not in server.get(f"/pools/{SPACE}/qwen/?cluster=east").text
        with server.socket("/ws/pools/?q=late-comer", ADMIN) as socket:
            lab.east.apply(EAST.objective(7, "late-comer"))
            receive_until(socket, f"pool:east:{SPACE}:qwen")

        # Someone new cannot have their rights checked in the west, and gets the east all the same.
        newcomer = {"headers": {"X-Forwarded-User": "new"}}
        eventually(lambda: list(saturations(server.fleet(**newcomer))) == ["east/qwen"])
        assert server.fleet(**newcomer)["sources"]["clusters"]["west"]["withheld"]
        assert not server.get("/api/v1/incidents?since=1h", **newcomer).json()["complete"]
        assert server.get("/api/v1/tenants?q=tenant", **newcomer).json()["unseen_clusters"] == ["west"]

        done = run(tmp_path, "status", *lab.flags)
        assert (done.returncode, f"east/{SPACE}/qwen" in done.stdout) == (1, True)
        assert "west: Kubernetes cannot be read" in done.stderr
        assert run(tmp_path, "capture", *lab.flags, "--since=2m", "--output", tmp_path / "part").returncode == 1
        assert "This capture lacks west" in run(tmp_path, "status", "--capture", tmp_path / "part").stderr
    finally:
        lab.west.server.start()
    eventually(lambda: server.fleet()["sources"]["kubernetes"]["state"] == "ok")
