"""Days of a pool whose EPP is replaced, read in pieces and kept in the record. Prometheus is real."""

import json
import time
import zlib

import pytest
from bs4 import BeautifulSoup
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dashboard.models import Piece, Revision
from dashboard.pool import history
from dashboard.record import pieces, retention, space
from dashboard.record.provenance import Provenance
from dashboard.review import goal_scan, incident_scan
from dashboard.review.keeper import Keeper
from dashboard.sources.cluster import ClusterSource
from flowcontrol.captures import stored_windows
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.review.usage.reading import PoolUsage
from flowcontrol.spans import DAY, HOUR, Span
from pools.errors import Unavailable
from pools.facts import PoolKey
from pools.server_clock import ServerTime
from tests.dashboard.inprocess import standins
from tests.facts import facts_for
from tests.lab import manifests
from tests.lab.epp import DISPATCHED, Counts, Epp
from tests.lab.prometheus import Prometheus, recorded
from tests.released.reading import words

pytestmark = pytest.mark.django_db(transaction=True)

MIDNIGHT = int(time.time() // DAY * DAY - DAY)
START, END = MIDNIGHT - 2 * DAY, MIDNIGHT + 3 * HOUR + 1200
LIFE = 9 * HOUR + 420
CALM = {(100, DISPATCHED): 2, (-10, DISPATCHED): 1}
LOSING = Span(START + 20 * HOUR, START + 20 * HOUR + 600)
SHUT_OUT = Span(START + 30 * HOUR + 120, START + 30 * HOUR + 360)
SPIKE = START + 5 * HOUR + 90
PAGE = "/pools/churn/qwen/"


def script(born):
    def at(epp, second):
        now = born + second
        is_shut = SHUT_OUT.start < now <= SHUT_OUT.end
        epp.rates = CALM | {(-10, "EvictedTTL"): 2 * (LOSING.start < now <= LOSING.end), (-10, DISPATCHED): not is_shut}
        # The first EPP ends with a queue between two points, and the next begins with one.
        at_handover = {START + LIFE - 30: 70, START + LIFE: 50}
        epp.queued = {-10: 20 * is_shut, 100: 90 * (now == SPIKE), 0: at_handover.get(now, 0)}
        epp.saturation = 0.6 if is_shut else 0.2

    return at


def restarting(epp, second):
    epp.rates = CALM | {(100, "RejectedCapacity"): 10 * (second == 4 * HOUR + 300)}
    if second == 4 * HOUR + 420:
        epp.counts = Counts()


def scenes():
    births = range(START, END, LIFE)
    for born in births:
        pod = "qwen-epp-0" if born == births[-1] else f"qwen-epp-{born}"
        epp = Epp("churn", pod=pod, build="newest", tenants=2)
        yield from recorded(epp, born, min(END, born + LIFE - 30), 30, script(born))
    yield from recorded(Epp("restart", build="newest"), MIDNIGHT - 8 * HOUR, END, 30, restarting)
    waits = "llm_d_epp_flow_control_request_queue_duration_seconds"
    dropped = recorded(Epp("idle", build="newest"), MIDNIGHT - 8 * HOUR, END, 30)
    yield from (line for line in dropped if not line.startswith(waits) or float(line.split()[-1]) < MIDNIGHT - HOUR)


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """One Prometheus with the series, and one that has let them all go."""
    full, emptied = (Prometheus(tmp_path_factory.mktemp("kept")) for _ in range(2))
    full.fill(scenes(), "--max-block-duration=18h")
    with full, emptied:
        yield full.url, emptied.url


@pytest.fixture
def clock():
    return standins.Clock(END)


@pytest.fixture
def start(site_on, fed, urls):
    """Starts a Poolwatch, which has only its database from any before."""

    def start(namespace="churn", *, has_expired=False, origin="ours"):
        pool = manifests.Pool(namespace, config=manifests.HOLDBACK)
        fed.set_state("ok")
        fed.apply(*pool.objects(manifests.marked(pool.objective(100), annotations={"poolwatch/goals": "wait_p99=1s"})))
        prometheus = fetch.Prometheus(client.Client(client.Connection(urls[has_expired], 60)), QueryBuilder())
        source = ClusterSource(fed, prometheus, QueryBuilder())
        source.pieces = pieces.Pieces(lambda: source.identity, origin)
        return site_on(source)

    return start


@pytest.fixture
def asked(monkeypatch):
    """The span of each range query."""
    spans, ask = [], client.Client.range
    monkeypatch.setattr(client.Client, "range", lambda *given: spans.append(Span(*given[2:4])) or ask(*given))
    return spans


def charts(answer):
    scripts = BeautifulSoup(answer.text, "html.parser").select("script[type='application/json']")
    return {chart["title"]: chart for script in scripts for chart in json.loads(script.text)["charts"]}


def reviews(site, query=f"from={START}&to={MIDNIGHT}"):
    found = {name: site.get(f"/api/v1/{name}?{query}").json() for name in ("incidents", "goals", "usage")}
    assert not any(each["problems"] for each in found.values())
    return found


@pytest.mark.parametrize("length", ["3d", "7d", "30d"])
def test_a_queue_has_its_true_peak_from_one_scrape_or_an_epps_last(start, length):
    lines = charts(start().get(f"{PAGE}history?show=overview&range={length}"))["Queued requests"]["lines"]
    assert {line["priority"]: max(filter(None, line["high"])) for line in lines} == {100: 90, 0: 70, -10: 20}


def test_no_query_of_a_week_covers_more_than_six_hours(start, asked):
    start().get(f"{PAGE}history?show=overview&range=7d")
    assert max(each.seconds for each in asked) <= 6 * HOUR


@pytest.mark.parametrize(
    "part", ["history?show=overview", "history?show=tenants", "latency-charts?", "history?show=endpoints"]
)
def test_after_a_restart_charts_read_only_the_time_since_and_are_the_same(start, asked, clock, part):
    path = f"{PAGE}{part}&from={START + HOUR}"
    first = charts(start().get(path))
    asked.clear()
    assert first
    assert charts(start().get(path)) == first
    assert min((each.start for each in asked), default=END) >= END - HOUR


def test_a_page_draws_the_newest_days_while_the_rest_loads(start, monkeypatch):
    monkeypatch.setattr(history, "_PATIENCE_SECONDS", 0.001)
    path, site = f"{PAGE}history?show=overview&range=3d", start()
    answers = [site.get(path, **{"HX-Request": "true"})]
    while "Retry-After" in answers[-1] and len(answers) < 10:
        answers.append(site.get(path, **{"HX-Request": "true"}))
    assert "Still reading" in answers[0].text
    assert "No lost request" not in answers[0].text
    assert "Saturation and ceilings" in charts(answers[0])
    assert "Still reading" not in answers[-1].text
    assert charts(answers[-1]) == charts(start(origin="another").get(path))


def test_a_tenants_rate_has_no_dip_where_an_epp_is_replaced(start):
    path = f"{PAGE}history?show=tenants&from={START - 4 * DAY}&to={START + 19 * HOUR}"
    rates = [rate for rate in charts(start().get(path))["Top tenants"]["lines"][0]["values"] if rate is not None]
    assert rates[2:] == pytest.approx([3] * len(rates[2:]), rel=0.06)


def test_a_peak_keeps_its_height_as_the_range_moves(start, clock):
    site, heights = start(), set()
    for _ in range(3):
        (line,) = charts(site.get(f"{PAGE}history?show=overview&range=7d"))["Lost, by outcome"]["lines"]
        heights.add(max(filter(None, line["values"])))
        clock.advance(300)
    assert len(heights) == 1


def test_while_prometheus_is_down_the_kept_days_are_drawn_but_not_replayed(start, monkeypatch):
    path = f"{PAGE}history?show=overview&range=7d"
    start().get(path)
    site = start()

    def fail(*_):
        raise client.PrometheusError("Prometheus answered 503")

    monkeypatch.setattr(client.Client, "_call", fail)
    answer = site.get(path)
    assert "only what was read earlier is known, as Prometheus answered 503" in answer.text
    assert ("Queued requests" in charts(answer), answer["Retry-After"]) == (True, "15")
    (keeper,) = site.runtime._keepers.values()
    with pytest.raises(Unavailable):
        keeper._reader().history(PoolKey("churn", "qwen"), Span(END - 7 * DAY, END))


def test_a_band_that_was_shut_out_for_minutes_is_an_incident_and_every_request_is_counted(start):
    found = reviews(start(), f"from={START + HOUR}&to={MIDNIGHT}")
    shut_out, losing = found["incidents"]["incidents"]
    assert (losing["lost"], "band-starved" in shut_out["findings"]) == (1200, True)
    assert shut_out["start"] == pytest.approx(SHUT_OUT.start, abs=60)
    top = next(row for row in found["goals"]["goals"] if row["priority"] == 100)
    # A new EPP's first scrape has counted nothing.
    assert top["requests"] == 2 * (MIDNIGHT - START - HOUR - 30 * ((MIDNIGHT - START) // LIFE))
    assert (top["wait_p95_from_seconds"], top["wait_p95_to_seconds"], top["state"]) == (0.001, 0.005, "met")


def test_losses_just_before_a_restart_are_counted(start):
    rows = reviews(start("restart"), f"from={MIDNIGHT - 6 * HOUR}&to={MIDNIGHT}")["goals"]["goals"]
    assert {row["lost"] for row in rows if row["priority"] == 100} == {300}


def test_waits_are_counted_though_the_epp_has_since_dropped_their_series(start):
    rows = reviews(start("idle"), f"from={MIDNIGHT - 6 * HOUR}&to={MIDNIGHT}")["goals"]["goals"]
    assert {row["wait_p95_to_seconds"] for row in rows} == {0.005}


def test_reviews_outlive_prometheus_retention_but_not_a_change_of_prometheus(start):
    first = reviews(start())
    assert len(first["incidents"]["incidents"]) == 2
    assert reviews(start(has_expired=True)) == first
    assert reviews(start(has_expired=True, origin="another"))["incidents"]["incidents"] == []


def test_hours_whose_close_look_is_lost_are_not_shown_as_calm(start):
    path = f"/incidents/?from={START}&to={MIDNIGHT}"
    whole = start().get(f"/api/v1{path.replace('/?', '?')}").json()
    Piece.objects.filter(kind__startswith="block").delete()
    later = start(has_expired=True).get(f"/api/v1{path.replace('/?', '?')}").json()
    assert later["incidents"] == []
    assert later["pools"][0]["observed_seconds"] < whole["pools"][0]["observed_seconds"] - LOSING.seconds


def test_the_keeper_records_finished_days_that_nobody_looked_at(start, clock, asked):
    site = start()
    (keeper,) = site.runtime._keepers.values()
    keeper = Keeper(keeper._reader, lambda: True, clock)
    keeper.step()
    assert not asked
    clock.advance(600)
    keeper.step()
    asked.clear()
    clock.advance(2 * HOUR)
    keeper.step()
    assert not asked
    week = f"from={MIDNIGHT - 7 * DAY}&to={MIDNIGHT}"
    assert reviews(start(has_expired=True), week) == reviews(start(origin="another"), week)


def test_hours_whose_samples_may_yet_arrive_are_not_kept(start, clock):
    clock.advance(5 * HOUR)
    site = start()
    site.get(f"{PAGE}history?show=overview&range=3d")
    reviews(site, "range=3d")
    assert max(Piece.objects.values_list("end", flat=True)) <= END


def test_a_warning_from_prometheus_keeps_its_answer_out_of_the_record(start, monkeypatch):
    monkeypatch.setattr(client.Client, "take_warnings", lambda _: ["a store is away"])
    site = start()
    assert "a store is away" in site.get(f"{PAGE}history?show=overview&range=3d").text
    assert "store is away" in words(site.settled("/goals/?range=3d"))
    assert not Piece.objects.exists()


def test_a_damaged_piece_is_read_again(start):
    path = f"{PAGE}history?show=overview&range=3d"
    first = reviews(start()), charts(start().get(path))
    for row in Piece.objects.all():
        row.content = row.content[:-1] if row.pk % 2 else zlib.compress(b"[7]")
        row.save()
    assert (reviews(start()), charts(start().get(path))) == first


def test_pieces_go_by_age_and_before_any_revision_by_size():
    row = {"source": "", "uid": "u", "namespace": "n", "name": "p"}
    Revision.objects.create(**row, start=END - 9 * DAY, end=END - 8 * DAY, is_open=False, facts="{}")
    for days in range(12):
        end = END - days * DAY
        Piece.objects.create(**row, kind="k", start=end - DAY, end=end, content=bytes(100_000))
    list(retention.sweep(END, ServerTime(END, END), retention.Retention(9.5 * DAY, 2**30)))
    assert Piece.objects.count() == 10
    list(retention.sweep(END, ServerTime(END, END), retention.Retention(9.5 * DAY, space.used_bytes() - 250_000)))
    assert sorted(Piece.objects.values_list("end", flat=True)) == [END - days * DAY for days in range(6, -1, -1)]
    assert Revision.objects.count() == 1


FIELDS = ("seen", "suspect", "users", "outcomes", "counts", "timings", "episodes", "lost", "step", "tables", "times")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=12,
)
KINDS = (
    *(goal_scan._TOTALS, incident_scan._SWEEP, incident_scan._BLOCK, incident_scan._EXAMINED),
    pieces.Kind.of_dataclass("usage", PoolUsage),
    pieces.Kind("window", stored_windows.encode, stored_windows.decode),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(KINDS), JSON.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=20))
def test_whatever_a_piece_holds_it_is_read_or_else_dropped(kind, content):
    facts, span = facts_for(manifests.Pool("churn")), Span(START, START + DAY)
    store = pieces.Pieces(lambda: Provenance("here"), "ours")
    Piece.objects.all().delete()
    assert store.keep(pieces.Kind(kind.name, bytes, bytes), span, [(facts, content)])
    assert len(store.load(kind, [facts], span)[facts.key]) == Piece.objects.count()
