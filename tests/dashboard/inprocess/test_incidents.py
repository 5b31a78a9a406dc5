"""Incidents, from hours of a real Prometheus and from the record. Each scene has a namespace of its own."""

import time

import pytest
from bs4 import BeautifulSoup

from dashboard.models import FindingEpisode, Revision
from dashboard.record import differences
from dashboard.review.forms import Choice
from dashboard.review.incident_scan import list_incidents
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.prometheus import client
from flowcontrol.prometheus.budget import Asker, asking
from flowcontrol.spans import Span
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.rig import Rig
from tests.facts import facts_for
from tests.lab import manifests
from tests.lab.epp import DISPATCHED, Epp
from tests.lab.prometheus import Prometheus, recorded
from tests.released.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
MIDNIGHT = int(time.time() // 86_400 * 86_400 - 86_400)
START, END = MIDNIGHT - 2 * HOUR, MIDNIGHT + 2 * HOUR
CALM = {(100, DISPATCHED): 2, (-10, DISPATCHED): 1}
CONFIG = """\
featureGates: [flowControl]
plugins:
- {type: concurrency-detector, parameters: {maxConcurrency: 64}}
flowControl:
  saturationDetector: {pluginRef: concurrency-detector}
"""
FORMULA = '=HYPERLINK("x")<b>@all'


def losing(*stretches, priority=-10, outcome="EvictedTTL", rate=2):
    """A script. Stretches are in seconds from midnight."""

    def script(epp, second):
        is_bad = any(start < second + START - MIDNIGHT <= end for start, end in stretches)
        epp.rates = CALM | ({(priority, outcome): rate} if is_bad else {})

    return script


def unscraped(script, start, end):
    def with_gap(epp, second):
        script(epp, second)
        epp.up = not start < second + START - MIDNIGHT < end

    return with_gap


def held_back(epp, second):
    epp.set(saturation=0.5, queued={-10: 8})


def backlog(epp, second):
    epp.waiting = 30 * (1800 < second + START - MIDNIGHT <= 2400)


def hanging_up(epp, second):
    epp.rates = CALM | {(100, "EvictedContextCancelled"): 0.03}


SCENES = {
    "calm": (losing(), {}),
    "held-back": (held_back, {}),
    "hanging-up": (hanging_up, {}),
    "midnight": (losing((-300, 300)), {}),
    "flicker": (losing((600, 720), (900, 1020), (1260, 1320)), {}),
    "twice": (losing((600, 720), (1500, 1620)), {}),
    "burst": (losing((600, 630), priority=100, outcome="RejectedCapacity", rate=20), {}),
    "old-names": (losing((600, 900)), {"build": "gie-1.5"}),
    "ongoing": (losing((2 * HOUR - 600, 3 * HOUR)), {}),
    "gap-inside": (unscraped(losing((600, 2400)), 900, 2100), {}),
    "gap-over": (unscraped(losing((-120, 120)), -240, 240), {}),
    "gone-dark": (unscraped(losing((HOUR + 600, 3 * HOUR)), HOUR + 900, 3 * HOUR), {}),
    "backlog": (backlog, {}),
}


def scenes():
    for namespace, (script, options) in SCENES.items():
        yield from recorded(Epp(namespace, **options), START, END, 30, script)
    yield from recorded(Epp("slow-scrapes"), START, END, 60, losing((600, 900)))
    for job in ("a", "b"):
        yield from recorded(Epp("two-scrapers", labels={"prometheus": job}), START, END, 30, losing((600, 900)))
    yield from recorded(Epp("replaced", pod="qwen-epp-old"), START, MIDNIGHT + 750, 30, losing((600, 900)))
    yield from recorded(Epp("replaced"), MIDNIGHT + 750, END, 30, losing((-2 * HOUR, 150 - 2 * HOUR)))
    yield from recorded(Epp("off-the-clock"), START + 11, END, 30, losing((-300, 300)))
    under_way = Epp("joined-late", rates={(-10, "EvictedTTL"): 2}, scraped_at=MIDNIGHT)
    yield from recorded(under_way, MIDNIGHT + 602, END, 10, losing((-2 * HOUR - 1, 300 - 2 * HOUR)))
    named = recorded(Epp("odd-names"), START, END, 30, losing((600, 900)))
    yield from (line.replace("tenant-0", FORMULA.replace('"', '\\"')) for line in named)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("incidents"))
    server.fill(scenes())
    with server:
        yield server.url


