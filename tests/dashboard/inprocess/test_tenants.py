"""Tenants, from series in a real Prometheus to pages and JSON."""

import html
import re
from urllib.parse import urlencode

import pytest

from dashboard.options import ServeOptions
from dashboard.runtime import Runtime
from dashboard.sources import connect, tenant_captures
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.connect import Opened
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.prometheus import fetch, signals
from flowcontrol.prometheus.client import Client, Connection, QueryRefused
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.tenants import report
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.conftest import Site
from tests.dashboard.test_api import DESCRIPTION, validate
from tests.lab import manifests
from tests.lab.prometheus import Prometheus, recorded
from tests.lab.tenants import Flow, TenantEpp

pytestmark = pytest.mark.django_db

END = standins.START - standins.START % 60 - 60
SECONDS = 600
START = END - SECONDS
HOSTILE = [
    "a/b",
    "..",
    'say "hi"',
    "<img src=x onerror=alert(1)>",
    ".*",
    "a|b",
    "(x",
    "back\\slash",
    "50%&x=#",
    "é😀\ufffd",
]
POOL_TENANTS = "/api/v1/pools/{namespace}/{name}/tenants"


def flood(epp, second):
    """A counter that is born within the last minute has no earlier sample to be compared with."""
    if second == SECONDS - 110:
        epp.flows["ocr"].served = 10
        epp.flows["gone"].served = 0
    if second == SECONDS - 20:
        epp.flows["ocr"].expired = 5
        epp.flows["ocr"].queued = 120
        epp.flows["search"].refused = 1
        epp.flows["newcomer"] = Flow(2)
        epp.flows["stuck"] = Flow(0, queued=30)


def long_flood(epp, second):
    if second == 1200:
        epp.saturation = 1.0
        epp.flows["web"] = Flow(1, priority=100)
        vars(epp.flows["ocr"]).update(served=6, expired=6, queued=100, wait=8)
        vars(epp.flows["search"]).update(served=1, expired=1, queued=20, wait=8)


def restart(epp, second):
    if second == SECONDS - 30:
        epp.restart()


def series():
    def of(namespace, flows, script=lambda epp, second: None, start=START, end=END, interval=10, **fields):
        return recorded(TenantEpp(namespace, flows=flows, **fields), start, end, interval, script)

    busy = {
        "ocr": Flow(0.5, wait=12),
        "search": Flow(2, wait=0.2, input_tokens=500, output_tokens=80),
        "web": Flow(1, priority=100, failed=0.5, wait=90),
        "gone": Flow(3),
    }
    yield from of("red", busy, flood)
    yield from of("blue", {"search": Flow(7), "secret-team": Flow(1)})
    yield from of("odd", {tenant: Flow(index + 1) for index, tenant in enumerate([*HOSTILE, "a", "default-flow", ""])})
    yield from of("gie", {"legacy": Flow(2, expired=1, queued=5)}, build="gie-1.5")
    yield from of("gie-off", {"legacy": Flow(2)}, build="gie-1.5", flow_control=False)
    yield from of("off", {"plain": Flow(2, refused=1)}, flow_control=False)
    yield from of("pair", {"both": Flow(1, queued=3, wait=0.2)})
    yield from of("pair", {"both": Flow(2, queued=4, wait=3)}, pod="qwen-epp-1")
    for replica in "ab":
        yield from of("twice", {"once": Flow(2, queued=3)}, labels={"scraper": replica})
    yield from of("sparse", {"slow": Flow(2, wait=3)}, interval=60, wait_bounds=(0.1, 20))
    yield from of("restarted", {"steady": Flow(2)}, restart)
    yield from of("replaced", {"steady": Flow(4)}, start=START - 1200, end=END - 400, pod="qwen-epp-old")
    yield from of("replaced", {"steady": Flow(1)}, start=END - 390)
    yield from of("long", {"ocr": Flow(0.5), "search": Flow(2)}, long_flood, start=END - 3 * 3600, interval=30)
    yield from of("stopped", {"search": Flow(1)}, end=END - 200)
    for size in (10, 1000):
        flows = {f"t{index}": Flow(1 + index % 7, queued=index % 3) for index in range(size)}
        yield from of(f"crowd-{size}", flows, start=END - 60, interval=30, with_buckets=False)
    yield from of("sixty", {f"{index:036d}": Flow(1, wait=0.2 if index else 7) for index in range(60)}, start=END - 70)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("tenants"))
    server.fill(series())
    with server:
        yield server


