"""Twin pools in a browser. The one that was chosen stays chosen, whatever is clicked."""

from dataclasses import replace

import pytest
from django.conf import settings
from playwright.sync_api import expect

from flowcontrol.captures import capture
from tests.lab.poolwatch import Server


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A server, and the namespace and name of its twins."""
    folder = tmp_path_factory.mktemp("twins")
    demo = capture.read(settings.DEMO_CAPTURE)
    one = replace(demo, timelines=demo.timelines[:1])
    (folder / "twins.capture").write_bytes(capture.encode(one.named("east"), one.named("west")))
    with Server(folder, "--capture", folder / "twins.capture") as server:
        yield server, one.timelines[0].latest.key


def test_the_chosen_twin_stays_through_tabs_ranges_reloads_and_what_if(page, twins):
    server, pool = twins
    refused = []
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    page.goto(f"{server.url}/pools/{pool}/")
    page.get_by_role("link", name="west").click()
    page.get_by_role("link", name="Endpoints", exact=True).click()
    page.get_by_role("link", name="1h", exact=True).click()
    expect(page.locator("#pods table")).to_be_visible()
    page.reload()
    expect(page.locator("h1 .cluster")).to_have_text("west")
    page.go_back()
    assert "cluster=west" in page.url
    page.locator(".title").get_by_role("link", name="What-if").click()
    expect(page.get_by_label("Pool", exact=True)).to_have_value(f"west/{pool}")
    assert refused == []


def test_the_filter_is_kept_in_the_url_and_a_phone_needs_no_scrolling(page, twins):
    server, _ = twins
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.url)
    page.get_by_label("Cluster").select_option("east")
    page.wait_for_url(lambda url: "cluster=east" in url)
    page.reload()
    expect(page.locator(".fleet tbody .cluster")).to_have_text(["east"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