@pytest.fixture
def clock():
    return standins.Clock(END)


@pytest.fixture
def site_of(site_with, url):
    def site_of(*namespaces, **options):
        return site_with(
            url, *(each for name in namespaces for each in manifests.Pool(name, config=CONFIG).objects()), **options
        )

    return site_of


def listed(site, query="", token=None):
    answer = site.get(f"/api/v1/incidents?{query}", token)
    assert answer.status_code == 200, answer.text
    return answer.json()["incidents"]


def edges(incident):
    return incident["start"] - MIDNIGHT, incident["end"] and incident["end"] - MIDNIGHT


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("calm", []),
        ("held-back", []),
        ("hanging-up", []),
        ("midnight", [(-300, 300, 1200)]),
        ("off-the-clock", [(-289, 311, 1200)]),
        ("joined-late", [(602, 902, 600)]),
        ("flicker", [(600, 1320, 600)]),
        ("twice", [(1500, 1620, 240), (600, 720, 240)]),
        ("burst", [(600, 630, 600)]),
        ("old-names", [(600, 900, 600)]),
        ("slow-scrapes", [(660, 960, 600)]),
        ("two-scrapers", [(600, 900, 600)]),
        ("replaced", [(600, 900, 600)]),
        ("gap-inside", [(600, 2400, 3600)]),
        ("gap-over", [(240, 270, 480)]),
        ("ongoing", [(2 * HOUR - 600, None, 1200)]),
        ("gone-dark", [(HOUR + 600, None, 600)]),
        ("backlog", [(1830, 2430, 0)]),
    ],
)
def test_each_stretch_of_harm_is_one_incident_with_its_losses(site_of, scene, expected):
    found = [(*edges(each), each["lost"]) for each in listed(site_of(scene))]
    near = [(pytest.approx(start, abs=30), end and pytest.approx(end, abs=30), lost) for start, end, lost in expected]
    assert found == near


@pytest.mark.parametrize(
    ("scene", "severity", "code", "bands"),
    [
        ("midnight", "warning", "ttl-expired", [{"priority": -10, "lost": 1200}]),
        ("burst", "critical", "queue-full", [{"priority": 100, "lost": 600}]),
        ("backlog", "critical", "backlog-in-engine", []),
    ],
)
def test_its_severity_and_cause_are_those_of_the_rules(site_of, scene, severity, code, bands):
    (incident,) = listed(site_of(scene))
    assert (incident["severity"], incident["cause"]["code"], incident["lost_by_band"]) == (severity, code, bands)
    assert incident["lost_by_tenant"] == [{"tenant": "tenant-0", "lost": each["lost"]} for each in bands]


def test_a_range_cuts_an_incident_and_says_so(site_of):
    site = site_of("midnight", "gap-over")
    (first_half,) = listed(site, f"namespace=midnight&since=1h&until={MIDNIGHT}")
    assert (edges(first_half), first_half["lost"], first_half["began_earlier"]) == ((-270, None), 600, False)
    (second_half,) = listed(site, f"namespace=midnight&from={MIDNIGHT}")
    assert (edges(second_half), second_half["lost"], second_half["began_earlier"]) == ((0, 330), 600, True)
    assert listed(site, "namespace=gap-over")[0]["began_earlier"]


def test_a_fault_of_today_is_an_incident_now_and_not_in_the_past(url):
    rig = Rig(url, manifests.Pool("no-series", pods=0), END)
    rig.run(10)
    rig.stop()

    def until(end):
        return list_incidents(rig.reader, Choice(), Span(end - HOUR, end), lambda share, so_far: None).incidents

    (incident,) = until(END + 10)
    assert (incident.cause.code, incident.end, incident.lost) == ("no-endpoints", None, None)
    assert until(START - 86_400) == []


