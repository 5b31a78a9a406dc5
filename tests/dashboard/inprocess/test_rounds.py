"""A large fleet is read once for each scrape. What it then shows is held against a fleet that is read at every tick."""

import contextlib
import time
from collections import defaultdict
from urllib.parse import quote_plus

import pytest

from dashboard.live.due import JudgingTimes
from flowcontrol.prometheus import polls, schedule, signals
from flowcontrol.prometheus.client import Client, Connection, PrometheusError
from flowcontrol.prometheus.cursor import Cursor
from flowcontrol.prometheus.fetch import Prometheus as Reads
from flowcontrol.prometheus.metrics import NEW
from flowcontrol.prometheus.polls import Round
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.spans import Span
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.rig import FleetRig, Link
from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.prometheus import Prometheus, scraped_at
from tests.lab.victoria import Victoria

START = time.time() // 120 * 120 - 3 * 3600
SCRAPE_SECONDS = 10
WATCHED_FROM, FAULT, MENDED, NEWCOMER_FROM, END = 160, 180, 260, 370, 400

BUSY = {(priority, "Dispatched"): 3 for priority in (100, 0, -10)}
HEALTHY = {"saturation": 0.2, "queued": {}, "wait": 0.002, "running": 2, "waiting": 0, "rates": BUSY, "errors": {}}
HEALTHY |= {"unreachable": 0, "up": True}
OVERLOAD = {"saturation": 1.5, "queued": {100: 13, -10: 500}, "wait": 8, "running": 8, "waiting": 5}
FAULTS = {
    # What goes wrong from FAULT to MENDED, and a finding that it must bring.
    "overload": (OVERLOAD | {"rates": BUSY | {(100, "EvictedTTL"): 1}}, "overloaded"),
    "long-waits": ({"queued": {100: 4}, "wait": 30}, "top-band-waits"),
    "held-back": ({"saturation": 0.6, "queued": {-10: 30}}, "holdback-active"),
    "refusals": ({"rates": BUSY | {(-10, "RejectedCapacity"): 2}}, "queue-full"),
    "failures": ({"errors": {(100, "Internal"): 1}}, "requests-failed"),
    "unread-endpoints": ({"saturation": 1, "unreachable": 2, "queued": {100: 40}, "rates": {}}, "stale-endpoints"),
    "engine-backlog": ({"saturation": 0.4, "running": 8, "waiting": 20}, "backlog-in-engine"),
    "failing-scrapes": ({"up": False}, "metrics-stale"),
    "uneven": ({}, "load-uneven"),
}
CONTROLS = {
    "calm": {},
    "calm-too": {},
    "idle": {"rates": {}, "running": 0, "saturation": 0},
    "older-router": {"build": "router-0.9"},
    "hurried": {},
    "moving": {},
}
NEWCOMER = "old-names-only"
POOLS = {name: manifests.Pool("fleet", name) for name in (*FAULTS, *CONTROLS, NEWCOMER)}
POOLS["engine-backlog"].config = manifests.HOLDBACK.replace("featureGates:\n- flowControl\n", "")


def epp_samples(name, phase):
    def script(epp, second):
        if name in FAULTS:
            epp.set(**HEALTHY | (FAULTS[name][0] if FAULT <= second < MENDED else {}))
        if name in ("hurried", "moving"):
            epp.saturation = second / 10_000

    epp = Epp("fleet", name, POOLS[name].epp_name, **{"rates": BUSY} | CONTROLS.get(name, {}))
    epp.flow_control = name != "engine-backlog"
    if name == NEWCOMER:
        epp.build = "gie-1.5"
        phase += NEWCOMER_FROM
    return scraped_at(epp, START, range(phase, END, 2 if name == "hurried" else SCRAPE_SECONDS), script)


def engine_samples():
    """Only the model servers' own series show this fault."""
    for second in range(3, END, SCRAPE_SECONDS):
        for index, running in enumerate((60, 0) if FAULT <= second < MENDED else (2, 2)):
            labels = f'namespace="fleet",pod="uneven-vllm-{index}"'
            yield f"vllm:num_requests_running{{{labels}}} {running} {START + second}\n"
            yield f"vllm:num_requests_waiting{{{labels}}} 0 {START + second}\n"


def filled(server):
    # The pools are scraped at every second of the interval.
    of_epps = (line for index, name in enumerate(POOLS) for line in epp_samples(name, index % SCRAPE_SECONDS))
    server.fill([*of_epps, *engine_samples()])
    return server


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with filled(Prometheus(tmp_path_factory.mktemp("rounds"))) as server:
        yield server.url


@contextlib.contextmanager
def counted_as_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dashboard.live.collector._LARGE_FLEET", 5)
        yield


