import os
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab.processes import tool

# As long as a sizing or a search may take on a busy machine.
TIMEOUT_MS = 100_000
expect.set_options(timeout=TIMEOUT_MS)


_UNSEEN_FEATURES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess"
"""For each new window, Chromium would load the pages of an address bar that nobody sees, and a spare renderer."""


@pytest.fixture(scope="session")
def chromium():
    return tool(os.environ.get("POOLWATCH_CHROMIUM", "chromium"))


def _launch(playwright, chromium, *flags):
    # With no GPU, Chromium draws more cheaply by itself than on an emulated one.
    flags = ["--disable-background-networking", "--disable-gpu", *flags]
    return playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def disabled_features(chromium):
    """Chromium heeds only the last such flag, so ours has to repeat the one that Playwright passes."""
    with sync_playwright() as playwright:
        command = _launch(playwright, chromium).new_browser_cdp_session().send("SystemInfo.getInfo")["commandLine"]
    return ",".join([*re.findall(r"--disable-features=(\S+)", command), _UNSEEN_FEATURES])


@pytest.fixture(scope="module")
def browser(chromium, disabled_features):
    with sync_playwright() as playwright:
        yield _launch(playwright, chromium, f"--disable-features={disabled_features}")


@pytest.fixture
def page(browser):
    """It fails the test on a script error or a breach of the Content-Security-Policy."""
    context = browser.new_context(
        viewport={"width": 1360, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(TIMEOUT_MS)
    opened, faults = context.new_page(), []
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield opened
    context.close()
    assert faults == []


@pytest.fixture
def open_tab(page, server):
    """Opens a path of the module's `server` beside `page`. A script error there fails the test too."""
    faults = []

    def opened(path):
        tab = page.context.new_page()
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.goto(server.url + path)
        return tab

    yield opened
    assert faults == []