class Watched(Client):
    """Notes each query with the size of its answer, and refuses those that hold `refused`."""

    def __init__(self, url):
        super().__init__(Connection(url, timeout_seconds=120))
        self.asked = []
        self.refused = None

    def instant(self, query, time=None):
        return self._noting(query, super().instant, time)

    def range(self, query, start, end, step):
        return self._noting(query, super().range, start, end, step)

    def _noting(self, query, ask, *arguments):
        if self.refused is not None and self.refused in query:
            raise QueryRefused("too many samples")
        result = ask(query, *arguments)
        self.asked.append((query, len(result)))
        return result


@pytest.fixture
def client(filled):
    return Watched(filled.url)


@pytest.fixture
def open_site(client, fed, clock, monkeypatch):
    def open_(*namespaces, **options):
        prometheus = fetch.Prometheus(client, QueryBuilder().within(namespaces))
        monkeypatch.setattr(
            connect, "open_sources", lambda options: [Opened(ClusterSource(fed, prometheus, QueryBuilder()), options)]
        )
        # Only the past is asked for, so the site need not wait for a first poll.
        monkeypatch.setattr("dashboard.live.cluster.Poller", lambda *arguments: None)
        site = Site(Runtime(ServeOptions(**options), clock))
        fed.set_state("ok")
        for namespace in namespaces:
            pool = manifests.Pool(namespace)
            second_epp = [pool.epp("qwen-epp-1")] if namespace == "pair" else []
            fed.apply(*pool.objects(), *second_epp)
        site.collect()
        return site

    return open_


def get(site, path, token=None, **query):
    return site.get(f"{path}?{urlencode({'at': END} | query)}", token)


def listed(site, namespace, **query):
    answer = get(site, f"/api/v1/pools/{namespace}/qwen/tenants", **query).json()
    validate(answer, DESCRIPTION["paths"][POOL_TENANTS]["get"]["responses"]["200"])
    return answer


def tenants(site, namespace, **query):
    return {each["id"]: each for each in listed(site, namespace, **query)["tenants"]}


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def test_each_tenants_requests_are_counted_and_add_up_to_the_pools(open_site):
    site = open_site("red")
    found = tenants(site, "red")
    assert {tenant: each["outcomes_last_minute"] for tenant, each in found.items()} == {
        "ocr": {"Dispatched": 600, "EvictedTTL": 150},
        "search": {"Dispatched": 120, "RejectedCapacity": 30},
        "web": {"Dispatched": 60, "FailedAfterDispatch": 30},
        "newcomer": {"Dispatched": 60},
        "stuck": {},
        "gone": {},
    }
    assert (found["web"]["lost_last_minute"], found["web"]["ended_last_minute"]) == (30, 60)
    bands = get(site, "/api/v1/pools/red/qwen").json()["bands"]
    for key in ("lost_last_minute", "queued"):
        assert sum(each[key] for each in found.values()) == sum(band[key] for band in bands) > 0


def test_a_rate_is_demand_and_is_set_against_the_usual_one(open_site):
    found = tenants(open_site("red"), "red")
    keys = ("requests_per_second", "usual_requests_per_second", "trend")
    assert {tenant: tuple(each[key] for key in keys) for tenant, each in found.items()} == {
        "ocr": ((600 + 150 + 120) / 60, 0.5, "up"),
        "search": (2.5, 2, None),
        "web": (1, 1, None),
        "newcomer": (1, 0, "new"),
        "stuck": (0.5, 0, "new"),
        "gone": (0, 3, "down"),
    }


def test_a_flood_of_hours_is_not_usual_and_its_neighbours_are_told_whose_it_is(open_site):
    site = open_site("long")
    keys = ("usual_requests_per_second", "crowds_others", "crowded_by")
    assert {tenant: tuple(each[key] for key in keys) for tenant, each in tenants(site, "long").items()} == {
        "ocr": (0.5, True, None),
        "search": (2, False, "ocr"),
        "web": (0, False, None),
    }
    assert "Crowded out by ocr" in text_of(get(site, "/tenant/", id="search"))
    assert "crowd" not in text_of(get(site, "/tenant/", id="web")).lower()


