"""Single sign-on as the chart sets it up: a browser, oauth2-proxy, an OpenID provider and real RBAC."""

import base64
import contextlib
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from tests.lab import chart, manifests, sso
from tests.lab.poolwatch import Server
from tests.lab.processes import free_port, http

OURS, THEIRS = manifests.Pool("sso-ours", "apples"), manifests.Pool("sso-theirs", "bananas")
READ_POOLS = [(manifests.POOL_GROUP, "inferencepools", "get list")]
EXPIRY_SECONDS = 20


@pytest.fixture(scope="module")
def provider(cluster, tmp_path_factory):
    cluster.apply(*OURS.objects(), *THEIRS.objects())
    cluster.apply(*manifests.grant(OURS.namespace, "by-group", READ_POOLS, "team-sso:ops"))
    cluster.apply(*manifests.grant(THEIRS.namespace, "by-name", READ_POOLS, "sso:bo@example.com"))
    cluster.apply(*manifests.grant(OURS.namespace, "unprefixed", READ_POOLS, "team-plain"))
    with sso.Provider(tmp_path_factory.mktemp("provider")) as running:
        running.add("al", "ops", "system:masters")
        running.add("bo")
        running.add("urn:cy", "team-plain", "system:masters")
        running.add("wall", "ops")
        yield running


@contextlib.contextmanager
def installed(cluster, provider, folder, more_values=""):
    port = free_port()
    url = f"http://127.0.0.1:{port}/pw"
    values = (
        f"publicUrl={url},sso.enabled=true,sso.issuerUrl={provider.url},sso.clientId=poolwatch,sso.secretName=sso,"
        f"sso.userPrefix=sso:,sso.groupsPrefix=team-sso:,namespaces={{{OURS.namespace},{THEIRS.namespace}}}"
    )
    pod = chart.pod_of(chart.rendered("ops", values + more_values))
    with (
        Server(folder, KUBECONFIG=str(cluster.kubeconfig()), **chart.variables(pod)) as server,
        sso.proxy(folder, pod["containers"][1], port, server.url),
    ):
        yield SimpleNamespace(url=url, server=server)


@pytest.fixture(scope="module")
def site(cluster, provider, tmp_path_factory):
    with installed(cluster, provider, tmp_path_factory.mktemp("sso")) as running:
        yield running


def sign_in(page, provider, url, name, prefix="sso:"):
    # The provider's page would fetch a style sheet from the internet.
    page.context.route(lambda address: not address.startswith("http://127.0.0.1"), lambda route: route.abort())
    page.goto(url)
    assert page.url.startswith(provider.url)
    page.get_by_placeholder("sub").fill(name)
    page.get_by_role("button", name="Authorize").click()
    expect(page.locator("header .user")).to_have_text(f"{prefix}{name}@example.com")
    # A short test would otherwise stop the proxy while the page's scripts still load.
    page.wait_for_load_state()


def test_a_link_leads_through_the_provider_to_a_live_page(page, site, provider, cluster):
    link = f"{site.url}/pools/{OURS.key}/?range=1h"
    sign_in(page, provider, link, "al")
    assert page.url == link
    expect(page.locator("#connection")).to_have_text("No Prometheus")
    cluster.apply(OURS.objective(7, "pushed"))
    expect(page.locator("#ladder")).to_contain_text("pushed")


@pytest.mark.parametrize(("name", "seen"), [("al", OURS), ("bo", THEIRS)])
def test_rights_follow_the_prefixed_name_and_groups(page, site, provider, name, seen):
    sign_in(page, provider, f"{site.url}/", name)
    expect(page.locator(".fleet tbody th")).to_have_text([str(seen.key)])


@pytest.mark.parametrize("path", ["/api/v1/pools", "/static/../api/v1/pools", "/signed-out/../", "/metrics"])
def test_a_stranger_cannot_name_themselves(site, path):
    claims = {"X-Forwarded-Email": "bo@example.com", "X-Forwarded-Groups": "ops"}
    answer = http().get(site.url + path.replace("..", "%2e%2e"), headers=claims, allow_redirects=False, timeout=60)
    assert answer.status_code in (301, 302, 401, 404)
    assert "bananas" not in answer.text


