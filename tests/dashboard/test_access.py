"""Access against real RBAC. Alice may read one namespace; Bob its pools but not its ConfigMaps."""

import contextlib
import gzip
import sys
import time

import pytest
from websockets.exceptions import InvalidStatus

from dashboard import urls
from dashboard.whatif.links import pack
from tests.lab import manifests
from tests.lab.poolwatch import Server, closing_code, receive_until, run
from tests.lab.processes import eventually, free_port, http

CONFIG = manifests.HOLDBACK.replace("# kept in exports", "\n  parameters: {password: hush}")
OPEN, CLOSED = manifests.Pool("access-open", "visible", CONFIG), manifests.Pool("access-closed", "hidden", CONFIG)
READ_POOLS = (manifests.POOL_GROUP, "inferencepools", "get list")

PUBLIC, SIGNED_IN, PER_POOL = "public", "signed in", "per pool"
POOL_PAGE, FORM = "/pools/{ns}/{pool}/", {"pool": "{ns}/{pool}", "name": "mine"}
ROUTES = {
    "fleet": (SIGNED_IN, "GET", "/"),
    "fleet-figures": (SIGNED_IN, "GET", "/figures"),
    "pool-figures": (PER_POOL, "GET", POOL_PAGE + "figures"),
    "model-charts": (PER_POOL, "GET", POOL_PAGE + "model-charts?to={now}"),
    "pool": (PER_POOL, "GET", POOL_PAGE),
    "pool-tab": (PER_POOL, "GET", POOL_PAGE + "config/"),
    "history": (PER_POOL, "GET", POOL_PAGE + "history?to={now}"),
    "pods": (PER_POOL, "GET", POOL_PAGE + "pods"),
    "links": (PER_POOL, "GET", POOL_PAGE + "links?to={now}"),
    "band-times": (PER_POOL, "GET", POOL_PAGE + "band-times"),
    "pod-times": (PER_POOL, "GET", POOL_PAGE + "pod-times"),
    "latency-charts": (PER_POOL, "GET", POOL_PAGE + "latency-charts?to={now}"),
    "pod-charts": (PER_POOL, "GET", POOL_PAGE + "pod-charts?to={now}"),
    "pool-moment": (PER_POOL, "GET", POOL_PAGE + "moment"),
    "summary": (PER_POOL, "GET", POOL_PAGE + "summary"),
    "capture": (PER_POOL, "GET", POOL_PAGE + "capture?to={now}"),
    "pool-tenants": (PER_POOL, "GET", POOL_PAGE + "tenant-table"),
    "size": (PER_POOL, "GET", POOL_PAGE + "size"),
    "effect": (PER_POOL, "GET", POOL_PAGE + "effect?to={now}"),
    "pool-incidents": (PER_POOL, "GET", POOL_PAGE + "incidents"),
    "incident": (PER_POOL, "GET", "/incidents/{ns}/{pool}/{now}/"),
    "incidents": (SIGNED_IN, "GET", "/incidents/"),
    "incidents-csv": (SIGNED_IN, "GET", "/incidents.csv"),
    "api-incidents": (SIGNED_IN, "GET", "/api/v1/incidents"),
    "goals": (SIGNED_IN, "GET", "/goals/"),
    "goals-csv": (SIGNED_IN, "GET", "/goals.csv"),
    "capacity": (SIGNED_IN, "GET", "/capacity/"),
    "capacity-csv": (SIGNED_IN, "GET", "/capacity.csv"),
    "usage": (SIGNED_IN, "GET", "/usage/?by=pool"),
    "usage-csv": (SIGNED_IN, "GET", "/usage.csv"),
    "api-goals": (SIGNED_IN, "GET", "/api/v1/goals"),
    "api-capacity": (SIGNED_IN, "GET", "/api/v1/capacity"),
    "api-usage": (SIGNED_IN, "GET", "/api/v1/usage"),
    "tenant-incidents": (SIGNED_IN, "GET", "/tenant/incidents?id=web"),
    "pool-models": (PER_POOL, "GET", POOL_PAGE + "model-table"),
    "tenants": (SIGNED_IN, "GET", "/tenants/?q=web"),
    "tenant": (SIGNED_IN, "GET", "/tenant/?id=web"),
    "what-if": (PER_POOL, "GET", "/what-if/?pool={ns}/{pool}"),
    "what-if-load": (PER_POOL, "POST", "/what-if/load"),
    "what-if-load-test": (PER_POOL, "POST", "/what-if/load-test"),
    "what-if-answer": (PER_POOL, "GET", "/what-if/answer?pool={ns}/{pool}"),
    "what-if-history": (PER_POOL, "GET", "/what-if/history?pool={ns}/{pool}"),
    "what-if-export": (PER_POOL, "GET", "/what-if/export?pool={ns}/{pool}&policy=static-usage-limit-policy"),
    "what-if-run": (PER_POOL, "POST", "/what-if/run"),
    "what-if-save": (PER_POOL, "POST", "/what-if/save"),
    "what-if-forget": (SIGNED_IN, "POST", "/what-if/forget"),
    "runbook": (SIGNED_IN, "GET", "/runbook/"),
    "sign-in": (PUBLIC, "GET", "/sign-in/"),
    "sign-out": (PUBLIC, "POST", "/sign-out/"),
    "signed-out": (PUBLIC, "GET", "/signed-out/"),
    "viewer": (SIGNED_IN, "GET", "/viewer"),
    "rights": (SIGNED_IN, "EMPTY POST", "/rights"),
    "api-pools": (SIGNED_IN, "GET", "/api/v1/pools?at={now}"),
    "api-pool": (PER_POOL, "GET", "/api/v1/pools/{ns}/{pool}?at={now}"),
    "api-pool-tenants": (PER_POOL, "GET", "/api/v1/pools/{ns}/{pool}/tenants?at={now}"),
    "api-pool-models": (PER_POOL, "GET", "/api/v1/pools/{ns}/{pool}/models?at={now}"),
    "api-pool-engines": (PER_POOL, "GET", "/api/v1/pools/{ns}/{pool}/engines?at={now}"),
    "api-tenants": (SIGNED_IN, "GET", "/api/v1/tenants?q=web"),
    "api-tenant": (SIGNED_IN, "GET", "/api/v1/tenant?id=web"),
    "api-what-if": (PER_POOL, "JSON", "/api/v1/what-if"),
    "api-check": (PER_POOL, "JSON", "/api/v1/check"),
    "api-size": (PER_POOL, "JSON", "/api/v1/size"),
    "api-tune": (PER_POOL, "JSON", "/api/v1/tune"),
    "api-description": (SIGNED_IN, "GET", "/api/v1/openapi.yaml"),
    "plotly": (PUBLIC, "HEAD", "/static/plotly.min.js"),
    "healthz": (PUBLIC, "GET", "/healthz"),
    "readyz": (PUBLIC, "GET", "/readyz"),
    "metrics": (SIGNED_IN, "GET", "/metrics"),
    "ws-fleet": (SIGNED_IN, "SOCKET", "/ws/pools/"),
    "ws-pool": (PER_POOL, "SOCKET", "/ws" + POOL_PAGE),
}


