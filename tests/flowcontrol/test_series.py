"""Situations that the recordings lack, as series in a real Prometheus, so that the PromQL is under test too."""

import math
import time
from dataclasses import dataclass, field, replace

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.diagnosis.causes import Why
from flowcontrol.history import cells, charts
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import fetch, signals
from flowcontrol.prometheus.promql import QueryBuilder
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.epp import Epp
from tests.lab.prometheus import recorded

START = time.time() // 60 * 60 - 7200 + 1.7
FAULT, MENDED, END = 180, 420, 600
CONCURRENCY = """featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: %d}}]
saturationDetector: {pluginRef: concurrency-detector}
"""
OFF = manifests.HOLDBACK.replace("- flowControl", "")
FLOWING = {(100, "Dispatched"): 2}


@dataclass
class Scene:
    """A healthy pool whose EPP takes on `fault` for four minutes."""

    fault: dict = field(default_factory=dict)
    always: dict = field(default_factory=dict)
    config: str = manifests.HOLDBACK
    interval: int = 10
    second: dict | None = None
    """Another EPP beside the first."""


OVERLOAD = {
    "saturation": 1.1,
    "queued": {100: 30, -10: 20},
    "wait": 8,
    "running": 8,
    "waiting": 5,
    "rates": FLOWING | {(-10, "EvictedTTL"): 1},
}
SCENES = {
    **{f"overload-{seconds}": Scene(OVERLOAD, interval=seconds) for seconds in (5, 15, 30, 60)},
    "overload-old": Scene(OVERLOAD, {"build": "gie-1.5"}, "featureGates: [flowControl]"),
    "busy": Scene(
        {
            "saturation": 0.95,
            "waiting": 5.2,
            "running": 8,
            "rates": {(100, "Dispatched"): 90, (100, "EvictedContextCancelled"): 0.5},
        }
    ),
    "holdback": Scene({"saturation": 0.5, "queued": {-10: 40}}),
    "some-stale": Scene({"saturation": 0.6, "unreachable": 1, "queued": {-10: 40}}),
    "all-stale": Scene({"saturation": 1, "unreachable": 2, "queued": {100: 40}, "rates": {}}),
    "band-limit": Scene(
        {
            "saturation": 0.5,
            "queued": {-10: 19},
            "rates": FLOWING | {(-10, "Dispatched"): 1, (-10, "RejectedCapacity"): 3},
        },
        config=manifests.HOLDBACK + "  maxRequests: 100\n  priorityBands: [{priority: -10, maxRequests: 20}]\n",
    ),
    "gave-up": Scene({"rates": FLOWING | {(100, "EvictedContextCancelled"): 1}}),
    "errors": Scene({"errors": {(100, "Internal"): 1}}),
    "bad-requests": Scene({"errors": {(100, "BadRequest"): 1}}),
    "shedding": Scene({"errors": {(-10, "ResourceExhausted"): 2}}, {"flow_control": False}, OFF),
    "backlog": Scene({"waiting": 30, "running": 8}, config=CONCURRENCY % 100),
    "stuck": Scene({"saturation": 0}, config=CONCURRENCY % 8),
    "negative": Scene({"saturation": -0.2}),
    "nan": Scene({"saturation": math.nan}),
    "default-priority": Scene({}, {"rates": {(0, "Dispatched"): 3}}),
    "scrape-fails": Scene({"up": False}),
    "no-namespace": Scene({}, {"pool": "unplaced", "pod": "unplaced-epp-0", "labels": {"namespace": None}}),
    "two-clusters": Scene({}, {"labels": {"cluster": "a"}}, second={"labels": {"cluster": "b"}, "saturation": 0.9}),
    "ha-pair": Scene(
        {}, {"queued": {-10: 7}, "labels": {"replica": "a"}}, second={"queued": {-10: 7}, "labels": {"replica": "b"}}
    ),
    "active-active": Scene(
        {"up": False}, {"saturation": 0.8, "queued": {-10: 7}}, second={"pod": "second", "queued": {-10: 7}}
    ),
    "standby": Scene(
        {},
        {"build": "router-0.9", "leader": 1},
        second={"pod": "second", "build": "router-0.9", "leader": 0, "saturation": 1, "rates": {}},
    ),
    "tenants": Scene({}, {"tenants": 40, "queued": {-10: 100}}),
    "renamed": Scene(
        {}, {"pool": "renamed", "labels": {"namespace": None, "pod": None, "ns": "renamed", "po": "renamed-epp-0"}}
    ),
}


def lines(name, scene):
    epp = Epp(name, **scene.always)
    healthy = {key: getattr(epp, key) for key in scene.fault}
    yield from recorded(
        epp,
        START,
        START + END,
        scene.interval,
        lambda epp, at: epp.set(**scene.fault if FAULT <= at < MENDED else healthy),
    )
    if scene.second is not None:
        yield from recorded(Epp(name, **scene.second), START + 3, START + END, scene.interval)