@pytest.mark.parametrize(("method", "path"), [("GET", "/viewer"), ("POST", "/rights")])
def test_what_an_open_page_asks_starts_no_sign_in(site, method, path):
    answer = http().request(method, site.url + path, allow_redirects=False, timeout=60)
    assert (answer.status_code, list(answer.cookies)) == (401, [])


@pytest.mark.parametrize("password", [None, "", "guess"])
def test_whoever_reaches_the_pod_past_the_proxy_cannot_name_themselves(site, password):
    claims = {"X-Forwarded-Email": "bo@example.com"}
    if password is not None:
        claims["Authorization"] = "Basic " + base64.b64encode(f"bo:{password}".encode()).decode()
    paths = ("/pw/", "/pw/api/v1/pools", "/pw/metrics")
    assert [site.server.get(path, headers=claims).status_code for path in paths] == [401] * 3
    with pytest.raises(InvalidStatus):
        site.server.socket("/pw/ws/pools/", claims).recv(10)


def test_the_chart_pins_a_proxy_that_ends_a_session_whose_refresh_is_refused():
    values = "publicUrl=https://a.test,sso.enabled=true,sso.issuerUrl=https://id.test,sso.clientId=a,sso.secretName=a"
    tag = chart.pod_of(chart.rendered("ops", values))["containers"][1]["image"].rpartition(":v")[2]
    assert tuple(map(int, tag.split("."))) >= (7, 15, 3)


def test_probes_and_a_scrape_need_no_proxy(site, cluster):
    assert [site.server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert site.server.metric("poolwatch_pools", headers={"Authorization": f"Bearer {cluster.tokens['admin']}"}) == 2


def test_with_no_prefix_a_providers_system_masters_is_not_kubernetess(page, cluster, provider, tmp_path):
    values = ",sso.userPrefix=,sso.groupsPrefix=,sso.extraArgs={--set-basic-auth,--pass-authorization-header}"
    with installed(cluster, provider, tmp_path, values) as site:
        sign_in(page, provider, f"{site.url}/", "urn:cy", prefix="")
        answer = page.request.get(f"{site.url}/api/v1/pools")
        assert [pool["name"] for pool in answer.json()["pools"]] == ["apples"]
        assert "authorization" not in answer.headers


def test_signing_out_empties_every_tab_and_does_not_sign_in_again(page, site, provider):
    sign_in(page, provider, f"{site.url}/", "al")
    other = page.context.new_page()
    other.goto(f"{site.url}/pools/{OURS.key}/")
    page.get_by_role("link", name="Sign out").click()
    for tab in (page, other):
        expect(tab.get_by_role("heading", name="You are signed out")).to_be_visible()
    assert "apples" not in other.locator("main").inner_text()
    assert page.request.get(f"{site.url}/api/v1/pools").status == 401
    page.get_by_role("link", name="Sign in").click()
    expect(page.get_by_placeholder("sub")).to_be_visible()


def test_a_wall_screen_outlasts_the_expiry_until_its_provider_says_no(page, cluster, provider, tmp_path):
    with installed(cluster, provider, tmp_path, f",sso.renewEvery=2s,sso.expireAfter={EXPIRY_SECONDS}s") as site:
        sign_in(page, provider, f"{site.url}/?view=compact", "wall")
        until = time.time() + EXPIRY_SECONDS + 5
        while time.time() < until:
            page.wait_for_timeout(500)
        assert page.request.get(f"{site.url}/viewer").ok
        expect(page.locator(".fleet tbody th")).to_have_text([str(OURS.key)])

        provider.revoke("wall")
        expect(page.get_by_role("heading", name="You are signed out")).to_be_visible()
        assert "apples" not in page.locator("main").inner_text()
