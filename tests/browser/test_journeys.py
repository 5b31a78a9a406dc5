import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.lab.manifests import HOLDBACK
from tests.lab.poolwatch import Server

INCIDENT = "/pools/assistant/qwen3-32b/"


def test_an_incident_from_fleet_to_summary(page, demo, tmp_path):
    page.goto(demo.url)
    page.get_by_role("link", name="assistant/qwen3-32b").click()
    expect(page.locator("#headline")).to_contain_text("The pool is overloaded")
    expect(page.locator("#headline")).to_contain_text("Do now: Add endpoints")
    chart = page.locator("#history .plot").first
    expect(chart.locator("svg").first).to_be_visible()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.55, box["y"] + 50)
    expect(page.locator(".crosshair:visible")).to_have_count(page.locator("#history .plot").count())
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.95, box["y"] + 50, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("from=.*to="))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download capture").click()
    with Server(tmp_path, "--capture", download.value.path()) as offline:
        assert offline.fleet()["pools"][0]["findings"][0]["code"] == "overloaded"

    page.get_by_role("link", name="15m").click()
    page.get_by_text("Findings raised and cleared").click()
    page.locator(".change", has_text="holdback-active:").get_by_role("link").click()
    expect(page.locator(".travel")).to_contain_text("Time travel")
    expect(page.locator("#findings")).to_contain_text("holdback-active")
    expect(page.locator("#findings")).not_to_contain_text("overloaded")
    page.get_by_role("button", name="Copy incident summary").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    summary = page.evaluate("navigator.clipboard.readText()")
    assert "holdback-active" in summary
    page.goto(summary.split()[-1])
    expect(page.locator("#findings")).to_contain_text("holdback-active")


def found_size(page):
    """On a slow machine the search ends at its time limit, and the page hedges the number."""
    return page.locator("#size-result .count").first.inner_text().removeprefix("At most ")


def test_from_a_starved_band_to_a_sized_and_exported_change(page, demo):
    page.goto(demo.url + INCIDENT)
    expect(page.locator("#ladder")).to_contain_text("starved")
    expect(page.locator(".growth")).to_contain_text("to meet the default goals")
    advised = re.search(r"from 6 to (\d+) pods", page.locator(".growth").inner_text())[1]

    page.locator("#what-if").click()
    verdict = page.locator("#forecast-result")
    expect(verdict).to_contain_text(re.compile(r"he pool as it is meets [0-2] of 6 default goals"))
    page.get_by_role("button", name="Find the size").click()
    assert found_size(page) == advised

    page.get_by_label("minCeiling").fill("0.8")
    page.locator('[name="goal.-10.lost"]').fill("1%")
    page.get_by_role("button", name="Find the size").click()
    expect(page.locator("#size-result")).to_contain_text("; priority -10: lost at most 1%)")
    needed = found_size(page)
    assert 6 < int(needed) < int(advised)
    page.get_by_role("button", name=f"Use {needed}").click()
    expect(verdict).to_contain_text("he candidate meets its goal; the current pool meets none.")
    expect(page.locator("#export")).to_contain_text("+    minCeiling: 0.8")
    expect(page.locator("#export")).to_contain_text(f"Scaling from 6 to {needed} endpoints")


def test_what_if_from_a_pool_to_an_export_and_back_by_its_link(page, demo):
    page.goto(demo.url + INCIDENT)
    page.locator("main").get_by_role("link", name="What-if").click()
    expect(page.get_by_label("minCeiling")).to_have_value("0.5")
    page.get_by_label("minCeiling").fill("0.8")
    page.get_by_text("Each band's ceiling").click()
    page.locator("#saturation").fill("0.6")
    expect(page.get_by_label("Candidate bands").locator("tbody tr").last).to_contain_text(
        re.compile(r"0\.80.*up 0\.30.*open", re.S)
    )
    expect(page.get_by_label("Current bands").locator("tbody tr").last).to_contain_text("gated")
    expect(page.locator("#replay")).to_contain_text("ignores the policy's own effect")
    expect(page.locator("#export")).to_contain_text("+    minCeiling: 0.8")
    page.get_by_label("Double priority -10").click()
    doubled = page.get_by_label("Requests a second at priority -10").input_value()
    expect(page.locator("#forecast-result")).to_contain_text("Forecast / observed")
    page.get_by_role("button", name="Tune the pool").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("[data-job=recommend]")).to_contain_text("Cancelled")
    page.get_by_label("Name for this scenario").fill("<b>roomier</b>")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#saved")).to_contain_text("<b>roomier</b>")

    for link in (page.url, demo.url + page.locator("#saved a").first.get_attribute("href")):
        page.goto(link)
        expect(page.get_by_label("minCeiling")).to_have_value("0.8")
        expect(page.locator("#saturation")).to_have_value("0.6")
        expect(page.locator('[id="rate:-10"]')).to_have_value(doubled)


def test_a_pasted_file_with_two_configs_leads_to_a_choice_and_an_error_keeps_the_text(page, demo):
    page.goto(f"{demo.url}/what-if/")
    indented = "".join(f"    {line}\n" for line in HOLDBACK.splitlines())
    text = f"kind: ConfigMap\ndata:\n  a.yaml: |\n{indented}  b.yaml: |\n{indented.replace('0.5', '5')}"
    for choice, outcome in (("b.yaml", "line 26"), ("a.yaml", "loaded")):
        page.get_by_label("Config text").fill(text)
        page.get_by_role("button", name="Load as candidate").click()
        page.get_by_label(choice).check()
        expect(page.get_by_label("Config text")).to_have_value(text)
        page.get_by_role("button", name="Load as candidate").click()
        expect(page.locator("main")).to_contain_text(outcome)
    expect(page.get_by_label("minCeiling")).to_have_value("0.5")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 1360), ("light", 380)])
@pytest.mark.parametrize(
    ("path", "loaded"),
    [
        ("/", ".fleet"),
        (INCIDENT, "#history .plot >> nth=0"),
        ("/what-if/?pool=assistant/qwen3-32b", ".outcome"),
        ("/runbook/", "#overloaded"),
    ],
)
def test_pages_fit_the_screen_and_pass_axe(page, demo, path, loaded, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(demo.url + path)
    expect(page.locator(loaded)).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    violations = Axe().run(page).response["violations"]
    assert [
        (each["id"], each["nodes"][0]["target"]) for each in violations if each["impact"] in ("serious", "critical")
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_htmx_has_its_settings_when_a_script_fails_to_load(page, demo):
    page.route("**/morph*.js", lambda route: route.abort())
    page.goto(demo.url)
    assert page.evaluate("[htmx.config.allowEval, htmx.config.historyCacheSize]") == [False, 0]