def test_percentiles_are_buckets_and_tokens_are_means(open_site):
    found = tenants(open_site("red"), "red")
    search = found["search"]
    assert search["wait_bucket_seconds"] == {"p50": [0.1, 0.25], "p95": [0.1, 0.25]}
    assert search["first_token_bucket_seconds"]["p95"] == [0.4, 0.6]
    assert search["input_tokens"] == {"per_request": 500, "per_second": 1000}
    assert search["output_tokens"] == {"per_request": 80, "per_second": 160}
    assert found["web"]["wait_bucket_seconds"]["p50"] == [60, None]
    assert [found["stuck"][key] for key in ("wait_bucket_seconds", "input_tokens")] == [None, None]


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("gie", {"requests_per_second": 3, "lost_last_minute": 60, "queued": 5, "first_token_bucket_seconds": None}),
        ("off", {"outcomes_last_minute": {"Dispatched": 120, "Shed": 60}, "usual_requests_per_second": 3}),
        ("pair", {"requests_per_second": 3, "queued": 7, "wait_bucket_seconds": {"p50": [0.1, 5], "p95": [0.1, 5]}}),
        ("twice", {"requests_per_second": 2, "usual_requests_per_second": 2, "queued": 3}),
        ("sparse", {"requests_per_second": 2, "usual_requests_per_second": 2}),
        ("restarted", {"ended_last_minute": 120, "lost_last_minute": 0}),
        ("replaced", {"requests_per_second": 1, "usual_requests_per_second": 4}),
    ],
)
def test_builds_replicas_and_scrapes(open_site, namespace, expected):
    (tenant,) = tenants(open_site(namespace), namespace).values()
    assert {key: tenant[key] for key in expected} == expected


def test_a_percentile_has_the_bounds_that_the_site_keeps(open_site):
    assert tenants(open_site("sparse"), "sparse")["slow"]["wait_bucket_seconds"]["p95"] == [0.1, 20]


def test_what_is_not_known_is_not_an_idle_pool(open_site):
    site = open_site("gie-off", "stopped", "blue")
    assert "no series names their tenants" in listed(site, "gie-off")["problems"][0]
    stopped = listed(site, "stopped")
    assert (stopped["tenants"], stopped["total"]) == (None, None)
    assert "no current samples" in text_of(get(site, "/pools/stopped/qwen/tenant-table"))
    assert "for want of current series: stopped/qwen" in text_of(get(site, "/tenant/", id="search"))


def test_a_query_that_fails_costs_only_its_own_columns(open_site, client):
    site = open_site("red")
    client.refused = "tenant_ttft_p50"
    answer = listed(site, "red")
    assert answer["problems"] == ["Tenants' times to the first token cannot be read: too many samples."]
    ocr = answer["tenants"][0]
    assert (ocr["lost_last_minute"], ocr["first_token_bucket_seconds"]) == (150, None)
    assert ocr["wait_bucket_seconds"]["p50"] == [10, 30]


def test_with_prometheus_down_no_tenant_is_denied(open_site, client):
    site = open_site("red")
    client.refused = ""
    for path, query in (("/tenant/", {"id": "ocr"}), ("/tenants/", {"q": "ocr"})):
        shown = text_of(get(site, path, **query))
        assert "Tenants are not known: too many samples" in shown
        assert "Not seen" not in shown and "No tenant" not in shown
        assert get(site, f"/api/v1{path[:-1]}", **query).status_code == 503


def test_the_table_follows_the_moment(open_site):
    site = open_site("red")
    assert "150 of 750 150 expired" in text_of(get(site, "/pools/red/qwen/tenant-table"))
    earlier = tenants(site, "red", at=END - 200)
    assert (earlier["ocr"]["requests_per_second"], earlier["ocr"]["trend"]) == (0.5, None)
    assert "newcomer" not in earlier


def test_a_tenants_page_spans_pools_with_the_worst_first(open_site):
    site = open_site("blue", "red")
    answer = get(site, "/api/v1/tenant", id="search").json()
    validate(answer, DESCRIPTION["paths"]["/api/v1/tenant"]["get"]["responses"]["200"])
    assert [(pool["namespace"], pool["usage"]["requests_per_second"]) for pool in answer["pools"]] == [
        ("red", 2.5),
        ("blue", 7),
    ]
    assert "lost 30 of 150 requests (20%) in a minute: 30 queue full" in text_of(get(site, "/tenant/", id="search"))
    assert "Not seen in any pool" in text_of(get(site, "/tenant/", id="Search"))
    assert site.get("/tenant/").headers["Location"] == "/tenants/"


