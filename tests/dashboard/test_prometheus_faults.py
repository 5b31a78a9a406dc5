"""Reaching a real Prometheus, and what the viewer sees while it misbehaves."""

import base64
import json
import select
import time
from socket import create_connection
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.lab.epp import Epp
from tests.lab.kubernetes import self_signed
from tests.lab.poolwatch import receive_until, run
from tests.lab.processes import eventually, http
from tests.lab.prometheus import Prometheus, recorded
from tests.lab.proxies import FaultyProxy, answering, hanging

RECOVERY_SECONDS = 45


def source(server):
    return server.fleet()["sources"]["prometheus"]


@pytest.fixture
def proxy(prometheus):
    with FaultyProxy(prometheus.url) as running:
        yield running


def with_warning(handler):
    handler.answer(200, json.dumps(handler.forward().json() | {"warnings": ["store <eu> is away"]}).encode())
    return True


def test_every_outage_is_named_and_keeps_the_last_figures(epp, pool, serve, proxy, prometheus):
    server = serve("--prometheus-url", proxy.url, "--prometheus-timeout=2")
    faults = {
        "did not answer in 2 s": hanging,
        "answered 503": answering(503),
        "may be a login page": answering(200, b"<html>Sign in</html>"),
        "a redirect": answering(302, Location="/login"),
        "store &lt;eu&gt; is away": with_warning,
    }
    with server.socket(f"/ws/pools/{pool.namespace}/qwen/", max_queue=None) as socket:
        for step, (shown, fault) in enumerate(faults.items()):
            epp.saturation = 0.3 + step / 10
            eventually(lambda: server.pool(pool)["saturation"] == epp.saturation and source(server)["state"] == "ok")
            proxy.fault = fault
            receive_until(socket, shown)
            assert (server.pool(pool)["saturation"], server.get("/readyz").ok) == (epp.saturation, True)
            proxy.fault = None


def test_a_restart_of_prometheus_is_outlasted_without_a_busy_loop(epp, pool, serve, proxy, prometheus):
    server = serve("--prometheus-url", prometheus.url)
    eventually(lambda: server.pool(pool)["saturation"] == 0.2 and not server.pool(pool)["epp"]["assumed"])
    prometheus.stop()
    eventually(lambda: "Prometheus is down" in server.get("/").text)
    assert server.pool(pool)["epp"] == {"build": "a router newer than 0.10", "assumed": False}
    proxy.fault = answering(503)
    patient = serve("--prometheus-url", proxy.url, "--interval=1")
    asked = len(proxy.seen)
    time.sleep(3)
    assert len(proxy.seen) - asked <= 5
    assert "answered 503" in patient.pool(pool)["findings"][0]["summary"]
    epp.saturation = 0.9
    prometheus.start()
    eventually(lambda: source(server)["state"] == "ok", RECOVERY_SECONDS)
    eventually(lambda: server.pool(pool)["saturation"] == 0.9)


@pytest.mark.parametrize("skew", [600, -600])
def test_a_skewed_clock_does_not_make_samples_old(cluster, pool, serve, proxy, prometheus, skew):
    def on_another_clock(handler):
        url = urlsplit(handler.path)
        query = {"time": time.time() + skew} | dict(parse_qsl(url.query))
        handler.answer(200, handler.forward(f"{url.path}?{urlencode(query)}").content)
        return True

    cluster.apply(*pool.objects())
    prometheus.fill(recorded(Epp(pool.namespace, saturation=0.6), time.time() + skew - 200, time.time() + skew + 200))
    prometheus.start()
    proxy.fault = on_another_clock
    server = serve("--prometheus-url", proxy.url)
    found = server.pool(pool)
    assert [band["state"] for band in found["bands"]] == ["open", "open", "gated"]
    assert (
        found["saturation_age_seconds"] < 20,
        found["bands"][0]["dispatch_per_second"],
        source(server)["clock_skew_seconds"],
    ) == (True, 2, skew)
    assert "clock of Prometheus differs" in server.get("/").text


def test_ten_thousand_tenants_are_reduced_in_prometheus(cluster, pool, serve, proxy, prometheus):
    def measured(handler):
        body = handler.forward().content
        sizes.append(len(body))
        handler.answer(200, body)
        return True

    cluster.apply(*pool.objects())
    now, sizes = time.time(), []
    prometheus.fill(
        recorded(Epp(pool.namespace, tenants=10_000, queued={-10: 12_345}, rates={}), now - 20, now + 40, 20)
    )
    prometheus.start()
    proxy.fault = measured
    server = serve("--prometheus-url", proxy.url, "--interval=2", "--prometheus-timeout=60")
    eventually(lambda: server.pool(pool)["bands"][-1]["queued"] == 12_345)
    assert max(sizes) < 20_000


def test_viewers_add_no_queries_and_share_a_range(epp, pool, serve, proxy):
    server = serve("--prometheus-url", proxy.url, "--interval=300")
    first_tick = len(proxy.seen)
    assert first_tick <= 24
    for path in ("/", f"/pools/{pool.namespace}/qwen/"):
        with server.socket(f"/ws{path if len(path) > 1 else '/pools/'}") as socket:
            assert "qwen" in socket.recv(10)
        assert server.get(path).ok
    assert len(proxy.seen) == first_tick
    address = f"/pools/{pool.namespace}/qwen/history?to={int(time.time())}"
    server.get(address)
    after_one = len(proxy.seen)
    assert server.get(address).ok
    assert first_tick < after_one == len(proxy.seen)