def fleet(url, second, share=None):
    # The ticks fall neither on the points of the grid nor on the scrapes.
    return FleetRig(url, [each for pool in POOLS.values() for each in pool.objects()], START + second + 0.5, share)


def played(url, share=None):
    """Each pool's assessments, with their seconds."""
    rig = fleet(url, WATCHED_FROM - 10, share)
    rig.run(10)
    shown = rig.run(END - WATCHED_FROM)
    return {name: [(at - START, pools[pool.key]) for at, pools in shown] for name, pool in POOLS.items()}


@pytest.fixture(scope="module")
def every_tick(url):
    return played(url)


@pytest.fixture(scope="module", params=["the only cluster", "the last of four", "the last of four, on VictoriaMetrics"])
def in_rounds(url, request, tmp_path_factory):
    share = schedule.Share(lag=0.75 if "the last of four" in request.param else 0)
    with counted_as_large():
        if "VictoriaMetrics" not in request.param:
            return played(url, share)
        with filled(Victoria(tmp_path_factory.mktemp("victoria"))) as server:
            return played(server.url, share)


@pytest.fixture
def large(url):
    """A large fleet whose rounds have begun, some time before the faults."""
    with counted_as_large():
        rig = fleet(url, 100)
        rig.run(20)
        assert rig.poller.round
        yield rig


def spans(shown):
    """The first and the last second of each finding, at each severity."""
    seconds = defaultdict(list)
    for second, pool in shown:
        for finding in pool.findings:
            seconds[finding.code, finding.severity].append(second)
    return {finding: (each[0], each[-1]) for finding, each in seconds.items()}


def now(rig, name):
    return rig.snapshot.pools[POOLS[name].key]


@pytest.mark.parametrize("name", FAULTS)
def test_findings_come_and_go_no_more_than_a_scrape_later(name, every_tick, in_rounds):
    expected, found = spans(every_tick[name]), spans(in_rounds[name])
    assert FAULTS[name][1] in {code for code, _ in found}
    assert sorted(found) == sorted(expected)
    for finding, (first, last) in expected.items():
        assert found[finding][0] <= first + SCRAPE_SECONDS, finding
        assert found[finding][1] == pytest.approx(last, abs=SCRAPE_SECONDS), finding


@pytest.mark.parametrize("name", POOLS)
def test_a_pool_is_ok_only_if_it_was_so_within_the_last_scrape(name, every_tick, in_rounds):
    was_ok = [second for second, pool in every_tick[name] if pool.state == "ok"]
    for second, pool in in_rounds[name]:
        if pool.state == "ok":
            assert any(abs(second - then) <= SCRAPE_SECONDS for then in was_ok), second


@pytest.mark.parametrize("name", ["overload", "held-back", "unread-endpoints"])
def test_a_saturation_comes_with_the_queues_of_its_own_scrape(name, in_rounds):
    faulty = FAULTS[name][0]
    shown = {(pool.status.saturation, pool.status.queued) for second, pool in in_rounds[name] if second < NEWCOMER_FROM}
    assert shown == {(0.2, 0), (faulty["saturation"], sum(faulty["queued"].values()))}


@pytest.mark.parametrize("name", CONTROLS)
def test_a_healthy_pool_stays_ok(name, in_rounds):
    # The newcomer's metric names have the whole window read again.
    assert {pool.state for second, pool in in_rounds[name] if second < NEWCOMER_FROM} == {"ok"}


def test_a_calm_pool_keeps_all_its_figures(every_tick, in_rounds):
    def figures(pool):
        timings = [(band.wait_mean, band.latency_mean, band.ttft_mean) for band in pool.status.bands]
        others = [
            (band.gate, band.queued, band.queued_bytes, band.last_minute.counts, band.wait_p99)
            for band in pool.status.bands
        ]
        return [round(each, 4) for band in timings for each in band], others, pool.status.engine, pool.status.stages

    _, expected = every_tick["calm"][-1]
    for _, pool in in_rounds["calm"]:
        assert figures(pool) == figures(expected)


def test_a_queue_comes_with_its_bytes_and_its_waits(in_rounds):
    top_bands = [(second, pool.status.bands[0]) for second, pool in in_rounds["overload"]]
    assert {(band.queued, band.queued_bytes) for _, band in top_bands} == {(0, 0), (13, 5200)}
    assert all(band.wait_mean > 0.5 for second, band in top_bands if FAULT + 30 < second < MENDED)