@pytest.fixture(scope="module")
def flags(cluster):
    cluster.apply(*OPEN.objects(), *CLOSED.objects())
    cluster.apply(*manifests.grant(OPEN.namespace, "pools", [READ_POOLS], "team-a", "bob"))
    cluster.apply(*manifests.grant(OPEN.namespace, "configs", [("", "configmaps", "get")], "team-a"))
    return ["--kubeconfig", cluster.kubeconfig(), "--namespace", OPEN.namespace, "--namespace", CLOSED.namespace]


@pytest.fixture(scope="module")
def server(flags, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("access"), *flags, "--auth=token", "--max-sockets-per-user=3") as running:
        yield running


def bearer(cluster, user):
    return {"Authorization": f"Bearer {cluster.tokens[user]}"} if user else {}


def visit(server, route, pool, headers):
    """Whether it was served, and all that came back."""
    _, method, path = ROUTES[route]
    values = {"ns": pool.namespace, "pool": pool.name, "now": int(time.time()) + 1}
    path, form = path.format(**values), {name: value.format(**values) for name, value in FORM.items()}
    if method == "SOCKET":
        try:
            with server.socket(path, headers) as socket:
                return True, socket.recv(10)
        except InvalidStatus:
            return False, ""
    if method == "JSON":
        configs = {"candidate": "plugins: []", "base": "plugins: []"} if route == "api-check" else {}
        response = server.post(path, json={"pool": form["pool"]} | configs, headers=headers)
    elif method == "EMPTY POST":
        response = server.post(path, headers=headers)
    elif method == "POST":
        response = server.post(path, data=form | {"text": "{"}, headers=headers, allow_redirects=False)
    else:
        response = server.session.request(method, server.url + path, headers=headers, allow_redirects=False, timeout=60)
    refused = response.status_code in (401, 404) or (
        route != "sign-out" and "sign-in" in response.headers.get("Location", "")
    )
    # This server has no Prometheus to look for tenants or incidents in.
    if (
        route.startswith(("api-tenant", "api-incidents", "incident", "goals-", "capacity-", "usage-", "api-usage"))
        and response.status_code == 503
    ):
        return "no Prometheus" in response.text, response.text
    assert refused or response.status_code < (401 if route.startswith("what-if-load") else 400), response.text
    is_packed = route == "capture" and response.ok
    return not refused, gzip.decompress(response.content).decode() if is_packed else response.text


