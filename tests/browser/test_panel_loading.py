"""Loading a config replaces the edits to the config, and nothing else that was typed."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from tests.browser.test_panel import PANEL, open_panel
from tests.lab.manifests import HOLDBACK, Pool

CONFIG = HOLDBACK.replace("0.5", "0.2")
TYPED = {
    "goal.0.wait_p99": "750ms",
    "goal.-10.lost": "5%",
    "endpoints": "3",
    "rate.100": "0.5",
    "service.-10": "2.5",
    "slots": "12",
    "saturation": "0.3",
    "scale": "1.5",
}
CHOSEN = {"range": "1h", "goal_favour": "0"}


def load(page):
    page.get_by_role("button", name="Load as candidate").click()


def paste(page):
    page.get_by_label("Config text").fill(CONFIG)
    load(page)


def upload(page):
    page.get_by_label("Config file").set_input_files({"name": "a", "mimeType": "text/yaml", "buffer": CONFIG.encode()})
    load(page)


def choose_one_of_two(page):
    both = [Pool("a").config_map() | {"data": {"epp.yaml": text}} for text in (HOLDBACK, CONFIG)]
    page.get_by_label("Config text").fill(yaml.safe_dump_all(both))
    load(page)
    page.get_by_role("radio").last.check()
    load(page)


@pytest.mark.parametrize("way", [paste, upload, choose_one_of_two])
def test_the_goals_endpoints_and_traffic_stay(page, demo, way):
    open_panel(page, demo.url + PANEL)
    page.get_by_text("Paste or upload a config").click()
    page.get_by_label("minCeiling").fill("0.35")
    for name, value in CHOSEN.items():
        page.locator(f'[name="{name}"]').select_option(value)
    for name, value in TYPED.items():
        page.locator(f'[name="{name}"]').fill(value)
    way(page)
    page.wait_for_url(re.compile("config="))
    expect(page.locator("#slots")).to_be_visible()
    expected = TYPED | CHOSEN
    assert {name: page.locator(f'[name="{name}"]').input_value() for name in expected} == expected
    expect(page.get_by_label("minCeiling")).to_have_value("0.2")
