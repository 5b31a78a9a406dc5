"""What is said of a pool in trouble while Prometheus is slow or stopped, or Poolwatch itself is."""

import time

import pytest

from dashboard.display import headline
from dashboard.models import FindingEpisode
from dashboard.record import database
from flowcontrol.history import charts
from flowcontrol.prometheus.signals import POOL, TRAFFIC
from flowcontrol.spans import Span
from pools.errors import Unavailable
from tests.dashboard.inprocess.rig import Rig
from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.prometheus import Prometheus, scraped_at

pytestmark = pytest.mark.django_db

START = time.time() // 60 * 60 - 3 * 3600
FAULT, STOPPED, MENDED, END = 100, 200, 320, 900
SHORT_STOP, LONG_STOP = 100, 400
HISTOGRAMS = "queue_duration_seconds_sum"
EVERYTHING = ""

HEALTHY = {"saturation": 0.2, "queued": {}, "wait": 0.002, "unreachable": 0, "rates": {(100, "Dispatched"): 2}}
OVERLOAD = {
    "saturation": 1.5,
    "queued": {100: 13, -10: 500},
    "wait": 8,
    "running": 8,
    "waiting": 5,
    "rates": {(100, "Dispatched"): 2, (100, "EvictedTTL"): 1},
}
UNREAD_ENDPOINTS = {"saturation": 1, "unreachable": 2, "queued": {100: 40}, "rates": {}}
SCENES = {
    # What the EPP does from which second on, and for how long Prometheus takes no samples from STOPPED on.
    "steady": ({FAULT: OVERLOAD}, 0),
    "short-stop": ({FAULT: OVERLOAD}, SHORT_STOP),
    "long-stop": ({FAULT: OVERLOAD}, LONG_STOP),
    "mended": ({FAULT: OVERLOAD, MENDED: HEALTHY}, 0),
    "mended-unseen": ({FAULT: OVERLOAD, MENDED: HEALTHY}, LONG_STOP),
    "twice": ({FAULT: OVERLOAD, STOPPED + 20: HEALTHY, 500: OVERLOAD}, 0),
    "unread-endpoints": ({FAULT: UNREAD_ENDPOINTS}, SHORT_STOP),
    "unread-endpoints-steady": ({FAULT: UNREAD_ENDPOINTS}, 0),
    "long-waits": ({FAULT: OVERLOAD | {"queued": {100: 3}, "rates": HEALTHY["rates"]}}, 0),
    "healthy": ({}, 0),
}


def samples(name):
    script, stop_seconds = SCENES[name]
    seconds = [second for second in range(2, END, 5) if not STOPPED < second < STOPPED + stop_seconds]
    return scraped_at(Epp(name), START, seconds, lambda epp, second: epp.set(**script.get(second, {})))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("outages"))
    server.fill(line for name in SCENES for line in samples(name))
    with server:
        yield server.url


@pytest.fixture
def watch(url, monkeypatch, already_migrated):
    """Starts a Poolwatch on a scene, at a second of it."""
    # The test database is there.
    monkeypatch.setattr(database, "exists", lambda: True)
    rigs = []

    def start(scene, second):
        rigs.append(Rig(url, manifests.Pool(scene), START + second))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.stop()


@pytest.fixture
def incident(watch):
    """As `watch`, with the scene's trouble seen and recorded up to the second STOPPED."""

    def start(scene):
        rig = watch(scene, STOPPED - 10)
        rig.run(10)
        assert rig.now.state == "critical"
        return rig

    return start


def alerts(pool):
    """The labels of `poolwatch_finding` that the critical alert goes by."""
    return tuple(each.code for each in pool.findings if each.severity == "critical" and each.caused_by is None)


def finding(pool, code):
    return next(each for each in pool.findings if each.code == code)


def story(rig, code):
    """What the list of changes says of a finding."""
    return [change.kind for change in rig.changes(START) if code in change.text]


def test_a_slow_start_is_unknown_and_never_ok(watch):
    rig = watch("steady", STOPPED)
    rig.delay_seconds = 15
    waiting = rig.run(15)
    assert {(pool.state, pool.status.saturation, pool.status.queued) for pool in waiting} == {("unknown", 1.5, 513)}
    assert rig.now.unknowns == ["Queues, losses and load are not known: Prometheus is still being read."]
    assert "ok" not in {pool.state for pool in rig.run(5)}
    assert alerts(rig.now) == ("overloaded",)


def test_slow_answers_cost_no_finding_and_the_notice_lasts(incident):
    rig = incident("steady")
    rig.delay_seconds = 5
    rig.run(10)
    for _ in range(10):
        assert {(alerts(pool), finding(pool, "ttl-expired").severity) for pool in rig.run(5)} == {
            (("overloaded",), "critical")
        }
        assert "it takes over 3 s to answer" in rig.snapshot.sources.prometheus.detail
    assert rig.now.last_known == {}


