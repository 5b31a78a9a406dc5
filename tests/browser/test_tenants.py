"""From a tenant's name to the tenant that crowds it out, while a flood is under way."""

import re
import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.lab import manifests
from tests.lab.poolwatch import Server
from tests.lab.prometheus import Prometheus, recorded
from tests.lab.tenants import Flow, TenantEpp

FLOODER = 'ocr/v2 "<b>.*'
POOL = manifests.Pool("tenants")
CALM_SECONDS = 400
FLOOD_SECONDS = 200
# The samples run on into the future, so that the pool stays live throughout.
LASTS_SECONDS = 900


def flood(epp, second):
    if second == CALM_SECONDS:
        epp.saturation = 1.0
        vars(epp.flows[FLOODER]).update(served=6, expired=6, queued=100, wait=8)
        vars(epp.flows["team-search"]).update(served=1, expired=1, queued=20, wait=8)


@pytest.fixture(scope="module")
def flooded(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flooded")
    cluster.apply(*POOL.objects())
    flows = {FLOODER: Flow(0.5), "team-search": Flow(2), "web": Flow(20, priority=100), "default-flow": Flow(1, -10)}
    prometheus = Prometheus(folder / "prometheus")
    now = time.time()
    start = now - CALM_SECONDS - FLOOD_SECONDS
    prometheus.fill(recorded(TenantEpp(POOL.namespace, flows=flows), start, now + LASTS_SECONDS, script=flood))
    source = ["--kubeconfig", cluster.kubeconfig(), "--namespace", POOL.namespace, "--prometheus-url", prometheus.url]
    with prometheus, Server(folder, *source, "--prometheus-timeout=60") as server:
        server.calm_moment = int(start) + CALM_SECONDS - 30
        yield server


def test_from_a_tenants_name_to_the_tenant_that_crowds_it_out(page, flooded):
    page.goto(flooded.url)
    page.get_by_role("searchbox").fill("SEARCH")
    page.get_by_role("link", name="team-search").click()
    standing = page.locator(".standing")
    expect(standing).to_contain_text("lost 60 of 120 requests (50%)")
    expect(standing).to_contain_text("tenant-crowding")
    expect(page.locator(".recent li")).to_contain_text("of its requests failed")
    assert Axe().run(page).response["violations"] == []

    standing.get_by_role("link", name=FLOODER).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Tenant {FLOODER}")
    expect(standing).to_contain_text("This tenant crowds out its neighbours")
    expect(page.locator(".tenants")).to_contain_text("24× usual")

    page.get_by_role("link", name="5 min", exact=True).click()
    expect(page.locator("#tenant")).to_contain_text("it lost no request")
    page.get_by_role("link", name="Back to now").click()
    expect(standing).to_contain_text("This tenant crowds out its neighbours")


def test_a_tenants_page_says_when_it_is_out_of_date(page, flooded):
    page.goto(f"{flooded.url}/tenant/?id=web")
    refresh = "document.dispatchEvent(new Event('visibilitychange'))"
    page.route("**/tenant/*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.evaluate(refresh)
    expect(page.locator("#tenant")).to_have_attribute("data-unanswered", "old")
    expect(page.locator("main")).not_to_contain_text("Bad gateway")
    expect(page.locator(".tenants")).to_contain_text("20.00/s")
    page.unroute("**/tenant/*")
    expect(page.locator("[data-unanswered]")).to_have_count(0)
    expect(page.locator(".tenants")).to_contain_text("20.00/s")
    expect(page.get_by_role("link", name="5 min", exact=True)).to_be_visible()


def test_a_pools_table_sorts_filters_and_follows_the_moment(page, flooded):
    tab = f"{flooded.url}/pools/{POOL.key}/tenants/"
    names = page.locator("#tenant-table a.tenant")
    page.goto(tab)
    expect(names).to_have_text([FLOODER, "team-search", "web", "(no ID)"])
    page.get_by_role("link", name="Rate").click()
    expect(names.first).to_have_text("web")
    page.get_by_role("link", name="Rate").click()
    expect(names.first).to_have_text("(no ID)")

    page.get_by_label("Filter tenants").fill(".*")
    expect(names).to_have_text([FLOODER])
    page.reload()
    expect(page.get_by_label("Filter tenants")).to_have_value(".*")
    page.go_back()
    expect(names).to_have_count(4)
    expect(page.get_by_label("Filter tenants")).to_have_value("")

    page.goto(f"{tab}?at={flooded.calm_moment}")
    expect(page.locator("#tenant-table tr", has_text="team-search")).to_contain_text("0 of 120")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="team-search").click()
    page.wait_for_url(re.compile("/tenant/.*at="))
    expect(page.locator(".tenants")).to_contain_text("0 of 120")