def special_lines():
    def restart(epp, at):
        epp.set(**{"counts": type(epp.counts)()} if at == 300 else {})

    yield from recorded(Epp("reset"), START, START + END, 10, restart)
    yield from recorded(Epp("rollout", pod="old"), START, START + 300, 10)
    yield from recorded(Epp("rollout"), START + 305, START + END, 10)
    yield from recorded(
        Epp("spike"),
        START,
        START + END,
        10,
        lambda epp, at: epp.set(saturation=3 if at == 310 else 0.2, queued={100: 77 * (at == 310)}),
    )


@pytest.fixture(scope="module")
def source(filled):
    return filled([*(line for name, scene in SCENES.items() for line in lines(name, scene)), *special_lines()])


def facts(name):
    scene = SCENES.get(name, Scene())
    pool = manifests.Pool(name, scene.always.get("pool", "qwen"), scene.config)
    started = manifests.stamp(START - 600)
    return facts_for(
        pool,
        pool.epp(started=started),
        *([pool.epp("second", started=started)] if "pod" in (scene.second or {}) else []),
    )


def at(source, name, second, builder=None):
    if builder:
        source = fetch.Prometheus(source.client, replace(builder, is_victoria=source.builder.is_victoria))
    return assess(facts(name), reading.moment(source, START + second, name), START + second)


def story(assessment):
    return [(each.code, each.severity, each.caused_by) for each in assessment.findings]


OVERLOADED = [
    ("overloaded", "critical", None),
    ("band-starved", "warning", "overloaded"),
    ("ttl-expired", "warning", "overloaded"),
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, OVERLOADED) for name in SCENES if name.startswith("overload-") and name != "overload-old"),
        ("busy", []),
        ("bad-requests", []),
        ("nan", []),
        ("holdback", [("holdback-active", "info", None)]),
        ("some-stale", [("stale-endpoints", "warning", None)]),
        (
            "all-stale",
            [
                ("stale-endpoints", "critical", None),
                ("dispatch-stalled", "critical", "stale-endpoints"),
                ("band-starved", "critical", "stale-endpoints"),
            ],
        ),
        ("band-limit", [("queue-full", "warning", None), ("holdback-active", "info", None)]),
        ("gave-up", [("callers-gave-up", "critical", None)]),
        ("errors", [("requests-failed", "critical", None)]),
        ("backlog", [("backlog-in-engine", "critical", None)]),
        ("stuck", [("saturation-suspect", "warning", None)]),
        ("negative", [("saturation-suspect", "warning", None)]),
        ("scrape-fails", [("metrics-stale", "warning", None)]),
    ],
)
def test_a_fault_is_named_while_it_lasts_and_at_no_other_time(source, name, expected):
    if name == "nan" and source.builder.is_victoria:
        expected = [("metrics-stale", "warning", None)]
    assert story(at(source, name, FAULT - 5)) == []
    assert story(at(source, name, MENDED - 5)) == expected
    assert story(at(source, name, MENDED + 125)) == []


@pytest.mark.parametrize("interval", [5, 15, 30])
def test_a_finding_comes_within_a_minute_goes_within_two_and_does_not_flap(source, interval):
    name, seconds = f"overload-{interval}", range(FAULT - 20, END, 5)
    window, known = (
        reading.between(source, START, START + END, signals.LIVE, name),
        facts(name),
    )
    found = {
        s: {each.code for each in assess(known, window.cut(START + s - 300, START + s), START + s).findings}
        for s in seconds
    }
    for code in ("overloaded", "ttl-expired"):
        raised = [second for second in seconds if code in found[second]]
        assert raised == list(range(raised[0], raised[-1] + 1, 5))
        assert FAULT <= raised[0] <= FAULT + 60
        assert MENDED <= raised[-1] < MENDED + 120


@pytest.mark.parametrize("name", ["overload-5", "overload-60", "overload-old"])
def test_figures_count_one_metric_generation(source, name):
    top, *_, low = at(source, name, 400).status.bands
    assert (top.queued, top.queued_bytes, top.dispatch_rate, low.lost) == (30, 12_000, 2, 60)
    assert (top.wait_mean, top.wait_p99, low.wait_mean) == (pytest.approx(8), (5, 10), None)


def test_findings_name_the_limit_the_status_and_the_fix(source):
    assert (
        "the band maxRequests of 20 (set in the config); callers see 429"
        in at(source, "band-limit", 400).findings[0].evidence[0]
    )
    assert any("got 503" in each.summary for each in at(source, "overload-old", 400).findings)
    assert at(source, "backlog", 400).findings[0].step.startswith("maxConcurrency is 100, but pods run 8")
    overload = at(source, "overload-5", 400).findings[0]
    assert (overload.since.time, overload.tenant) == (pytest.approx(START + FAULT), "tenant-0")


def test_more_endpoints_are_advised_only_on_evidence(source):
    window = reading.moment(source, START + 400, "overload-5")
    unproven, proven = (
        assess(facts("overload-5"), window, START + 400, why=Why(is_pace_usual=is_usual)).findings[0]
        for is_usual in (False, True)
    )
    assert unproven.step.startswith("It is not known whether demand rose") and "Add" not in unproven.step
    assert "Add endpoints to the model pods (app=qwen), or cut demand: 3/s arrive and 2/s are served" in proven.step