def test_the_table_has_every_route():
    assert {route.name for route in (*urls.urlpatterns, *urls.websocket_urlpatterns)} == ROUTES.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_as_each_kind_of_viewer(cluster, server, route):
    kind = ROUTES[route][0]
    seen = {
        (user, pool): visit(server, route, pool, bearer(cluster, user))
        for user in ("admin", "alice", "bob", None)
        for pool in (OPEN, CLOSED)
    }
    served = {viewer for viewer, (ok, _) in seen.items() if ok}
    expected = {
        (user, pool)
        for user, pool in seen
        if kind == PUBLIC or (user and (kind == SIGNED_IN or user == "admin" or pool is OPEN))
    }
    assert served == expected
    for (user, _), (ok, body) in seen.items():
        assert not (ok and user != "admin" and CLOSED.namespace in body)
        assert "hush" not in body or user in ("admin", "alice")
        assert not any(token in body for token in cluster.tokens.values())
    if route in ("fleet", "api-pools", "metrics", "ws-fleet"):
        assert CLOSED.namespace in seen["admin", OPEN][1]
        assert OPEN.namespace in seen["bob", OPEN][1]
    if route in ("pool", "capture", "what-if", "what-if-export", "api-pool", "ws-pool"):
        assert "hush" in seen["alice", OPEN][1]


def test_counts_and_saved_scenarios_follow_the_viewers_rights(cluster, server):
    assert [server.metric("poolwatch_pools", headers=bearer(cluster, user)) for user in ("admin", "bob", "nobody")] == [
        2,
        1,
        0,
    ]
    scenario = {"pool": f"{OPEN.namespace}/{OPEN.name}", "config": pack(CONFIG), "name": "with a pasted config"}
    assert server.post("/what-if/save", data=scenario, headers=bearer(cluster, "alice")).ok
    assert [
        "with a pasted config" in server.get("/what-if/", headers=bearer(cluster, user)).text
        for user in ("admin", "bob")
    ] == [True, False]


def sign_in(server, token, onward=""):
    response = server.post("/sign-in/", params={"next": onward}, data={"token": token}, allow_redirects=False)
    server.session.cookies.clear()
    return response


def test_signing_in_needs_a_valid_token_and_csrf_and_stays_on_this_site(cluster, server):
    assert sign_in(server, "wrong").status_code == 401
    assert http().post(f"{server.url}/sign-in/", data={"token": cluster.tokens["alice"]}, timeout=30).status_code == 403
    response = sign_in(server, cluster.tokens["alice"], "//elsewhere.example/")
    assert (response.headers["Location"], "HttpOnly" in response.headers["Set-Cookie"]) == ("/", True)
    stored = (
        b"".join(path.read_bytes() for path in (server.folder / "data").glob("poolwatch.sqlite3*"))
        + server.log.read_bytes()
    )
    assert not any(
        secret.encode() in stored for secret in (cluster.tokens["alice"], response.cookies["poolwatch_session"])
    )