def test_the_first_epp_with_only_the_old_names_is_seen_within_a_scrape(every_tick, in_rounds):
    def first_seen(shown):
        return next(second for second, pool in shown if pool.status.saturation is not None)

    assert first_seen(in_rounds[NEWCOMER]) <= first_seen(every_tick[NEWCOMER]) + SCRAPE_SECONDS


def test_a_pool_that_is_scraped_more_often_than_the_others_is_read_at_every_tick(in_rounds):
    assert max(START + second - pool.status.sampled_at for second, pool in in_rounds["hurried"]) < 4


def test_a_watched_pool_has_each_sample_at_the_next_tick(large):
    large.watched.add(POOLS["moving"].key)
    for _ in range(15):
        large.run(2)
        assert large.clock.time() - now(large, "moving").status.sampled_at < SCRAPE_SECONDS
    assert large.poller.round


def test_a_calm_pool_returns_few_series(large):
    large.link.answered.clear()
    large.run(60)
    pods = [labels.get("pod") for _, answer in large.link.answered for labels in answer]
    # About 50 of them are the buckets of its three bands' waits.
    assert 0 < pods.count(POOLS["calm"].epp_name) <= 140


def test_an_edited_pool_has_its_bands_read_without_waiting_a_minute(large):
    large.cluster.apply(POOLS["calm"].objective(7))
    large.link.answered.clear()
    large.run(12)
    builds = {each["pod"] for _, answer in large.link.answered for each in answer if each.get("signal") == "new_names"}
    assert POOLS["calm"].epp_name in builds
    assert POOLS["calm-too"].epp_name not in builds


def test_an_outage_shows_at_the_next_tick_and_rounds_resume_after_it(large):
    large.link.failing = ""
    large.run(2)
    assert large.snapshot.sources.prometheus.state == "down"
    assert now(large, "calm").state == "unknown"
    large.link.failing = None
    large.run(6)
    assert (large.snapshot.sources.prometheus.state, now(large, "calm").state) == ("ok", "ok")
    assert large.poller.round


@pytest.mark.parametrize(
    ("failing", "detail", "seconds"),
    [
        ("request_error_total", "losses cannot be read", 14),
        ("queue_duration_seconds_sum", "queue waits cannot be read", 62),
        ("saturation[5", "saturation cannot be read", 12),
    ],
)
def test_a_query_that_fails_is_named_and_no_pool_is_ok(large, failing, detail, seconds):
    large.link.failing = failing
    large.run(seconds)
    assert large.snapshot.sources.prometheus.detail == f"{detail}: Prometheus did not answer in 10 s"
    assert "ok" not in {pool.state for pool in large.snapshot.pools.values()}


def test_pools_are_judged_as_of_now_when_a_round_hangs(large):
    large.poller.step_grid = lambda start: None
    large.run(40)
    assert now(large, "calm").state == "unknown"


def test_samples_that_age_because_a_round_is_late_are_not_blamed_on_the_scrape(large):
    large.poller.step_grid = lambda start: None
    shown = [pools[POOLS["calm"].key] for _, pools in large.run(50)]
    stale = [finding for pool in shown for finding in pool.findings if finding.code == "metrics-stale"]
    assert {finding.runbook for finding in stale} == {"prometheus-unreadable"}
    assert all("the next read is late" in finding.summary for finding in stale)


def test_an_outage_is_dated_by_the_last_round_while_the_clock_is_not_asked(large):
    large.poller._survey_rests_until = float("inf")
    large.run(40)
    large.poller._survey_rests_until = 0
    large.link.failing = ""
    failed_at = large.clock.time()
    large.run(2)
    assert 0 <= failed_at - large.snapshot.sources.prometheus.since <= SCRAPE_SECONDS


def test_a_prometheus_that_is_busy_with_the_first_read_is_polled_once_a_scrape(url):
    with counted_as_large():
        rig = fleet(url, 100)
        rig.poller.step_grid = lambda start: None
        rig.run(10)
        rig.link.answered.clear()
        rig.run(3 * SCRAPE_SECONDS)
    polls = [query for query, _ in rig.link.answered if query.startswith(f"{NEW.saturation}[")]
    assert len(polls) == 3


def test_a_gate_that_has_shut_is_not_ok_while_its_queues_are_unread(url):
    with counted_as_large():
        rig = fleet(url, FAULT - 8)
        rig.poller._bundles_rest_until = float("inf")
        rig.run(6)
        assert now(rig, "overload").state == "ok"
        rig.link.failing = NEW.queue_size
        rig.poller.step_grid = lambda start: None
        rig.run(6)
    pool = now(rig, "overload")
    assert (pool.status.saturation, pool.status.queued, pool.state) == (1.5, 0, "unknown")
    assert "the queues of that scrape have yet to be read" in pool.unknowns[-1]