def test_failing_histograms_cost_only_the_waits_and_the_notice_lasts(incident):
    rig = incident("steady")
    rig.link.failing = HISTOGRAMS
    rig.run(20)
    for _ in range(10):
        assert {alerts(pool) for pool in rig.run(5)} == {("overloaded",)}
        unread = "queue waits cannot be read: Prometheus did not answer in 10 s"
        assert rig.snapshot.sources.prometheus.detail == unread
    top = rig.now.status.bands[0]
    assert (top.wait_mean, top.queued, top.lost) == (None, 13, 60)
    assert "ttl-expired" not in rig.now.last_known

    rig.link.failing = None
    rig.run(25)
    assert (rig.snapshot.sources.prometheus.state, rig.now.status.bands[0].wait_mean) == ("ok", pytest.approx(8, 0.05))


def test_a_pool_that_is_critical_by_its_waits_stays_so_without_the_histograms(incident):
    rig = incident("long-waits")
    rig.link.failing = HISTOGRAMS
    assert {alerts(pool) for pool in rig.run(70)} == {("overloaded",)}
    assert (rig.now.status.bands[0].wait_mean, list(rig.now.last_known)) == (None, ["overloaded"])


def test_a_trouble_can_end_while_the_histograms_fail_but_the_pool_is_not_ok(watch):
    rig = watch("mended", MENDED + 60)
    rig.run(5)
    assert finding(rig.now, "ttl-expired").severity == "critical"
    rig.link.failing = HISTOGRAMS
    rig.run(60)
    assert (rig.now.findings, rig.now.state) == ((), "unknown")


def test_unread_losses_stay_as_the_last_known(incident):
    rig = incident("steady")
    rig.link.failing = TRAFFIC.text(rig.builder)
    assert {alerts(pool) for pool in rig.run(70)} == {("overloaded",)}
    assert rig.now.last_known["ttl-expired"] == START + STOPPED - 3
    assert (rig.now.status.fresh, rig.now.status.queued, rig.now.status.lost_last_minute) == (True, 513, None)


def test_unread_endpoints_do_not_become_an_overload_when_their_query_fails(incident):
    rig = incident("unread-endpoints-steady")
    rig.link.failing = POOL.text(rig.builder)
    shown = rig.run(60)
    assert {alerts(pool) for pool in shown} == {("stale-endpoints",)}
    assert "overloaded" not in {each.code for pool in shown for each in pool.findings}


@pytest.mark.parametrize(
    ("failing", "left_out"),
    [
        (HISTOGRAMS, ["Queue wait, mean"]),
        ("flow_control_requests_total", ["Lost, by outcome", "Arrivals and dispatches"]),
    ],
)
def test_a_chart_fails_alone(incident, failing, left_out):
    rig = incident("steady")
    whole = {chart.title for chart in charts.draw(rig.past(START)).charts if chart.lines}
    rig.link.failing = failing
    drawn = charts.draw(rig.past(START))
    assert drawn.unread == left_out
    assert {chart.title for chart in drawn.charts if chart.lines} == whole - set(left_out)


def test_a_replay_does_not_take_unread_losses_for_no_traffic(incident):
    rig = incident("steady")
    rig.link.failing = "flow_control_requests_total"
    with pytest.raises(Unavailable, match=r"losses .*cannot be read"):
        rig.reader.history(rig.pool.key, Span(START, START + STOPPED))


def test_the_last_known_gives_way_to_an_epp_that_is_gone(incident):
    rig = incident("long-stop")
    rig.run(45)
    assert (alerts(rig.now), rig.now.state_known_at) == (("overloaded",), START + STOPPED - 3)
    rig.cluster.delete(rig.pool.epp())
    rig.run(5)
    assert (alerts(rig.now), rig.now.last_known) == (("picker-down",), {})


@pytest.mark.parametrize(
    ("scene", "cause"),
    [("short-stop", "overloaded"), ("long-stop", "overloaded"), ("unread-endpoints", "stale-endpoints")],
)
def test_an_incident_outlasts_a_stop_of_prometheus(incident, scene, cause):
    rig = incident(scene)
    before = finding(rig.now, cause)
    rig.link.failing = EVERYTHING
    shown = rig.run(SCENES[scene][1])
    assert (rig.now.state, rig.now.state_known_at) == ("critical", START + STOPPED - 3)
    assert headline.sentence(rig.now).startswith("Last known: ")
    assert rig.now.unknowns == ["Saturation, queues and losses are not known: Prometheus did not answer in 10 s."]

    rig.link.failing = None
    shown += rig.run(135)
    assert {(alerts(pool), finding(pool, cause).since) for pool in shown} == {((cause,), before.since)}
    assert rig.now.last_known == {}
    assert story(rig, cause) == ["raised", "unobserved"]
    assert [change.text for change in rig.changes(START) if change.kind == "cleared"] == []

    then = rig.source.snapshot_at(START + STOPPED + 80).pools[rig.pool.key]
    assert (alerts(then), then.state_known_at, then.trouble.since) == ((cause,), START + STOPPED - 3, before.since)


