"""Several tabs of one browser, while its session ends or changes hands."""

import pytest
from playwright.sync_api import expect

from tests.lab import manifests
from tests.lab.poolwatch import Server
from tests.lab.processes import eventually

ALICES = manifests.Pool("tabs-alice", "apples")
BOBS = manifests.Pool("tabs-bob", "bananas")
PATHS = ("/", f"/pools/{ALICES.key}/", f"/what-if/?pool={ALICES.key}", "/?at=2099-01-01T00:00:00Z")

# Remembers, across reloads, whether Bob's pool was ever on a page that bore Alice's name.
WATCH_FOR_A_MIX = """new MutationObserver(() => {
  const isAlices = document.querySelector("header .user")?.textContent === "alice";
  if (isAlices && document.body.textContent.includes("bananas")) localStorage.mixed = "yes";
}).observe(document, { childList: true, subtree: true });"""


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    read_pools = (manifests.POOL_GROUP, "inferencepools", "list")
    flags = ["--kubeconfig", cluster.kubeconfig(), "--auth=token"]
    for user, pool in (("alice", ALICES), ("bob", BOBS)):
        rights = manifests.grant(pool.namespace, "reader", [read_pools, ("", "configmaps", "get")], user)
        cluster.apply(*pool.objects(), *rights)
        flags += ["--namespace", pool.namespace]
    with Server(tmp_path_factory.mktemp("tabs"), *flags) as running:
        yield running


@pytest.fixture
def sign_in(page, server, cluster):
    def as_user(user):
        page.goto(f"{server.url}/sign-in/")
        page.get_by_label("Kubernetes token").fill(cluster.tokens[user])
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("header .user")).to_have_text(user)

    return as_user


def expect_emptied(tab):
    expect(tab.locator("a, button").filter(has_text="Sign in")).to_be_visible()
    shown = tab.title() + tab.locator("body").text_content()
    assert [word for word in ("alice", "apples", "minCeiling", "Reconnecting") if word in shown] == []


def test_a_second_sign_in_keeps_the_first_tab_live_and_a_sign_out_empties_it(page, server, cluster, sign_in, open_tab):
    sign_in("alice")
    first = open_tab(f"/pools/{ALICES.key}/endpoints/")
    expect(first.locator("#pods table")).to_be_visible()
    with first.expect_websocket():
        sign_in("alice")
    expect(first.locator("#pods table")).to_be_visible()
    expect(first.locator("#config-text")).to_contain_text("minCeiling")

    page.get_by_role("button", name="Sign out").click()
    expect_emptied(first)
    admin = {"Authorization": f"Bearer {cluster.tokens['admin']}"}
    eventually(lambda: server.metric("poolwatch_open_sockets", headers=admin) == 0)

    first.get_by_role("link", name="Sign in").click()
    first.get_by_label("Kubernetes token").fill(cluster.tokens["alice"])
    first.get_by_role("button", name="Sign in").click()
    expect(first.locator("#config-text")).to_contain_text("minCeiling")


def test_every_tab_is_emptied_if_the_session_ends_while_it_is_cut_off(page, server, sign_in, open_tab):
    sign_in("alice")
    tabs = [open_tab(path) for path in PATHS]
    expect(tabs[1].locator("#config-text")).to_contain_text("minCeiling")
    server.kill()
    expect(tabs[1].locator("#offline")).to_contain_text("Reconnecting")
    # As when the cookie expires.
    page.context.clear_cookies(name="poolwatch_session")
    server.start()
    for tab in tabs:
        expect_emptied(tab)


def test_no_tab_shows_one_users_pools_under_anothers_name(page, sign_in, open_tab):
    page.context.add_init_script(WATCH_FOR_A_MIX)
    sign_in("alice")
    fleet, pool, what_if = (open_tab(path) for path in PATHS[:3])
    # This tab cannot learn of the change, so only the server stands between it and Bob's pools.
    fleet.route("**/viewer", lambda route: route.abort())
    sign_in("bob")
    expect(fleet.locator("#connection")).to_have_text("No access")
    with fleet.expect_response("**/?q=*") as search:
        fleet.get_by_label("Search pools").fill("bananas")
    assert search.value.status == 401
    fleet.unroute("**/viewer")

    for tab in (fleet, pool, what_if):
        expect(tab.locator("header .user")).to_have_text("bob")
        expect(tab.locator("main")).not_to_contain_text("minCeiling")
    expect(fleet.locator("#pools")).to_contain_text("bananas")
    assert page.evaluate("localStorage.mixed") is None
