"""The same traffic gives the same figures, however its series are labelled and scraped. Prometheus is real."""

import time
from dataclasses import dataclass, field

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.history import charts
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals, survey
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.whatif import estimator, replay
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.epp import Counts, Epp
from tests.lab.prometheus import scraped_at

START = time.time() // 7200 * 7200 - 7200 + 1.7
FAULT = 240
MENDED = 600
END = 900
HEALTHY = {"saturation": 0.2, "queued": {}, "wait": 8, "rates": {(100, "Dispatched"): 2}, "unreachable": 0}
OVERLOAD = HEALTHY | {
    "saturation": 1.1,
    "queued": {100: 30, -10: 20},
    "rates": {(100, "Dispatched"): 2, (-10, "EvictedTTL"): 1},
}
SURFACES = ("api_surface", {"chat": 0.5, "completions": 0.3, "responses": 0.2})


def every(seconds, start=0, end=END):
    return list(range(start, end + 1, seconds))


@dataclass
class Site:
    """How a pool's one EPP is scraped. It is overloaded from FAULT to MENDED."""

    scrapers: list[tuple[dict, list[int]]]
    """The target labels of each, and the seconds at which it scrapes."""
    epp: dict = field(default_factory=dict)
    keeps_up: bool = True
    restart: int | None = None
    """The second at which its counters start again from nothing."""

    def follow_the_story(self, epp, second):
        is_overloaded = FAULT < second <= MENDED
        epp.set(**OVERLOAD if is_overloaded else HEALTHY, running=8 if is_overloaded else 2)
        if second == self.restart:
            epp.set(counts=Counts())


def replicas(label, interval, *offsets):
    return [({label: f"server-{n}"}, every(interval, offset)) for n, offset in enumerate(offsets)]


LABELLED = {
    "plain": Site([({}, every(30))]),
    "split": Site([({}, every(30))], {"split": SURFACES}),
    "split-old": Site([({}, every(30))], {"split": SURFACES, "build": "gie-1.5"}),
    "odd-pair": Site(replicas("ha_member", 30, 0, 0)),
    "split-pair": Site(replicas("twin", 30, 0, 6), {"split": SURFACES}),
    "split-pair-no-up": Site(replicas("shadow", 30, 0, 6), {"split": SURFACES}, keeps_up=False),
    "two-jobs": Site(
        [({"job": "service", "service": "epp"}, every(30)), ({"job": "pods"}, every(15, 4))], {"split": SURFACES}
    ),
}
REPLICATED = {
    "pair-60-6": Site(replicas("replica", 60, 0, 6)),
    "pair-60-2": Site(replicas("replica", 60, 0, 2)),
    "pair-60-25": Site(replicas("replica", 60, 0, 25)),
    "pair-45-7": Site(replicas("replica", 45, 0, 7)),
    "three-60": Site(replicas("copy", 60, 0, 6, 13)),
}
OUTAGE = range(681, 760)
CHANGING = {
    "faster": Site([({}, every(30, 0, 420) + [at for at in every(5, 425) if at not in OUTAGE])]),
    "slower": Site([({}, every(5, 0, 420) + [at for at in every(30, 450) if at not in range(661, 780)])]),
}
SITES = LABELLED | REPLICATED | CHANGING
SITES["relabelled"] = Site([({}, every(30, 0, 420)), ({"region": "eu"}, every(30, 450))], {"split": SURFACES})
SITES["twin-joins"] = Site([({"twin": "a"}, every(30)), ({"twin": "b"}, every(30, 426))], {"split": SURFACES})
SITES["pair-restarts"] = Site(replicas("twin", 30, 0, 6), {"split": SURFACES}, restart=400)
SITES["one-dies"] = Site([({"twin": "a"}, every(10, 0, 580)), ({"twin": "b"}, every(10, 3))])


def lines(name, site):
    for labels, seconds in site.scrapers:
        epp = Epp(name, labels=labels, tenants=2, reports_routing=True, **site.epp)
        for line in scraped_at(epp, START, seconds, site.follow_the_story):
            if site.keeps_up or not line.startswith("up{"):
                yield line


@pytest.fixture(scope="module")
def source(filled):
    return filled([line for name, site in SITES.items() for line in lines(name, site)])


