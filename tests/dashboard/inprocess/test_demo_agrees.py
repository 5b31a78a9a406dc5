"""The demo's pages say the same of one moment. It is a capture, whose tables were kept at different steps."""

import re

import pytest
from bs4 import BeautifulSoup
from django.conf import settings

from dashboard.sources.recording import Recording
from flowcontrol.captures import capture

pytestmark = pytest.mark.django_db

DEMO = capture.read(settings.DEMO_CAPTURE)
POOL = "pools/assistant/qwen3-32b"


@pytest.fixture
def site(site_on):
    return site_on(Recording(DEMO, looping=False))


@pytest.mark.parametrize("seconds_before", [3, 16, 29])
def test_the_latency_tab_has_the_ladders_means(site, seconds_before):
    at = f"at={int(DEMO.end) - seconds_before}"
    top = site.get(f"/api/v1/{POOL}?{at}").json()["bands"][0]
    table = BeautifulSoup(site.get(f"/{POOL}/band-times?{at}").text, "html.parser").text
    assert f"{top['wait_mean_seconds']:.2f} s" in table
    assert f"{top['latency_mean_seconds']:.2f} s" in table


def test_the_summary_and_the_page_list_a_finding_as_raised_at_one_time(site):
    def raised(path):
        text = " ".join(BeautifulSoup(site.get(f"/{POOL}/{path}").text, "html.parser").text.split())
        return re.search(r"(\d\d:\d\d:\d\d)Z\D{0,30}ttl-expired:", text)[1]

    at = f"at={int(DEMO.end) - 16}"
    assert raised(f"summary?{at}") == raised(f"history?show=changes&range=15m&{at}")


def test_every_link_within_the_runbook_has_its_heading(site):
    page = BeautifulSoup(site.get("/runbook/").text, "html.parser")
    links = {link["href"] for link in page.select("main a")}
    assert {link[1:] for link in links if link.startswith("#")} <= {each["id"] for each in page.select("[id]")}
    assert not [link for link in links if ".md" in link and "://" not in link]
    assert page.select("main table")
