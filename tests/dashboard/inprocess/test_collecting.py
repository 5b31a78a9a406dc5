"""The poller and the collector, one step at a time."""

import pytest

from dashboard.live import collector as collector_module
from dashboard.live.collector import Collector
from dashboard.live.inbox import Inbox
from dashboard.live.publisher import Publisher
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.poller import Poller
from tests.dashboard.inprocess import standins

INTERVAL = 10


@pytest.fixture
def server(clock):
    return standins.Prometheus(clock)


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def poller(server, inbox, clock):
    return Poller(server, INTERVAL, inbox.deliver, clock)


@pytest.fixture
def publisher():
    return Publisher()


@pytest.fixture
def watched():
    return set()


@pytest.fixture
def collector(fed, poller, inbox, publisher, watched, clock, red, blue):
    fed.apply(*red.objects(), *blue.objects())
    return Collector(fed, poller, inbox, publisher, lambda: watched, clock)


@pytest.fixture
def settled(fed, server, poller, collector, red, blue):
    """Everything has been read once, with both pools at saturation 0.2."""
    fed.set_state("ok")
    server.client.scrape(red, 0.2)
    server.client.scrape(blue, 0.2)
    collector.step()
    poll(poller)
    collector.step()


def poll(poller):
    poller.step_fast()
    poller.step_grid()


def status(publisher, pool):
    return publisher.latest().pools[pool.key].status


def test_the_grid_waits_until_it_is_wanted_and_prometheus_answers(poller, server):
    poll(poller)
    assert server.client.ranges == []
    poller.start_grid()
    poller.step_grid()
    assert (
        len(signals.LIVE) <= len(server.client.ranges) <= sum(len(each.texts(server.builder)) for each in signals.LIVE)
    )


def test_the_grid_is_read_for_five_minutes_and_then_only_for_new_points(poller, server, clock):
    poller.start_grid()
    poll(poller)
    assert min(server.client.ranges) == (clock.time() - 300, clock.time())
    server.client.ranges.clear()
    clock.advance(4)
    poll(poller)
    assert server.client.ranges == []
    clock.advance(1)
    poll(poller)
    assert set(server.client.ranges) == {(clock.time(), clock.time())}


def test_a_fleet_is_large_though_its_pools_still_wait_for_their_configs(
    fed, poller, inbox, publisher, server, clock, red, monkeypatch
):
    monkeypatch.setattr(collector_module, "_LARGE_FLEET", 0)
    fed.set_state("ok")
    fed.apply(*(each for each in red.objects() if each["kind"] != "ConfigMap"))
    Collector(fed, poller, inbox, publisher, set, clock).step()
    poll(poller)
    assert publisher.latest().pools == {}
    assert max(end - start for start, end in server.client.ranges) < 150


def test_a_grid_read_that_times_out_asks_for_less_next_time(poller, server):
    server.client.ranges_time_out = True
    poller.start_grid()
    longest = []
    for _ in range(3):
        server.client.ranges.clear()
        poll(poller)
        longest.append(max(end - start for start, end in server.client.ranges))
    assert longest == [300, 150, 75]
    assert poller.health.state == "partial"


def test_a_refused_query_costs_only_itself(poller, server, inbox):
    server.client.refused_query = signals.POOL.text(server.surveyed(server.builder))
    poller.start_grid()
    poll(poller)
    delivered = {answer.query.name for delivery in inbox.take_deliveries() for answer in delivery.answers}
    assert {query.name for query in signals.LIVE} - delivered == {signals.POOL.name}
    assert (poller.health.state, poller.health.detail) == (
        "partial",
        "endpoint health cannot be read: too many samples",
    )


def test_an_outage_is_dated_from_the_last_answer_and_retried_sooner(poller, server, clock):
    assert poller.step_fast() == INTERVAL
    answered = clock.time()
    clock.advance(INTERVAL)
    server.client.is_down = True
    assert poller.step_fast() == 5
    assert (poller.health.state, poller.health.since) == ("down", answered)


def test_a_jump_of_prometheuss_clock_reads_the_window_again(poller, server, clock):
    poller.start_grid()
    poll(poller)
    server.client.ranges.clear()
    server.ahead_seconds = 600
    poll(poller)
    assert min(server.client.ranges) == (clock.time() + 300, clock.time() + 600)


def test_no_pool_is_shown_until_every_kind_is_listed(collector, publisher, fed, red, blue):
    collector.step()
    assert publisher.latest().pools == {}
    fed.set_state("ok")
    collector.step()
    assert publisher.latest().pools.keys() == {red.key, blue.key}


def test_a_list_that_ends_in_mid_step_is_not_ready_without_its_pools(fed, inbox, publisher, clock, red):
    def ends_the_list():
        fed.set_state("ok")
        return set()

    fed.apply(*red.objects())
    collector = Collector(fed, None, inbox, publisher, ends_the_list, clock)
    collector.step()
    assert not publisher.latest().ready
    collector.step()
    assert (publisher.latest().ready, list(publisher.latest().pools)) == (True, [red.key])