def slowly(rig, delay_seconds, seconds):
    """Each read of the grid is answered late. Returns the pools after each tick."""
    under_way, shown = [], []
    step_grid = rig.poller.step_grid

    def step_late(collect):
        step_grid(lambda read: under_way.append((rig.clock.time() + delay_seconds, read)))
        while under_way and under_way[0][0] <= rig.clock.time():
            collect(under_way.pop(0)[1])

    rig.poller.step_grid = step_late
    for _, pools in rig.run(seconds):
        shown.append(pools)
    return shown


def test_healthy_pools_do_not_flap_while_rounds_are_slow(large):
    shown = slowly(large, delay_seconds=10, seconds=120)
    assert {pools[POOLS[name].key].state for pools in shown for name in CONTROLS if name != "hurried"} == {"ok"}
    assert "it takes over 3 s" in large.snapshot.sources.prometheus.detail


def test_a_round_that_ends_late_takes_no_pool_back_in_time():
    times = JudgingTimes()
    times.note(Round(100, 10, next_by=130), now=101)
    assert times.as_of("pool", 125) == 100
    times.note(Round(100, 10, next_by=130), now=135)
    assert times.as_of("pool", 135) == 135
    times.note(Round(110, 10, next_by=140), now=136)
    assert times.as_of("pool", 136) == 135


def test_the_wait_for_a_turn_is_not_blamed_on_a_table():
    cursor = Cursor(signals.WAITS, is_loading=False)
    cursor.join_queue(0)
    assert not cursor.is_slow(10)
    assert cursor.why_unread(21) == "Prometheus is slow, and other queries came first"
    cursor.leave_queue(22)
    assert (cursor.is_slow(23), cursor.is_slow(26)) == (False, True)
    cursor.stop_waiting(23)
    assert (cursor.is_slow(60), cursor.why_unread(60)) == (False, "")


def test_the_clusters_of_a_process_take_turns(url):
    def seconds_of(text, share):
        rig = fleet(url, 100, share)
        rig.run(20)
        seconds = []
        for _ in range(30):
            rig.link.answered.clear()
            rig.run(2)
            if any(text in query and "pod=~" not in query for query, _ in rig.link.answered):
                seconds.append(int(rig.clock.time() - START))
        return seconds

    with counted_as_large():
        shares = schedule.shares(["one", "another"])
        rounds = [seconds_of("epp_request_error_total", share) for share in shares]
        waits = [seconds_of("queue_duration_seconds_sum", share) for share in shares]
    assert rounds == [[130, 140, 150, 160, 170, 180], [126, 136, 146, 156, 166, 176]]
    assert waits == [[180], [150]]


def test_only_clusters_with_the_same_prometheus_wait_for_each_others_reads():
    first, second, third = schedule.shares(["central", "own", "central"])
    assert first.large_reads is third.large_reads is not second.large_reads


def test_a_round_that_times_out_brings_no_heavier_polling(large):
    def time_out_once(*arguments):
        del large.link.range
        large.clock.advance(10)
        raise PrometheusError("Prometheus did not answer in 10 s")

    def is_a_round(query):
        return "epp_request_error_total" in query and "pod=~" not in query

    answer = large.link.range
    large.link.range = lambda query, *span: (time_out_once if is_a_round(query) else answer)(query, *span)
    large.run(12)
    assert large.poller.round is None
    large.link.answered.clear()
    large.run(40)
    queries = [query for query, _ in large.link.answered]
    assert 3 <= sum(map(is_a_round, queries)) <= 5
    assert sum("queue_duration_seconds_sum" in query for query in queries) <= 1
    large.run(20)
    assert large.poller.round
    assert now(large, "calm").state == "ok"


def test_a_bundle_is_split_rather_than_outgrow_a_url(url):
    link = Link(url, standins.Clock(START + 100))
    pods = [POOLS["calm"].epp_name, *(f"a-long-name-of-some-pod-{index}" for index in range(5))]
    builder = QueryBuilder().within(["fleet", *(f"namespace-{index}" for index in range(10))]).of_pods(pods)
    queries = [signals.POOL, signals.LOAD, signals.TRAFFIC]
    answers = polls.bundle(Reads(link, builder), queries, Span(START + 50, START + 100), builder)
    assert len(link.answered) > 1
    assert max(len(quote_plus(query)) for query, _ in link.answered) < 8000
    plain = Reads(Client(Connection(url)), builder)
    for answer in answers:
        expected = plain.grid(answer.query, START + 50, START + 100)
        assert {key: (table.times, table.columns) for key, table in answer.tables.items()} == {
            key: (table.times, table.columns) for key, table in expected.items()
        }
