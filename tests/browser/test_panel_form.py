"""The what-if form, its link and its answers stay in step, whatever is typed."""

import re

from playwright.sync_api import expect

from tests.browser.test_panel import PANEL, lowest_band, open_panel

SMALL = (
    "/what-if/?endpoints=1&rate.100=0.2&rate.0=0.2&rate.-10=0.2"
    "&detector=concurrency-detector&concurrency-detector.maxConcurrency=8"
)


def hold(page, pattern):
    """Such requests never get an answer."""
    page.route(re.compile(pattern), lambda route: None)


def test_copy_link_holds_the_last_edit_before_any_reply(page, demo):
    open_panel(page, demo.url + PANEL)
    expect(page.get_by_label("Follow the live value")).to_be_checked()
    hold(page, r"/what-if/\w+")
    page.get_by_label("minCeiling").fill("0.35")
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    assert "minCeiling=0.35" in page.evaluate("navigator.clipboard.readText()")


def test_old_answers_are_marked_while_new_ones_load(page, demo):
    open_panel(page, demo.url + SMALL)
    expect(page.locator("#forecast-result")).to_contain_text("Simulated")
    hold(page, r"/what-if/\w+")
    page.get_by_label("Priorities").fill("7")
    for part in ("#forecast-result", "#answer", "#replay", "#export"):
        expect(page.locator(part)).to_have_class(re.compile("outdated"))


def test_a_refused_upload_keeps_the_edits(page, demo):
    open_panel(page, demo.url + PANEL)
    page.get_by_label("minCeiling").fill("0.35")
    page.get_by_text("Paste or upload a config").click()
    page.get_by_label("Config file").set_input_files({"name": "a.yaml", "mimeType": "text/yaml", "buffer": b"kind: ["})
    page.get_by_role("button", name="Load as candidate").click()
    expect(page.locator("#paste").get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("minCeiling")).to_have_value("0.35")
    page.reload()
    expect(page.get_by_label("minCeiling")).to_have_value("0.35")


def test_a_mistyped_goal_can_be_corrected_after_a_reload_and_stays_with_its_band(page, demo):
    goal = page.locator('[name="goal.0.wait_p99"]')
    open_panel(page, demo.url + SMALL)
    goal.fill("500")
    page.wait_for_url(re.compile("wait_p99=500"))
    page.reload()
    expect(page.locator("#forecast-result")).to_contain_text("takes a time with its unit")
    goal.fill("500ms")
    page.get_by_label("Priorities").fill("7, 0, -3")
    expect(page.locator('[name="goal.7.wait_p99"]')).to_have_value("")
    expect(goal).to_have_value("500ms")
    expect(page.get_by_role("table", name="Verdict").get_by_role("row", name=re.compile("^0 "))).to_contain_text(
        "500ms"
    )


def test_a_mistyped_saturation_holds_up_nothing_else(page, demo):
    open_panel(page, demo.url + PANEL)
    page.locator("#saturation").fill("high")
    page.get_by_label("minCeiling").fill("0.35")
    expect(page.locator("#answer")).to_contain_text("The saturation must be a number")
    expect(page.locator("#export")).to_contain_text("+    minCeiling: 0.35")
    page.locator("#saturation").fill("0.2")
    expect(lowest_band(page)).to_contain_text("open")
    expect(page.locator("main")).not_to_contain_text("must be a number")


def test_a_range_that_is_no_preset_is_kept(page, demo):
    open_panel(page, f"{demo.url}{PANEL}&range=3h")
    expect(page.get_by_label("Range of history")).to_have_value("3h")


def test_doubling_a_mistyped_rate_leaves_it_to_be_corrected(page, demo):
    rate = page.get_by_label("Requests a second at priority -10")
    open_panel(page, demo.url + SMALL)
    rate.fill("many")
    page.get_by_label("Double priority -10").click()
    expect(rate).to_have_value("many")
    rate.fill("1.5")
    page.get_by_label("Double priority -10").click()
    expect(rate).to_have_value("3")


def test_choosing_another_pool_opens_it(page, demo):
    open_panel(page, demo.url + SMALL)
    page.get_by_role("combobox", name="Pool", exact=True).select_option("assistant/qwen3-32b")
    expect(page.get_by_role("heading", level=1)).to_contain_text("assistant/qwen3-32b")
    expect(page.locator("#answer")).to_contain_text("throttled it gets only some dispatch cycles")
    page.go_back()
    expect(page.get_by_role("combobox", name="Pool", exact=True)).to_have_value("")


def test_a_saturation_that_is_typed_before_the_scripts_have_come_counts(page, demo):
    held = []
    page.route("**/whatif.js", lambda route: held.append(route))
    page.goto(demo.url + PANEL, wait_until="commit")
    page.get_by_text("Each band's ceiling").click()
    page.locator("#saturation").fill("0.1")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.get_by_label("Follow the live value")).not_to_be_checked()
    expect(lowest_band(page)).to_contain_text("open")