def test_open_sockets_lose_access_on_sign_out_a_revoked_right_and_a_dead_token(cluster, server):
    account = manifests.item("v1", "ServiceAccount", OPEN.namespace, "leaver")
    temporary = manifests.grant(CLOSED.namespace, "temporary", [READ_POOLS], "nobody")
    cluster.apply(account, *temporary)
    tokens = cluster.tokens["alice"], cluster.service_account_token(OPEN.namespace, "leaver")
    alice, leaver = (sign_in(server, token).cookies["poolwatch_session"] for token in tokens)
    eventually(lambda: visit(server, "pool", CLOSED, bearer(cluster, "nobody"))[0])
    with (
        server.socket(headers={"Cookie": f"poolwatch_session={alice}"}) as signed_out,
        server.socket(headers={"Cookie": f"poolwatch_session={leaver}"}) as deleted,
        server.socket(f"/ws/pools/{CLOSED.namespace}/hidden/", bearer(cluster, "nobody")) as revoked,
        server.socket(headers=bearer(cluster, "nobody")) as fleet,
    ):
        receive_until(fleet, "hidden")
        server.post("/sign-out/", cookies={"poolwatch_session": alice})
        cluster.delete(account, *temporary)
        assert [closing_code(socket) for socket in (signed_out, deleted, revoked)] == [4403] * 3
        receive_until(fleet, "No pools that you may see")


def test_viewers_with_the_same_rights_share_a_render_and_each_has_a_limit(cluster, server):
    eventually(lambda: server.metric("poolwatch_open_sockets", headers=bearer(cluster, "admin")) == 0)
    with contextlib.ExitStack() as opened:

        def socket_of(user):
            return opened.enter_context(server.socket(headers=bearer(cluster, user)))

        assert all("visible" in socket_of(user).recv(10) for user in ("alice", "bob", "bob", "bob"))
        assert server.metric("poolwatch_rendered_views", headers=bearer(cluster, "admin")) == 1
        assert closing_code(socket_of("bob")) == 4429


@pytest.mark.parametrize(("trusted", "names"), [("127.0.0.1", ["visible"]), ("127.9.9.0/24", None)])
def test_proxy_headers_count_only_from_a_trusted_address(flags, tmp_path, trusted, names):
    with Server(tmp_path, *flags, "--auth=proxy", "--trusted-proxy", trusted) as proxied:
        found = proxied.fleet(
            headers={"X-Forwarded-User": "carol", "X-Forwarded-Groups": "other, team-a", "X-Forwarded-For": "127.9.9.1"}
        )
        assert ([pool["name"] for pool in found["pools"]] if "pools" in found else None) == names
        assert proxied.get("/api/v1/pools").status_code == 401


def test_with_no_mode_only_loopback_is_served_however_it_is_started(tmp_path):
    refused = run(tmp_path, "serve", "--demo", "--bind", "0.0.0.0:0")
    assert (refused.returncode, "--auth" in refused.stderr) == (2, True)
    port = free_port()
    # uvicorn takes the client's address from this header, which stands in for a remote peer.
    with Server(
        tmp_path,
        "dashboard.asgi:application",
        "--port",
        port,
        port=port,
        program=[sys.executable, "-m", "uvicorn"],
        POOLWATCH_DEMO="1",
    ) as bare:
        assert bare.get("/").ok
        assert bare.get("/", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403
        assert bare.get("/", headers={"Host": "rebound.example"}).status_code == 400
        with pytest.raises(InvalidStatus):
            bare.socket(headers={"X-Forwarded-For": "192.0.2.1"}).recv(10)


def test_a_command_asks_a_server_with_the_rights_of_its_token(server, cluster, tmp_path):
    def status(pool, user):
        variables = {"POOLWATCH_TOKEN": cluster.tokens[user]} if user else {}
        done = run(tmp_path, "size", "--pool", f"{pool.namespace}/{pool.name}", "--server", server.url, **variables)
        return done.returncode, done.stderr

    # This server has no Prometheus, so a pool that may be seen has no traffic to go by.
    assert status(OPEN, "alice")[0] == 3
    assert status(CLOSED, "alice")[0] == 2
    code, said = status(OPEN, None)
    assert (code, "Set POOLWATCH_TOKEN" in said) == (2, True)