@pytest.mark.parametrize(
    ("flags", "header"),
    [
        (["--prometheus-token", "hush-1"], "Bearer hush-1"),
        (["--prometheus-token-file", "{folder}/token"], "Bearer hush-2"),
        (
            ["--prometheus-username", "me", "--prometheus-password", "hush-3"],
            f"Basic {base64.b64encode(b'me:hush-3').decode()}",
        ),
    ],
)
def test_credentials_are_sent_and_never_shown(cluster, pool, proxy, tmp_path, flags, header):
    cluster.apply(*pool.objects())
    (tmp_path / "token").write_text("hush-2\n")
    proxy.fault = answering(401, b"hush")
    arguments = [
        "--kubeconfig",
        cluster.kubeconfig(),
        "--namespace",
        pool.namespace,
        "--prometheus-url",
        proxy.url,
        "--prometheus-header",
        "X-Scope-OrgID: a|b",
    ]
    done = run(tmp_path, "status", "--json", *arguments, *(flag.format(folder=tmp_path) for flag in flags))
    assert {(headers["Authorization"], headers["X-Scope-OrgID"]) for _, headers in proxy.seen} == {(header, "a|b")}
    assert "check the credentials" in done.stderr
    assert "hush" not in done.stdout + done.stderr


def test_mutual_tls_under_a_path_prefix(cluster, pool, tmp_path):
    cluster.apply(*pool.objects())
    certificate, key = self_signed(tmp_path, "server")
    client, client_key = self_signed(tmp_path, "client")
    tls = {
        "cert_file": str(certificate),
        "key_file": str(key),
        "client_auth_type": "RequireAndVerifyClientCert",
        "client_ca_file": str(client),
    }
    (tmp_path / "web.json").write_text(json.dumps({"tls_server_config": tls}))
    session = http()
    session.verify = str(certificate)
    session.cert = (str(client), str(client_key))
    secured = Prometheus(
        tmp_path / "secured", f"--web.config.file={tmp_path}/web.json", prefix="/prom", session=session, scheme="https"
    )
    secured.fill(recorded(Epp(pool.namespace), time.time() - 60, time.time()))
    with secured:
        status = [
            "status",
            "--json",
            "--kubeconfig",
            cluster.kubeconfig(),
            "--namespace",
            pool.namespace,
            "--prometheus-url",
            f"{secured.url}/",
        ]
        assert "TLS to Prometheus failed" in run(tmp_path, *status).stderr
        done = run(
            tmp_path,
            *status,
            "--prometheus-ca",
            certificate,
            "--prometheus-cert",
            client,
            "--prometheus-key",
            client_key,
        )
    assert json.loads(done.stdout)["pools"][0]["saturation"] == 0.2


def test_prometheus_through_the_api_servers_proxy_path(cluster, pool, prometheus, command):
    """The API server will not proxy to a loopback address, so that one hop is imitated."""
    route = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy"

    def as_the_api_server_would(handler):
        if (
            handler.path.startswith(route)
            and handler.headers["Authorization"] == f"Bearer {cluster.tokens['poolwatch']}"
        ):
            handler.answer(200, http().get(prometheus.url + handler.path.removeprefix(route), timeout=30).content)
            return True
        return False

    cluster.apply(*pool.objects())
    prometheus.fill(recorded(Epp(pool.namespace), time.time() - 60, time.time()))
    prometheus.start()
    with FaultyProxy(cluster.url, cluster.certificate, cluster.key) as proxy:
        proxy.fault = as_the_api_server_would
        status = [
            "status",
            "--json",
            "--kubeconfig",
            cluster.kubeconfig(url=proxy.url),
            "--namespace",
            pool.namespace,
            "--prometheus-service",
        ]
        assert json.loads(command(*status, "monitoring/prometheus:9090").stdout)["pools"][0]["saturation"] == 0.2
        assert 'services "typo" not found' in command(*status, "default/typo:9090").stderr


@pytest.mark.parametrize("path", ["/pools/{key}/history?range=7d", "/api/v1/goals", "/incidents/"])
def test_the_queries_of_a_viewer_who_has_left_are_dropped(epp, pool, serve, proxy, path):
    server = serve("--prometheus-url", proxy.url, "--prometheus-timeout=600")
    eventually(lambda: source(server)["state"] == "ok" and server.pool(pool)["saturation"])
    held = []

    def hold_the_past(handler):
        asked = dict(parse_qsl(urlsplit(handler.path).query))
        if float(asked.get("end", asked.get("time", "inf"))) > time.time() - 3 * 3600:
            return False
        held.append(handler)
        select.select([handler.connection], [], [], 300)
        held.remove(handler)
        return True

    proxy.fault = hold_the_past
    with create_connection(("127.0.0.1", server.port)) as viewer:
        viewer.sendall(f"GET {path.format(key=pool.key)} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        eventually(lambda: held)
    # Otherwise a job would be given up only after 45 s.
    eventually(lambda: not held, 30)
    assert source(server)["state"] == "ok"