def record(namespace, code, severity, start, end):
    times = {"start": MIDNIGHT + start, "since": MIDNIGHT + start, "end": MIDNIGHT + end, "is_open": False}
    pool = {"source": "stand-in", "uid": "u", "namespace": namespace, "name": "qwen"}
    FindingEpisode.objects.create(**pool, **times, code=code, severity=severity, summary="As it was then.")


def test_the_record_adds_harm_that_no_series_shows(site_of):
    record("calm", "picker-down", "critical", 600, 900)
    record("calm", "config-drift", "warning", 3000, 4000)
    record("calm", "ttl-expired", "warning", -5 * 86_400, -5 * 86_400 + 300)
    picker, expired = listed(site_of("calm"))
    assert (edges(picker), picker["cause"]["code"], picker["severity"]) == ((600, 900), "picker-down", "critical")
    # Requests fail before they reach the EPP, and Prometheus has nothing of five days ago.
    assert (picker["lost"], expired["lost"], expired["cause"]["summary"]) == (None, None, "As it was then.")


def test_incidents_that_are_only_on_record_are_parted_by_five_calm_minutes(site_of):
    long_ago = -5 * 86_400
    for start in (0, 400, 1800):
        record("calm", "ttl-expired", "warning", long_ago + start, long_ago + start + 200)
    found = [[edge - long_ago for edge in edges(each)] for each in listed(site_of("calm"))]
    assert found == [[1800, 2000], [0, 600]]


def test_the_record_and_the_series_tell_of_one_incident(site_of):
    record("midnight", "ttl-expired", "warning", -290, 390)
    assert [edges(each) for each in listed(site_of("midnight"))] == [(-300, 330)]


def test_the_change_before_it_is_named(site_with, url):
    pool = manifests.Pool("midnight")
    site = site_with(url, *pool.objects(pool.epp(started=manifests.stamp(MIDNIGHT - 400))))
    assert listed(site)[0]["change"] == {
        "time": MIDNIGHT - 400,
        "kind": "restart",
        "summary": "EPP qwen-epp-0 started.",
    }


def page_of(site, incident):
    path = f"/incidents/{incident['namespace']}/qwen/{incident['worst_at']}/"
    redirect = site.get(path)
    assert redirect.status_code == 302, redirect.text
    return redirect.url, BeautifulSoup(site.get(redirect.url).text, "html.parser")


def test_an_incidents_page_opens_on_its_range_and_its_capture_holds_it(site_of, site_on, tmp_path):
    site = site_of("midnight")
    (incident,) = listed(site)
    address, page = page_of(site, incident)
    assert address.endswith("T00:10:30Z") and "T23:50:00Z&to=" in address
    assert "Requests lost: 1,200" in page.select_one("[data-copy] + code").text
    (tmp_path / "taken").write_bytes(site.get(page.select_one("#download")["href"]).content)
    (again,) = listed(site_on(Recording(capture.read(tmp_path / "taken"), looping=False)))
    assert (edges(again), again["lost"], again["cause"]["code"]) == ((-300, 330), 1200, "ttl-expired")
    assert site.get(f"/incidents/midnight/qwen/{MIDNIGHT + HOUR}/").status_code == 404


def test_a_deleted_pool_keeps_its_incident_from_before_the_record(site_of):
    pool = manifests.Pool("midnight")
    facts = facts_for(pool, manifests.marked(pool.pool(), creationTimestamp=manifests.stamp(START)))
    row = {"source": "stand-in", "uid": "u", "namespace": "midnight", "name": "qwen", "is_open": False}
    Revision.objects.create(**row, start=END - HOUR, end=END - 600, facts=differences.FACTS.dump_json(facts).decode())
    site = site_of("calm")
    (incident,) = listed(site)
    assert "Requests lost: 1,200" in words(page_of(site, incident)[1])


def test_a_pools_page_lists_its_incidents_and_admits_what_was_not_seen(site_of):
    site = site_of("twice", "calm")
    assert site.get("/pools/twice/qwen/incidents").text.count("240 lost") == 2
    assert "no series for 20 h of that time" in site.get("/pools/calm/qwen/incidents").text


