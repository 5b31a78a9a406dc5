"""A real recording of a slow pod is one incident with one pace, wherever it is shown."""

import re
import time

import pytest
from bs4 import BeautifulSoup

from tests.dashboard.inprocess import standins
from tests.lab.processes import ROOT
from tests.lab.prometheus import Prometheus
from tests.lab.replay import Recording
from tests.released.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

# Just after midnight, so that the incident lies in two of the blocks that are read.
END = int(time.time() // 86_400 * 86_400 - 2 * 86_400 + 4)
RECORDING = Recording(ROOT / "tests/recordings/causes/slow-pod", END)
POOL = "pools/throttled/qwen3-32b"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("slow-pod"))
    server.fill(RECORDING.samples())
    with server:
        yield server.url


@pytest.fixture
def clock():
    return standins.Clock(END + 86_400)


@pytest.fixture
def site(site_with, url):
    return site_with(url, *(each for each in RECORDING.objects() if "namespace" in each["metadata"]))


def test_the_weeks_list_has_it_as_a_short_list_does_and_its_link_opens(site):
    queries = (f"since=15m&until={END}", "since=7d")
    (short,), (week,) = (site.get(f"/api/v1/incidents?{query}").json()["incidents"] for query in queries)
    (finding,) = site.get(f"/api/v1/{POOL}?at={END}").json()["findings"]
    assert (week["start"], short["start"]) == pytest.approx((finding["since"], finding["since"]), abs=1)
    assert week["cause"]["code"] == "endpoint-slow"
    link = site.settled("/incidents/?range=7d").select_one('a[href^="/incidents/throttled/"]')["href"]
    assert "endpoint-slow" in words(site.settled(link))


def test_its_time_for_a_token_is_the_same_in_the_finding_the_cause_and_the_table(site):
    at = f"at={RECORDING.truth['instants'][-1]['at']}"
    pool = site.get(f"/api/v1/{POOL}?{at}").json()
    (finding,) = (each for each in pool["findings"] if each["code"] == "endpoint-slow")
    pace = re.search(r"\d+ ms", finding["evidence"][0])[0]
    (cause,) = (each for each in pool["why"] if each["kind"] == "slower-endpoints")
    page = BeautifulSoup(site.get(f"/{POOL}/?{at}").text, "html.parser")
    (figure,) = (words(each) for each in page.select("tr") if "Its inter-token latency" in words(each))
    assert figure.endswith(f"→ {pace.removesuffix(' ms')}")
    table = BeautifulSoup(site.get(f"/{POOL}/pod-times?{at}").text, "html.parser")
    (row,) = (words(each) for each in table.select("tr") if cause["subject"] in words(each))
    assert pace in row
