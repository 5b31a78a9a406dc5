"""The what-if panel when people are quick, the link is slow, or Poolwatch goes away."""

import re

from playwright.sync_api import expect

from tests.lab.poolwatch import Server
from tests.lab.processes import eventually

PANEL = "/what-if/?pool=assistant/qwen3-32b"
LONG_SEARCH = "/what-if/?endpoints=60&rate.100=60&rate.0=60&rate.-10=60"


def open_panel(page, url):
    page.goto(url)
    expect(page.locator("#slots")).to_be_visible()
    page.locator("#ceilings").evaluate("details => details.open = true")


def lowest_band(page):
    return page.get_by_label("Candidate bands").locator("tbody tr").last


def test_the_last_edit_wins_on_a_slow_link_and_survives_reload_and_back(page, demo):
    open_panel(page, demo.url + PANEL)
    held = []
    page.route(re.compile(r"/answer\?.*minCeiling=0\.1&"), lambda route: held.append(route))
    with page.expect_request(re.compile(r"/answer\?.*minCeiling=0\.1&")):
        page.get_by_label("minCeiling").fill("0.1")
    with page.expect_event("requestfailed", lambda request: "minCeiling=0.1&" in request.url):
        page.get_by_label("minCeiling").press_sequentially("25")
    expect(lowest_band(page)).to_contain_text("0.125")
    page.wait_for_url(re.compile(r"minCeiling=0\.125"))
    # The panel still follows the live value, so the link must not pin it.
    assert "saturation=" not in page.url

    page.reload()
    expect(page.get_by_label("minCeiling")).to_have_value("0.125")
    page.locator("[name=endpoints]").fill("9")
    page.wait_for_url(re.compile("endpoints=9"))
    page.get_by_role("link", name="Runbook").click()
    page.go_back()
    expect(page.locator("[name=endpoints]")).to_have_value("9")
    expect(page.locator("#answer")).to_contain_text("9 endpoints")


def test_following_the_live_value_leaves_the_link_alone_until_the_slider_moves(page, demo):
    open_panel(page, demo.url + PANEL)
    # The second poll starts only after the first was shown.
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "/answer?" in request.url)
    assert page.url == demo.url + PANEL
    page.get_by_label("Saturation slider").fill("0.3")
    page.wait_for_url(re.compile(r"saturation=0\.3"))
    expect(page.get_by_label("Follow the live value")).not_to_be_checked()
    expect(lowest_band(page)).to_contain_text("open")


def test_saving_says_what_is_wrong_and_a_saved_scenario_can_be_deleted(page, demo):
    open_panel(page, demo.url + PANEL)
    page.locator("[name=endpoints]").fill("0")
    page.get_by_label("Name for this scenario").fill("short-lived")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#save-problem")).to_contain_text("from 1 to 1,000")
    page.locator("[name=endpoints]").fill("5")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#saved")).to_contain_text("short-lived")
    expect(page.locator("#save-problem")).to_be_empty()
    page.get_by_label("Delete short-lived").click()
    expect(page.locator("#saved")).not_to_contain_text("short-lived")


def test_a_result_is_marked_when_the_scenario_changes_and_a_mistake_replaces_it(page, demo):
    open_panel(page, f"{demo.url}/what-if/?endpoints=1&rate.100=0.2&rate.0=0.2&rate.-10=0.2")
    expect(page.locator("#forecast-result")).to_contain_text("Simulated")
    page.get_by_role("button", name="Find the size").click()
    expect(page.locator("#size-result")).to_contain_text("to meet the goals")
    page.locator("#slots").fill("many")
    expect(page.locator("[data-job=size]")).to_contain_text("has changed since this ran")
    expect(page.locator("#size-result")).to_have_attribute("inert", "")
    expect(page.locator("#forecast-result")).to_contain_text("The number of slots must be a number")


def test_a_tuning_shows_progress_and_ends_with_cancel_or_with_poolwatch(page, tmp_path):
    search = page.locator("[data-job=recommend]")
    start = page.get_by_role("button", name="Tune the pool")
    with Server(tmp_path, "--demo") as server:
        open_panel(page, server.url + LONG_SEARCH)
        page.locator("[data-job=forecast]").get_by_role("button", name="Cancel").click()
        start.click()
        expect(search.get_by_label("Progress")).to_be_visible()
        expect(search.get_by_label("Progress")).not_to_have_attribute("value", "0")
        expect(start).to_be_disabled()
        search.get_by_role("button", name="Cancel").click()
        expect(search).to_contain_text("Cancelled")
        eventually(lambda: server.metric("poolwatch_running_forecasts") == 0)
        start.click()
        eventually(lambda: server.metric("poolwatch_running_forecasts") == 1)
    expect(search).to_contain_text("The connection was lost")
    expect(start).to_be_enabled()

    page.get_by_label("Priorities").fill("7")
    for part in ("#answer", "#replay", "#export"):
        expect(page.locator(part)).to_have_attribute("data-unanswered", re.compile("old|other"))
    with Server(tmp_path, "--demo", port=server.port):
        page.get_by_label("Priorities").fill("8")
        expect(page.locator("#answer")).to_contain_text("new band")
        expect(page.locator("[data-unanswered]")).to_have_count(0)


def test_a_job_behind_a_failing_proxy_says_so_and_the_forecast_comes_by_itself(page, demo):
    page.route("**/what-if/run", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.goto(f"{demo.url}/what-if/")
    expect(page.locator('[data-job="forecast"]')).to_contain_text("Trying again")
    page.unroute("**/what-if/run")
    expect(page.locator("#forecast-result")).to_contain_text("Simulated on")

    page.route("**/what-if/run", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.get_by_role("button", name="Find the size").click()
    expect(page.locator('[data-job="size"]')).to_contain_text("The connection was lost")
    expect(page.locator("main")).not_to_contain_text("Bad gateway")