def test_a_trouble_that_ended_in_the_outage_clears_once_that_is_seen(incident):
    rig = incident("mended-unseen")
    rig.link.failing = EVERYTHING
    rig.run(LONG_STOP)
    rig.link.failing = None
    rig.run(60)
    assert (rig.now.state, rig.now.findings) == ("ok", ())
    assert story(rig, "overloaded") == ["raised", "unobserved", "cleared"]
    assert rig.changes(START)[-1].inferred


def test_what_the_objects_show_is_raised_and_cleared_without_prometheus(watch):
    rig = watch("healthy", STOPPED)
    rig.run(20)
    rig.link.failing = EVERYTHING
    rig.cluster.apply(rig.pool.config_map("plugins: ["))
    rig.run(5)
    assert "config-invalid" in [each.code for each in rig.now.findings]
    rig.cluster.apply(rig.pool.config_map(manifests.HOLDBACK))
    rig.run(5)
    assert (rig.now.state, rig.now.findings) == ("unknown", ())
    rig.link.failing = None
    assert story(rig, "config-invalid") == ["raised", "cleared"]


@pytest.mark.parametrize("away_seconds", [40, 90, 600])
def test_an_incident_outlasts_a_stop_of_poolwatch(incident, away_seconds):
    rig = incident("steady")
    since = finding(rig.now, "overloaded").since
    rig.stop()
    rig.clock.advance(away_seconds)
    rig.start()
    shown = rig.run(10)
    assert {(alerts(pool), finding(pool, "overloaded").since) for pool in shown} == {(("overloaded",), since)}
    assert rig.now.last_known == {}
    assert story(rig, "overloaded") == ["raised", "unobserved"]
    assert FindingEpisode.objects.filter(code="overloaded").count() == 1


def test_a_restart_during_an_outage_of_prometheus_keeps_the_last_known(incident):
    rig = incident("long-stop")
    rig.link.failing = EVERYTHING
    rig.run(60)
    before = rig.now
    rig.stop()
    rig.clock.advance(120)
    rig.start()
    rig.run(10)
    for pool in (rig.now, rig.source.snapshot_now().pools[rig.pool.key]):
        assert (alerts(pool), pool.state_known_at) == (("overloaded",), START + STOPPED - 3)
        assert (pool.trouble.since, pool.trouble.step) == (before.trouble.since, before.trouble.step)


def test_an_incident_outlasts_a_stop_of_both(incident):
    rig = incident("short-stop")
    rig.stop()
    rig.clock.advance(SHORT_STOP - 5)
    rig.link.failing = EVERYTHING
    rig.start()
    rig.run(5)
    rig.link.failing = None
    rig.run(30)
    assert story(rig, "overloaded") == ["raised", "unobserved"]
    assert story(rig, "metrics-stale") == ["raised", "cleared"]


def test_an_end_while_poolwatch_was_away_is_dated_by_the_series(incident):
    rig = incident("mended")
    rig.stop()
    rig.clock.advance(500)
    rig.start()
    rig.run(10)
    assert rig.now.state == "ok"
    assert story(rig, "overloaded") == ["raised", "unobserved", "cleared"]
    (cleared,) = (change for change in rig.changes(START) if (change.kind, change.code) == ("cleared", "overloaded"))
    assert 0 < cleared.time - (START + MENDED) <= 90


def test_a_second_incident_that_the_series_show_is_not_joined_to_the_first(incident):
    rig = incident("twice")
    rig.stop()
    rig.clock.advance(380)
    rig.start()
    rig.run(10)
    assert finding(rig.now, "overloaded").since.time == pytest.approx(START + 500, abs=15)
    assert story(rig, "overloaded") == ["raised", "unobserved", "cleared", "raised"]


def test_after_a_long_absence_nothing_is_claimed(incident):
    rig = incident("steady")
    rig.stop()
    rig.clock.advance(2 * 3600)
    rig.link.failing = EVERYTHING
    rig.start()
    rig.run(10)
    assert (rig.now.state, rig.now.last_known) == ("unknown", {})
    rig.link.failing = None
    assert "cleared" not in story(rig, "overloaded")
    assert "The record stops here, with overloaded still open." in [change.text for change in rig.changes(START)]


def test_the_start_of_the_record_is_not_when_a_finding_was_raised(watch):
    rig = watch("steady", 600)
    since = {finding(pool, "overloaded").since for pool in rig.run(30) if pool.findings}
    assert len(since) == 1
    whole = [change for change in rig.changes(START) if change.code == "overloaded"]
    assert [change.kind for change in whole] == ["raised"]
    assert 0 < whole[0].time - (START + FAULT) <= 60
    assert [change.kind for change in rig.changes(START + 500) if change.code == "overloaded"] == ["ongoing"]


def test_a_hole_in_series_that_nobody_watched_is_one_incident(watch):
    rig = watch("long-stop", END - 60)
    rig.run(5)
    assert story(rig, "overloaded") == ["raised", "unobserved"]
