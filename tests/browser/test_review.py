"""The review and the fleet's orders, as people use them."""

import pytest
from playwright.sync_api import expect

from tests.lab import manifests
from tests.lab.poolwatch import Server
from tests.lab.processes import eventually


def test_from_the_timeline_to_an_incident_its_summary_and_back(page, demo):
    page.goto(f"{demo.url}/")
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".lane[id]")).to_have_count(17)
    expect(page.locator("#working")).to_have_count(0)
    page.locator('[id="lane:assistant/qwen3-32b"] svg a').click()
    expect(page.locator("#history .plot svg").first).to_be_visible()
    page.get_by_role("button", name="Copy for a postmortem").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("**assistant/qwen3-32b: critical incident**")
    assert "By tenant: " in copied and f"{demo.url}/incidents/assistant/qwen3-32b/" in copied
    page.get_by_role("link", name="The pool at its worst").click()
    expect(page.locator("#headline")).to_contain_text("overloaded")
    expect(page.locator("#recent-incidents li")).to_have_count(1)
    page.go_back()
    page.go_back()
    expect(page.locator(".lane[id]")).to_have_count(17)


def test_the_namespace_and_the_range_hold_across_tabs_and_back(page, demo):
    page.goto(f"{demo.url}/incidents/?range=1h")
    page.get_by_label("Namespace").select_option("billing")
    expect(page.locator(".lane[id]")).to_have_count(1)
    page.get_by_role("link", name="Capacity").click()
    expect(page.locator(".review tbody tr")).to_have_count(1)
    expect(page.locator("#working")).to_have_count(0)
    expect(page.locator(".presets [aria-current]")).to_have_text("1h")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download CSV").click()
    assert '"billing","llama-70b"' in started.value.path().read_text()
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Namespace")).to_have_value("")


@pytest.mark.parametrize("path", ["/incidents/", "/goals/", "/capacity/?namespace=billing", "/?view=compact"])
def test_nothing_overflows_a_phone(page, demo, path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(demo.url + path)
    expect(page.locator("#working")).to_have_count(0)
    expect(page.locator("tbody tr").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_forty_pools_fit_a_wall_screen_and_keep_their_order_through_a_search(page, cluster, pool, tmp_path):
    pools = [manifests.Pool(pool.namespace, f"model-{number:02}") for number in range(40)]
    cluster.apply(manifests.namespace(pool.namespace), *(each.pool() for each in pools))
    try:
        with Server(tmp_path, "--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace) as server:
            eventually(lambda: len(server.fleet()["pools"]) == 40)
            page.set_viewport_size({"width": 1920, "height": 1080})
            page.goto(server.url)
            page.get_by_role("link", name="Compact view").click()
            expect(page.locator(".compact tbody tr").nth(39)).to_be_in_viewport(ratio=1)
            for direction in ("ascending", "descending"):
                page.locator("thead").get_by_role("link", name="Pool", exact=True).click()
                expect(page.locator("[aria-sort]")).to_have_attribute("aria-sort", direction)
            page.get_by_label("Search pools").fill("model-1")
            expect(page.locator(".compact tbody tr")).to_have_count(10)
            expect(page.locator(".compact tbody th").first).to_contain_text("model-19")
    finally:
        cluster.delete(*(each.pool() for each in pools))
