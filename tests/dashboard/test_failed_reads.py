"""A source that could not be read is not shown as calm."""

import json
import time

import pytest

from flowcontrol.captures import capture
from flowcontrol.prometheus import signals
from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.poolwatch import Server
from tests.lab.processes import eventually
from tests.lab.prometheus import Prometheus, recorded
from tests.lab.proxies import FaultyProxy, answering, refusing

CALM, STRAINED = manifests.Pool("failed-reads-calm"), manifests.Pool("failed-reads-strained")
PAGE = f"/pools/{CALM.key}/"


@pytest.fixture(scope="module")
def back_end(cluster, tmp_path_factory):
    cluster.apply(*CALM.objects(), *STRAINED.objects())
    epps = [Epp(CALM.namespace), Epp(STRAINED.namespace, saturation=1.2, queued={100: 9}, wait=4)]
    server = Prometheus(tmp_path_factory.mktemp("failed-reads"))
    server.fill([line for epp in epps for line in recorded(epp, time.time() - 400, time.time() + 600)])
    with server:
        yield server


@pytest.fixture
def proxy(back_end):
    with FaultyProxy(back_end.url) as running:
        yield running


def flags(kubeconfig, proxy, pool=CALM):
    return ["--kubeconfig", kubeconfig, "--namespace", pool.namespace, "--prometheus-url", proxy.url]


def test_a_pool_is_not_ok_while_kubernetes_cannot_be_read(cluster, proxy, tmp_path, command):
    with FaultyProxy(cluster.url, cluster.certificate, cluster.key) as kubernetes:
        source = flags(cluster.kubeconfig(url=kubernetes.url), proxy)
        with Server(tmp_path, *source) as server:
            eventually(lambda: server.pool(CALM)["state"] == "ok")
            kubernetes.fault = answering(503)
            eventually(lambda: server.fleet()["sources"]["kubernetes"]["state"] == "down", 60)
            found = server.pool(CALM)
            assert (found["state"], "Kubernetes cannot be read" in found["unknowns"][0]) == ("unknown", True)
            assert "headline unknown" in server.get(PAGE).text
            assert f'pool_namespace="{CALM.namespace}",state="unknown"}} 1.0' in server.get("/metrics").text
            assert "objects may be missing" in server.get(f"{PAGE}history?show=changes").text
            kubernetes.fault = None
            eventually(lambda: server.pool(CALM)["state"] == "ok")

        kubernetes.fault = lambda handler: "httproutes" in handler.path and answering(503)(handler)
        done = command("status", *source, "--json")
        assert (done.returncode, [pool["state"] for pool in json.loads(done.stdout)["pools"]]) == (1, ["unknown"])


def test_changes_do_not_say_nothing_after_a_failed_query(cluster, proxy, tmp_path):
    changes = f"{PAGE}history?show=changes&range=1m&to="
    long_ago = int(time.time()) - 86_400
    with Server(tmp_path, *flags(cluster.kubeconfig(), proxy)) as server:
        assert "No config, objective or pod changed" in server.get(f"{changes}{long_ago}").text
        proxy.fault = refusing(lambda query: '"outcomes"' in query, status=503)
        text = server.get(f"{changes}{long_ago - 60}").text
        assert (
            "No config, objective or pod changed" in text,
            "Findings may be missing: losses cannot be read" in text,
        ) == (False, True)
        assert "Findings may be missing" in server.get(f"{PAGE}summary").text


def test_a_review_that_failed_does_not_say_that_there_was_no_incident(cluster, proxy, tmp_path):
    proxy.fault = refusing(lambda query: '"refused_lately"' in query, status=503)
    with Server(tmp_path, *flags(cluster.kubeconfig(), proxy)) as server:
        eventually(lambda: 'id="working"' not in server.get("/incidents/?range=1h").text)
        text = server.get("/incidents/?range=1h").text
    assert ("No incident was found" in text, "Whether there were incidents is not known" in text) == (False, True)


@pytest.mark.parametrize(
    ("pool", "failing", "lost"),
    [
        (CALM, ["outcomes", "wait_mean", "picks", "wait_bucket", "work_prompt", "tenant_ended", "port_kv"], 8),
        (STRAINED, ["released"], 2),
    ],
    ids=["tables", "the past"],
)
def test_capture_names_every_table_that_it_lost_and_fails(cluster, proxy, tmp_path, command, pool, failing, lost):
    proxy.fault = refusing(lambda query: any(f'"{signal}"' in query for signal in failing), status=503)
    file = tmp_path / "part.capture"
    done = command("capture", *flags(cluster.kubeconfig(), proxy, pool), "--since=2m", "--output", file)
    unread = capture.read(file).fine.unread
    assert (done.returncode, len(unread)) == (1, lost)
    assert [table for table in unread if signals.subjects([table]) not in done.stderr] == []