def facts(name):
    pool = manifests.Pool(name, "qwen", manifests.HOLDBACK)
    return facts_for(pool, pool.epp(started=manifests.stamp(START - 600)))


def read(source, name, start=START, end=START + END):
    window = reading.between(source, start, end, (*signals.LIVE, signals.TENANTS, signals.ENDPOINTS), name)
    assert not window.problem
    return window


def assessments(source, name, seconds):
    window = read(source, name)
    known = facts(name)
    return {
        second: assess(known, window.cut(START + second - 300, START + second), START + second) for second in seconds
    }


def past(source, name):
    return PoolHistory(Timeline(facts(name)), read(source, name), START, START + END)


def codes(assessment):
    return {finding.code for finding in assessment.findings}


@pytest.mark.parametrize("name", LABELLED)
def test_own_labels_are_summed_and_scrapes_are_merged(source, name):
    window = reading.moment(source, START + 500, name)
    pool = assess(facts(name), window, START + 500)
    top, *_, low = pool.status.bands
    assert (pool.status.saturation, top.queued, top.queued_bytes, low.queued) == (1.1, 30, 12_000, 20)
    assert (top.dispatch_rate, low.lost) == pytest.approx((2, 60))
    assert (top.wait_mean, top.wait_p99) == (pytest.approx(8), (5, 10))
    assert "metrics-ambiguous" not in codes(pool)


@pytest.mark.parametrize("name", LABELLED)
def test_tenants_picks_and_requests_in_flight_count_once(source, name):
    tables = read(source, name, START + 400, START + 500).namespaces[name]["qwen-epp-0"]
    assert tables[TableName.TENANTS].value(Signal.TENANT_TOTAL) == pytest.approx(3)
    assert tables[TableName.TENANTS].row(Signal.TENANT_RATE) == pytest.approx({("tenant-0",): 3})
    assert tables[TableName.LOAD].value(Signal.IN_FLIGHT) == 16
    assert list(tables[TableName.ROUTING].row(Signal.PICKS).values()) == pytest.approx([1, 1])
    assert tables[TableName.POOL].value(Signal.READY) == 2


def test_the_live_survey_notices_a_replica_that_joins(source):
    builder = source.builder.within(["twin-joins"])
    query = survey.query(builder, 300)
    before, after = (survey.applied(source.client.instant(query, START + second), builder) for second in (425, 427))
    assert (before.scrape_labels, after.scrape_labels) == (set(), {"twin"})
    assert after.corrects(before)
    assert not after.corrects(after)


@pytest.mark.parametrize(("name", "is_asked"), [("split", False), ("split-old", True)])
def test_the_old_names_are_asked_for_only_if_an_epp_has_no_others(source, name, is_asked):
    builder = source.builder.within([name])
    result = source.client.instant(survey.query(builder, 300), START + 500)
    assert survey.applied(result, builder).old_names is is_asked


def test_a_replica_that_has_died_does_not_hold_a_gauge_up(source):
    tables = read(source, "one-dies", START + 600, START + 700).namespaces["one-dies"]["qwen-epp-0"]
    assert tables[TableName.LOAD].value(Signal.ENGINE_RUNNING) == 2
    assert tables[TableName.LOAD].value(Signal.IN_FLIGHT) == 4
    assert tables[TableName.QUEUE].value(Signal.QUEUED) == 0


@pytest.mark.parametrize("name", REPLICATED)
def test_unmerged_replicas_are_never_stale_and_no_finding_flaps(source, name):
    # On VictoriaMetrics the pool is not known until its second scrape.
    found = assessments(source, name, range(26 if source.builder.is_victoria else 5, END, 7))
    assert [second for second, pool in found.items() if pool.status.bands[0].gate.state == "unknown"] == []
    raised = set().union(*map(codes, found.values()))
    assert {"overloaded", "ttl-expired"} <= raised
    assert "metrics-stale" not in raised
    for code in raised:
        seconds = [second for second, pool in found.items() if code in codes(pool)]
        assert seconds == list(range(seconds[0], seconds[-1] + 1, 7)), code
        assert FAULT < seconds[0] < seconds[-1] < END - 100, code


@pytest.mark.parametrize("name", REPLICATED)
def test_unmerged_replicas_give_the_right_rates(source, name):
    for pool in assessments(source, name, range(400, MENDED, 7)).values():
        top, *_, low = pool.status.bands
        assert (top.dispatch_rate, low.lost, top.queued) == pytest.approx((2, 60, 30))