def test_findings_and_readiness_wait_for_the_history(collector, poller, publisher, fed, red):
    fed.set_state("ok")
    fed.apply(red.config_map("plugins: ["))
    poller.step_fast()
    collector.step()
    assert not publisher.latest().ready
    assert publisher.latest().pools[red.key].findings == ()
    poller.step_grid()
    collector.step()
    assert publisher.latest().ready
    assert "config-invalid" in [finding.code for finding in publisher.latest().pools[red.key].findings]


def test_a_prometheus_that_is_down_does_not_hold_up_readiness(collector, poller, publisher, fed, server):
    fed.set_state("ok")
    server.client.is_down = True
    poller.step_fast()
    collector.step()
    assert publisher.latest().ready


def test_no_news_is_no_new_snapshot(settled, collector, poller, publisher):
    before = publisher.latest()
    poll(poller)
    collector.step()
    assert publisher.latest() is before


def test_an_edit_reassesses_only_its_own_pool(settled, collector, publisher, fed, red, blue):
    before = publisher.latest()
    fed.apply(red.objective(55))
    collector.step()
    assert 55 in status(publisher, red).setup.priorities
    assert 55 not in before.pools[red.key].status.setup.priorities
    assert publisher.latest().pools[blue.key] is before.pools[blue.key]


def test_a_deleted_pool_goes(settled, collector, publisher, fed, red, blue):
    fed.delete(red.pool())
    collector.step()
    assert publisher.latest().pools.keys() == collector.facts().keys() == {blue.key}


def test_a_pool_with_an_open_page_is_published_first(
    settled, collector, poller, publisher, server, watched, clock, red, blue
):
    watched.add(blue.key)
    clock.advance(5)
    server.client.scrape(red, 0.7)
    server.client.scrape(blue, 0.9)
    poll(poller)
    collector.step()
    assert [status(publisher, pool).saturation for pool in (red, blue)] == [0.2, 0.9]
    collector.step()
    assert status(publisher, red).saturation == 0.7


def test_slow_assessing_is_cut_into_slices_and_published_whole(settled, collector, publisher, clock, monkeypatch):
    assess = collector_module.Assessor.assess
    assessed = []

    def slowly(self, key, now):
        assessed.append(key)
        clock.advance(1)
        return assess(self, key, now)

    monkeypatch.setattr(collector_module.Assessor, "assess", slowly)
    before = publisher.latest()
    clock.advance(15)
    collector.step()
    assert len(assessed) == 1
    assert publisher.latest() is before
    collector.step()
    assert set(assessed) == before.pools.keys()
    assert publisher.latest() is not before


def test_a_stream_of_edits_does_not_hold_back_the_other_pools(
    settled, collector, poller, publisher, fed, server, clock, red, blue
):
    clock.advance(5)
    server.client.scrape(blue, 0.9)
    poll(poller)
    for priority in (51, 52):
        fed.apply(red.objective(priority))
        collector.step()
    assert status(publisher, blue).saturation == 0.9


def test_pools_are_published_though_the_collector_never_catches_up(
    settled, collector, poller, publisher, server, clock, monkeypatch, red, blue
):
    assess = collector_module.Assessor.assess

    def slowly(self, key, now):
        clock.advance(5)
        return assess(self, key, now)

    monkeypatch.setattr(collector_module.Assessor, "assess", slowly)
    clock.advance(5)
    for _ in range(4):
        server.client.scrape(red, 0.9)
        server.client.scrape(blue, 0.9)
        poll(poller)
        collector.step()
    assert [status(publisher, pool).saturation for pool in (red, blue)] == [0.9, 0.9]


def test_a_reading_goes_stale_on_time_with_no_news(settled, collector, publisher, clock, red):
    stale_at = status(publisher, red).stale_at
    clock.advance(stale_at - clock.time() - 1)
    collector.step()
    assert status(publisher, red).fresh
    clock.advance(1.2)
    collector.step()
    assert not status(publisher, red).fresh


def test_the_last_figures_stay_through_an_outage_of_prometheus(
    settled, collector, poller, publisher, server, clock, red
):
    server.client.is_down = True
    clock.advance(3600)
    poll(poller)
    collector.step()
    assert publisher.latest().sources.prometheus.state == "down"
    assert (status(publisher, red).saturation, status(publisher, red).fresh) == (0.2, False)


def test_the_pools_stay_through_an_outage_of_kubernetes(settled, collector, publisher, fed, red, blue):
    assert not publisher.latest().cluster_unread
    fed.set_state("failing", "connection refused")
    collector.step()
    assert publisher.latest().cluster_unread
    assert publisher.latest().pools.keys() == {red.key, blue.key}
