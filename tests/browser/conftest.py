import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab.processes import tool

# As long as a sizing or a search may take on a busy machine.
TIMEOUT_MS = 100_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = tool(os.environ.get("POOLWATCH_CHROMIUM", "chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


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