def test_the_timeline_has_every_pool_and_names_those_without_series(site_of):
    page = site_of("calm", "twice", "midnight", "no-series").settled("/incidents/?range=4h")
    lanes = [(lane["id"], words(lane.select(".number")[-1])) for lane in page.select(".lane[id]")]
    expected = {"midnight": "1,200", "twice": "480", "no-series": "not seen", "calm": "none"}
    assert lanes == [(f"lane:{name}/qwen", text) for name, text in expected.items()]
    assert "no series of no-series/qwen, so incidents may be missing" in words(page)
    assert "keeps its record of findings and changes for 30 days" in words(page)


def test_a_tenants_name_stays_text(site_of):
    site = site_of("odd-names")
    (row,) = site.table("/incidents.csv")
    assert (row["lost"], row["lost_by_tenant"]) == ("600", f"'{FORMULA}: 600")
    _, page = page_of(site, listed(site)[0])
    assert page.select_one(".losers bdi").text == FORMULA
    assert r"\<b\>\@all" in page.select_one("[data-copy] + code").text


def test_each_viewer_gets_only_their_own_pools(site_of, api):
    site = site_of("midnight", "twice", auth="token")
    api.tokens |= {"a": "ann", "b": "bob"}
    api.grant("ann", "inferencepools", "")
    api.grant("bob", "inferencepools", "midnight")
    assert {each["namespace"] for each in listed(site, token="a")} == {"midnight", "twice"}
    assert {each["namespace"] for each in listed(site, token="b")} == {"midnight"}
    assert listed(site, "namespace=twice&name=qwen", token="b") == []
    hidden, absent = (site.get(f"/incidents/{name}/qwen/{MIDNIGHT + 660}/", "b") for name in ("twice", "nowhere"))
    said = [words(BeautifulSoup(each.text, "html.parser").main) for each in (hidden, absent)]
    assert (hidden.status_code, said[0]) == (absent.status_code, said[1].replace("nowhere", "twice"))
    assert "twice" not in site.settled("/incidents/", "b").text


def test_a_second_listing_reads_only_the_newest_slice(site_of, clock, monkeypatch):
    site = site_of("midnight", "twice")
    clock.advance(15)
    first = listed(site)
    starts, ask = [], client.Client.range
    monkeypatch.setattr(client.Client, "range", lambda *given: starts.append(given[2]) or ask(*given))
    clock.advance(200)
    assert listed(site) == first
    assert starts and min(starts) >= END - HOUR


def test_a_slice_that_is_too_much_for_prometheus_is_read_in_halves(site_of, monkeypatch):
    ask = client.Client.range

    def refusing(self, query, start, end, step):
        if end - start > 3 * HOUR:
            raise client.QueryRefused("too many samples")
        return ask(self, query, start, end, step)

    monkeypatch.setattr(client.Client, "range", refusing)
    assert [edges(each) for each in listed(site_of("midnight"), "since=1d")] == [(-300, 330)]


def test_without_prometheus_no_list_passes_for_a_quiet_week(site_with, prometheus, red):
    site = site_with(prometheus.url, *red.objects())
    assert [site.get(path).status_code for path in ("/api/v1/incidents", "/incidents.csv")] == [503, 503]
    assert "This review is incomplete. Cannot connect to Prometheus" in words(site.settled("/incidents/"))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("since=week", "not a length"),
        ("since=100d", "92 days"),
        ("since=30s", "two minutes"),
        (f"from={END + 9}&to={END + 999}", "future"),
    ],
)
def test_a_bad_range_is_refused_with_its_cause(site_of, query, cause):
    answer = site_of("calm").get(f"/api/v1/incidents?{query}")
    assert (answer.status_code, cause in answer.json()["error"]) == (400, True)


def test_pools_that_are_explained_together_get_the_same_causes_for_fewer_queries(site_of):
    site = site_of("twice", "flicker", "old-names", "slow-scrapes", "two-scrapers", "odd-names")
    source, at = site.runtime.clusters[0].source, MIDNIGHT + 720
    pools = list(source.snapshot_at(at).pools.values())
    with asking(Asker()) as alone:
        one_by_one = [next(source.whys([pool], at)) for pool in pools]
    with asking(Asker()) as together:
        assert list(source.whys(pools, at)) == one_by_one
    assert all(why.causes for why in one_by_one)
    assert together.queries < alone.queries / 3