@pytest.mark.parametrize(
    ("sort", "first", "last"),
    [
        ("", "ocr", "gone"),
        ("tenant", "gone", "web"),
        ("-tenant", "web", "gone"),
        ("rate", "gone", "ocr"),
        ("-rise", "ocr", "gone"),
        ("-wait", "web", "stuck"),
        ("first_token", "newcomer", "stuck"),
        ("-input_tokens", "search", "stuck"),
    ],
)
def test_sorting_puts_what_is_not_known_last(open_site, sort, first, last):
    order = [tenant for tenant in tenants(open_site("red"), "red", sort=sort) if tenant != "gone" or last != "stuck"]
    assert (order[0], order[-1]) == (first, last)


def test_pages_have_every_tenant_once_and_sort_across_all(open_site, client):
    site = open_site("sixty")
    client.asked.clear()
    first, second = (tenants(site, "sixty", sort="-tenant", page=page) for page in (1, 2))
    assert (len(first), len(first | second)) == (50, 60)
    assert all(each["wait_bucket_seconds"] for each in (first | second).values())
    assert max(len(urlencode({"query": query})) for query, _ in client.asked) < 8000
    assert next(iter(tenants(site, "sixty", sort="-wait"))) == "0" * 36
    assert listed(site, "sixty", page=9)["page"] == 2
    assert list(tenants(site, "sixty", tenant="059")) == [f"{59:036d}"]


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("/api/v1/pools/red/qwen/tenants", {"sort": "colour"}, "the columns are tenant, rate"),
        ("/api/v1/pools/red/qwen/tenants", {"page": "-1"}, "whole number"),
        ("/api/v1/pools/red/qwen/tenants", {"limit": "1001"}, "at most 1,000"),
        ("/api/v1/tenant", {}, "?id="),
        ("/api/v1/tenants", {"q": " "}, "?q="),
    ],
)
def test_bad_input_names_its_cause(open_site, path, query, cause):
    answer = get(open_site("red"), path, **query)
    assert answer.status_code == 400
    assert cause in answer.json()["error"]


def test_any_text_is_an_id_that_is_found_linked_and_counted_alone(open_site):
    site = open_site("odd")
    for index, tenant in enumerate(HOSTILE):
        found = get(site, "/tenants/", q=tenant).text
        (link,) = re.findall(r'class="tenant" href="([^"]*)"', found)
        page = site.get(html.unescape(link))
        assert f"Tenant {tenant} " in text_of(page)
        assert f"{index + 1}.00/s" in text_of(page)
        assert "<img src=x" not in found + page.text
    assert "<img src=x" not in get(site, "/pools/odd/qwen/tenant-table", tenant="<img src=x").text
    assert get(site, "/api/v1/tenants", q="\x00\n\\E$").json()["tenants"] == []


def test_requests_with_no_id_are_one_tenant_with_a_name(open_site):
    site = open_site("odd")
    nameless = tenants(site, "odd")["default-flow"]
    assert (nameless["label"], nameless["requests_per_second"]) == ("(no ID)", 12 + 13)
    assert [each["id"] for each in get(site, "/api/v1/tenants", q="no id").json()["tenants"]] == ["default-flow"]
    assert "25.00/s" in text_of(get(site, "/tenant/", id=""))


def test_a_search_gives_the_whole_id_first_however_many_hold_it(open_site):
    answer = get(open_site("crowd-1000"), "/api/v1/tenants", q="T7").json()
    validate(answer, DESCRIPTION["paths"]["/api/v1/tenants"]["get"]["responses"]["200"])
    assert (answer["tenants"][0]["id"], len(answer["tenants"]), answer["more"]) == ("t7", 50, True)