def test_shedding_folds_under_the_gate_that_is_off(source):
    pool = at(source, "shedding", 400)
    assert story(pool) == [("flow-control-off", "warning", None), ("requests-failed", "warning", "flow-control-off")]
    assert (pool.status.saturation, pool.status.bands) == (None, ())


def test_an_old_sample_keeps_its_value_but_decides_nothing(source):
    status = at(source, "scrape-fails", 400).status
    assert (status.saturation, status.sampled_at) == (0.2, pytest.approx(START + FAULT - 10))
    assert {(band.gate.state, band.lost) for band in status.bands} == {("unknown", None)}


def test_missing_series_say_whether_the_scrape_is_absent_or_failing(source):
    assert "absent" in at(source, "never-scraped", 400).findings[0].summary
    assert "failing" in at(source, "scrape-fails", 400).findings[0].summary


def test_nan_is_unknown(source):
    status = at(source, "nan", 400).status
    if source.builder.is_victoria:
        # It stores no NaN, so the last number only grows old.
        assert (status.fresh, status.bands[0].gate.state) == (False, "unknown")
        return
    assert (status.saturation, status.bands[0].gate.state, status.bands[0].gate.ceiling) == (None, "unknown", 1)


@pytest.mark.parametrize("name", ["no-namespace", "two-clusters"])
def test_series_that_cannot_be_tied_give_no_number(source, name):
    pool = at(source, name, 400)
    assert (pool.status.saturation, story(pool)) == (None, [("metrics-ambiguous", "warning", None)])


def test_a_selector_and_label_names_tie_them(source):
    assert at(source, "two-clusters", 400, QueryBuilder(selector='cluster="b"')).status.saturation == 0.9
    assert at(source, "renamed", 400, QueryBuilder("ns", "po")).status.bands[0].dispatch_rate == 2


@pytest.mark.parametrize("settings", [{"selector": 'a="b"} or vector(1) or x{c="d"'}, {"pod_label": "pod)"}])
def test_settings_cannot_carry_promql(settings):
    with pytest.raises(ValueError, match="is not a"):
        QueryBuilder(**settings)


@pytest.mark.parametrize(("name", "queued"), [("ha-pair", 7), ("tenants", 100)])
def test_series_are_summed_once(source, name, queued):
    bands = at(source, name, 400).status.bands
    assert (bands[-1].queued, bands[0].dispatch_rate) == (queued, pytest.approx(2, rel=0.1))


@pytest.mark.parametrize("name", ["reset", "rollout"])
def test_a_restart_neither_inflates_nor_hides_traffic(source, name):
    assert all(1.5 <= at(source, name, second).status.bands[0].dispatch_rate <= 2.1 for second in range(290, 400, 13))


def test_a_standby_at_saturation_one_gates_nothing(source):
    pool = at(source, "standby", 400)
    assert (pool.status.saturation, story(pool)) == (0.2, [])
    assert [replica.role for replica in pool.status.replicas] == ["leader", "standby"]


def test_active_replicas_give_the_highest_saturation_and_summed_queues(source):
    status = at(source, "active-active", 100).status
    assert (status.saturation, status.bands[-1].queued, status.bands[0].dispatch_rate) == (0.8, 14, 4)
    assert story(at(source, "active-active", 400)) == [("metrics-stale", "warning", None)]


def test_traffic_at_the_default_priority_takes_minutes_to_be_noticed(source):
    assert story(at(source, "default-priority", 60)) == []
    assert story(at(source, "default-priority", 200)) == [("all-traffic-default-priority", "info", None)]


def drawn(source, name, start, end):
    window = reading.between(
        source,
        start,
        end,
        (*signals.LIVE, signals.TENANTS, signals.ENDPOINTS, signals.QUEUE_SWING),
        name,
    )
    assert not window.problem
    return {
        chart.title: chart.lines for chart in charts.draw(PoolHistory(Timeline(facts(name)), window, start, end)).charts
    }


def test_a_week_keeps_a_single_samples_peak_in_a_bounded_number_of_points(source):
    week = drawn(source, "spike", START - 7 * 86_400 + 3600, START + 3600)
    saturation, queue = week["Saturation and ceilings"][0].high, week["Queued requests"][0].high
    assert max(filter(None, saturation)) == 3
    # VictoriaMetrics allows too few looks in each step to be sure of meeting one sample of a queue.
    assert source.builder.is_victoria or max(filter(None, queue)) == 77
    assert len(saturation) <= charts.MOST_POINTS


def test_a_gap_in_the_scrapes_is_a_gap_in_the_charts(source):
    found = drawn(source, "scrape-fails", START, START + END)
    for title in ("Saturation and ceilings", "When each band was gated", "Arrivals and dispatches"):
        values = found[title][0].values
        assert [values[second // 5] is None for second in (100, 300, 500)] == [False, True, False]


@pytest.mark.parametrize(("how", "expected"), [(sum, [4950, 50, None]), (max, [99, 1, None])])
def test_many_replicas_are_combined_as_a_few_are(how, expected):
    rows = (("band", [number, 1 if number % 2 else None, None]) for number in range(100))
    assert cells.combine_by_key(rows, how) == {"band": expected}
