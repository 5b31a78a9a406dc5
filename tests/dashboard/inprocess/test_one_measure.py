"""One history gives the same figures everywhere: those of a plain count of its requests. Prometheus is real."""

import re
import time
from collections import Counter

import pytest

from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.spans import Span
from flowcontrol.whatif import effect
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.rig import Rig
from tests.lab import manifests
from tests.lab.history import FLOOD, SECONDS, History
from tests.lab.prometheus import Prometheus

pytestmark = pytest.mark.django_db(transaction=True)

START = time.time() // 3600 * 3600 - 3 * 3600 + 2
END = START + SECONDS
HISTORIES = [History(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("one-measure"))
    server.fill(line for history in HISTORIES for line in history.lines(START))
    with server:
        yield server.url


@pytest.fixture(params=HISTORIES, ids=lambda history: history.namespace)
def history(request):
    return request.param


@pytest.fixture
def clock():
    return standins.Clock(END + 1)


def objects(history):
    pool = manifests.Pool(history.namespace, priorities=(100,))
    return pool, pool.objects(pool.epp(started=manifests.stamp(START + history.restart + 1)))


@pytest.fixture
def site(site_with, url, history):
    return site_with(url, *objects(history)[1])


@pytest.fixture
def captured(site, site_on, history, tmp_path):
    (tmp_path / "taken").write_bytes(site.get(f"/pools/{history.namespace}/qwen/capture?from={START}&to={END}").content)
    return site_on(Recording(capture.read(tmp_path / "taken"), looping=False))


def moments(history):
    """Scrapes whose minute holds the first refusal, the first failure, the restart, and what follows the gap."""
    wanted = FLOOD[0] + 30, history.failing_from + 30, history.restart + 30, history.gap[1] + 60
    return [max(second for second in history.scrapes if second <= each) for each in wanted]


def by_band(bands):
    return +Counter({band["priority"]: band["lost_last_minute"] for band in bands})


def test_a_minute_is_the_same_in_the_api_the_tenants_the_summary_and_a_capture(site, captured, history):
    pool = f"pools/{history.namespace}/qwen"
    for second in moments(history):
        bands, tenants = (history.lost(second - 60, second, by) for by in ("priority", "tenant"))
        at = f"at={START + second + 1}"
        for each in (site, captured):
            document = each.get(f"/api/v1/{pool}?{at}").json()
            assert by_band(document["bands"]) == bands
            assert document["lost_share"] == pytest.approx(bands.total() / len(history.between(second - 60, second)))
            listed = each.get(f"/api/v1/{pool}/tenants?{at}").json()["tenants"]
            assert +Counter({tenant["id"]: tenant["lost_last_minute"] for tenant in listed}) == tenants
            said = re.findall(r"Priority (\d+).* (\d+) lost in", each.get(f"/{pool}/summary?{at}").text)
            assert +Counter({int(priority): int(lost) for priority, lost in said}) == bands


def test_the_live_page_counts_the_same_minute(url, history):
    pool, every = objects(history)
    for second in moments(history):
        rig = Rig(url, pool, START + second - 6)
        rig.cluster.apply(*every)
        rig.run(10)
        rig.stop()
        lost = +Counter({band.priority: band.lost for band in rig.now.status.bands})
        assert lost == history.lost(second - 60, second, "priority")


def test_the_review_counts_every_request_once_whatever_its_range(site, captured, history):
    lost = history.lost(0, SECONDS, "priority")
    sent = Counter(request.priority for request in history.between(300, SECONDS))
    for each, since in ((site, "7d"), (site, "2399s"), (captured, "2399s")):
        query = f"since={since}&until={END + 1}"
        (incident,) = each.get(f"/api/v1/incidents?{query}").json()["incidents"]
        assert {band["priority"]: band["lost"] for band in incident["lost_by_band"]} == lost
        assert {each["tenant"]: each["lost"] for each in incident["lost_by_tenant"]} == history.lost(0, END, "tenant")
        assert incident["start"] == START + FLOOD[0] + history.interval
        # Whatever the EPP counted after its last scrape went with it.
        assert incident["has_gaps"]
        rows = {int(row["priority"]): row for row in each.table(f"/goals.csv?from={START + 301}&to={END + 1}")}
        assert {priority: int(row["lost"]) for priority, row in rows.items()} == lost
        assert {priority: int(row["requests"]) for priority, row in rows.items()} == sent


def test_goals_and_incidents_count_the_same_in_a_range_that_cuts_the_flood_anywhere(site, history):
    for start, end in ((FLOOD[0] + 38, FLOOD[0] + 171), (FLOOD[0] - 3700, FLOOD[0] + 109)):
        query = f"from={START + start}&to={START + end}"
        first, last = (max((each for each in history.scrapes if each <= edge), default=0) for edge in (start, end))
        lost = history.lost(first, last, "priority")
        (incident,) = site.get(f"/api/v1/incidents?{query}").json()["incidents"]
        assert {band["priority"]: band["lost"] for band in incident["lost_by_band"]} == lost
        assert +Counter({int(row["priority"]): int(row["lost"]) for row in site.table(f"/goals.csv?{query}")}) == lost


def test_an_incident_begins_when_its_finding_says(site, history):
    (incident,) = site.get("/api/v1/incidents").json()["incidents"]
    findings = site.get(f"/api/v1/pools/{history.namespace}/qwen?at={START + FLOOD[0] + 90}").json()["findings"]
    assert {each["since"] for each in findings if each["code"] == "queue-full"} == {incident["start"]}


def test_why_and_the_card_after_a_change_count_the_same_losses(url, history, captured):
    pool, every = objects(history)
    rig = Rig(url, pool, END)
    rig.cluster.apply(*every)
    rig.run(5)
    rig.stop()
    for second in (FLOOD[0] + 90, history.restart + 60):
        for source in (rig.source, captured.runtime.clusters[0].source):
            why = source.snapshot_at(START + second + 1).pools[pool.key].why
            start, end = (edge - START for edge in why.recent)
            assert why.neighbours.now.lost == pytest.approx(history.lost(start, end, "tenant")["docs"])
    start, end = history.restart - 120, history.restart + 150
    observed = effect.observed(rig.reader.history(pool.key, Span(START + start, START + end)))
    sent = Counter(request.priority for request in history.between(start, end))
    for priority, lost in history.lost(start, end, "priority").items():
        # A chart's cells end up to one step after the range.
        assert observed[priority].lost == pytest.approx(lost / sent[priority], abs=0.01)