@pytest.mark.parametrize(("granted", "seen"), [((), []), (("red",), ["red"]), (("",), ["blue", "red"])])
def test_a_viewer_sees_tenants_only_in_their_own_pools(open_site, api, client, granted, seen):
    site = open_site("red", "blue", auth="token")
    api.tokens["token"] = "ann"
    for namespace in granted:
        api.grant("ann", "inferencepools", namespace)
    client.asked.clear()

    answer = get(site, "/api/v1/tenant", "token", id="search")
    assert sorted(pool["namespace"] for pool in answer.json().get("pools", [])) == seen
    hits = get(site, "/api/v1/tenants", "token", q="se").json()["tenants"]
    assert ("secret-team" in [hit["id"] for hit in hits]) == ("blue" in seen)
    for path, query in (("/tenant/", {"id": "search"}), ("/tenants/", {"q": "secret"})):
        page = get(site, path, "token", **query).text
        assert ("blue/qwen" in page) == ("blue" in seen)
        assert get(site, path, **query).status_code == 302
    for path in ("/pools/blue/qwen/tenant-table", "/api/v1/pools/blue/qwen/tenants"):
        assert get(site, path, "token").status_code == (200 if "blue" in seen else 404)
    if "blue" not in seen:
        hidden, absent = (get(site, "/api/v1/tenant", "token", id=each) for each in ("secret-team", "nobody"))
        assert (hidden.status_code, hidden.json()) == (404, absent.json())
    assert bool(client.asked) == bool(seen)


def test_the_live_queries_return_no_more_series_for_a_thousand_tenants_than_for_ten(client):
    returned = {}
    for size in (10, 1000):
        client.asked.clear()
        prometheus = fetch.Prometheus(client, QueryBuilder().within([f"crowd-{size}"]))
        for query in signals.LIVE:
            prometheus.grid(query, END, END)
        returned[size] = sum(count for _, count in client.asked)
    assert 0 < returned[1000] <= returned[10]


def reopened(site, namespace, tmp_path, clock, monkeypatch):
    path = tmp_path / "pool.capture"
    path.write_bytes(get(site, f"/pools/{namespace}/qwen/capture", range="5m").content)
    monkeypatch.setattr(
        connect, "open_sources", lambda options: [Opened(Recording(capture.read(path), looping=False), options)]
    )
    opened = Site(Runtime(ServeOptions(), clock))
    opened.collect()
    return opened


@pytest.mark.parametrize("namespace", ["red", "odd", "replaced", "long"])
def test_a_capture_answers_as_the_cluster_did(open_site, namespace, tmp_path, clock, monkeypatch):
    site = open_site(namespace, "blue")
    live = {at: listed(site, namespace, at=at) for at in (END, END - 240)}
    tenant = live[END]["tenants"][0]["id"]
    page = get(site, "/api/v1/tenant", id=tenant).json()
    opened = reopened(site, namespace, tmp_path, clock, monkeypatch)
    assert {at: listed(opened, namespace, at=at) for at in live} == live
    assert get(opened, "/api/v1/tenant", id=tenant).json() == page
    assert "This is a recording" in text_of(get(opened, "/tenant/", id=tenant))
    assert get(opened, "/api/v1/tenants", q="secret").json()["tenants"] == []


def test_a_capture_of_too_many_tenants_keeps_its_end_and_says_so(open_site, tmp_path, clock, monkeypatch):
    monkeypatch.setattr(tenant_captures, "_MOST_POINTS", 12)
    monkeypatch.setattr(tenant_captures, "_MOST_FINE_POINTS", 12)
    monkeypatch.setattr(tenant_captures, "_MOST_POINTS_PER_QUERY", 6)
    site = open_site("red")
    live = listed(site, "red")
    opened = reopened(site, "red", tmp_path, clock, monkeypatch)
    assert listed(opened, "red") == live
    assert "not kept for this moment" in listed(opened, "red", at=END - 280)["problems"][0]


def test_a_pool_of_many_tenants_is_read_at_fewer_points_with_the_same_rates(open_site, monkeypatch):
    site = open_site("red")
    finely = listed(site, "red")
    monkeypatch.setattr(report, "_MANY_TENANTS", 0)
    coarsely = listed(site, "red")
    assert coarsely["problems"] == []
    for fine, coarse in zip(finely["tenants"], coarsely["tenants"], strict=True):
        assert coarse["id"] == fine["id"]
        for figure in ("ended_last_minute", "usual_requests_per_second"):
            assert coarse[figure] == pytest.approx(fine[figure], rel=0.05)