@pytest.mark.parametrize(("name", "seconds"), [("pair-60-6", 60), ("pair-45-7", 45), ("three-60", 60)])
def test_the_interval_is_that_of_one_replica(source, name, seconds):
    found = assessments(source, name, range(400, 500, 7))
    assert {pool.status.scrape_seconds for pool in found.values()} == {seconds}


@pytest.mark.parametrize("name", [*REPLICATED, *CHANGING, "split-pair", "relabelled", "twin-joins"])
def test_a_range_counts_every_lost_request_once(source, name):
    history = past(source, name)
    expired = history.rates[-10, "EvictedTTL"]
    assert sum(filter(None, expired)) * history.axis.step == pytest.approx(MENDED - FAULT, abs=0.01)


@pytest.mark.parametrize("name", [*REPLICATED, *CHANGING])
def test_charts_are_lines(source, name):
    drawn = {chart.title: chart.lines for chart in charts.draw(past(source, name)).charts}
    for title in (
        "Saturation and ceilings",
        "Queued requests",
        "Arrivals and dispatches",
        "Queue wait, mean",
        "Top tenants",
    ):
        assert None not in drawn[title][0].values[150 // 5 : 660 // 5], title


@pytest.mark.parametrize(("name", "seconds"), [("faster", range(695, 755, 5)), ("slower", range(715, 775, 5))])
def test_an_outage_stays_a_gap_at_either_interval(source, name, seconds):
    history = past(source, name)
    for cells in (history.saturation, history.dispatched[100], history.gauge(Signal.READY)):
        assert {cells[history.axis.index(START + second)] for second in seconds} == {None}
        assert None not in cells[800 // 5 : 880 // 5]


@pytest.mark.parametrize("name", CHANGING)
def test_a_replay_and_an_estimate_count_both_intervals(source, name):
    history = past(source, name)
    top = replay.as_it_was(history)[100]
    assert top.longest_seconds == pytest.approx(MENDED - FAULT, abs=30)
    assert top.requests_meanwhile == pytest.approx(2 * top.longest_seconds, abs=35)
    side = Comparison(Baseline(), Scenario()).current
    estimated = estimator.from_history(history, side)
    assert estimated.seconds == pytest.approx(END - 100, abs=25)
    # The story drops its queue of 30 without dispatching it, and arrivals never fall below zero.
    assert estimated.demands[100].per_second == pytest.approx(2, abs=30 / estimated.seconds)


@pytest.mark.parametrize("name", CHANGING)
def test_the_live_window_follows_a_change_of_interval(source, name):
    for second, pool in assessments(source, name, range(380, MENDED, 3)).items():
        top, *_, low = pool.status.bands
        assert (top.gate.state, top.dispatch_rate, low.lost) == ("gated", pytest.approx(2), pytest.approx(60)), second
        assert {"overloaded", "ttl-expired"} <= codes(pool), second


@pytest.mark.parametrize("name", [*REPLICATED, *CHANGING])
def test_a_sparkline_has_no_holes(source, name):
    # It takes three scrapes to tell a longer interval from an outage.
    for second, pool in assessments(source, name, range(515, MENDED, 11)).items():
        assert None not in pool.status.spark[6:], second


def test_a_restart_that_replicas_see_one_after_the_other_adds_nothing(source):
    history = past(source, "pair-restarts")
    expired = sum(filter(None, history.rates[-10, "EvictedTTL"])) * history.axis.step
    # The round of scrapes that holds the restart is left out.
    assert MENDED - FAULT - 30 <= round(expired) <= MENDED - FAULT


@pytest.mark.parametrize("name", [*REPLICATED, *CHANGING, "split-pair"])
def test_a_range_of_hours_counts_the_same(source, name):
    start = START + END - 6 * 3600
    history = PoolHistory(Timeline(facts(name)), read(source, name, start), start, START + END)
    assert not history.is_fine
    expired = history.rates[-10, "EvictedTTL"]
    assert sum(filter(None, expired)) * history.axis.step == pytest.approx(MENDED - FAULT, abs=0.01)
    assert None not in history.saturation[history.axis.index(START + 60) : history.axis.index(START + 660)]
