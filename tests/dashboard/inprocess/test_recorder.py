"""What the recorder writes, one step at a time."""

from dataclasses import replace

import pytest
from django.db import OperationalError

from dashboard.live.publisher import Publisher
from dashboard.models import FindingEpisode, Revision
from dashboard.record.provenance import Provenance
from dashboard.record.recorder import Recorded, Recorder
from dashboard.snapshot import Snapshot, Sources
from pools.health import Health
from tests.facts import facts_for, without_metrics

pytestmark = pytest.mark.django_db

HEALTHY = Sources(Health("ok"), Health("ok"))


@pytest.fixture
def publisher():
    return Publisher()


@pytest.fixture
def make_recorder(publisher, clock, already_migrated):
    made = []

    def make():
        made.append(
            Recorder([Recorded(publisher.latest, lambda: Provenance("stand-in"), lambda facts: None)], 30, clock)
        )
        made[-1].prepare()
        return made[-1]

    yield make
    for recorder in made:
        recorder.lock.release()


def snapshot_of(pool, *replacements):
    return Snapshot({pool.key: without_metrics(facts_for(pool, *replacements))}, HEALTHY, ready=True)


def test_an_unchanged_fleet_costs_no_query(make_recorder, publisher, clock, red, django_assert_num_queries):
    recorder = make_recorder()
    publisher.publish(snapshot_of(red))
    recorder.step()
    clock.advance(19)
    with django_assert_num_queries(0):
        recorder.step()
    clock.advance(1)
    recorder.step()
    assert Revision.objects.get().end == clock.time()


def test_an_outage_ends_no_pool_and_clears_no_finding_unseen(make_recorder, publisher, clock, red):
    recorder = make_recorder()
    publisher.publish(snapshot_of(red, red.config_map("plugins: [")))
    recorder.step()
    episode = FindingEpisode.objects.filter(code="config-invalid")

    publisher.publish(Snapshot({}, replace(HEALTHY, kubernetes=Health("down")), ready=True))
    recorder.step()
    assert Revision.objects.get().is_open

    # A replica that takes over need not remember the finding.
    recorder.lock.release()
    recorder = make_recorder()
    publisher.publish(replace(snapshot_of(red), sources=replace(HEALTHY, prometheus=Health("down"))))
    recorder.step()
    assert episode.get().is_open

    clock.advance(5)
    publisher.publish(snapshot_of(red))
    recorder.step()
    assert (episode.get().is_open, episode.get().end) == (False, clock.time())


@pytest.mark.parametrize(("gap", "open_rows"), [(60, [True]), (61, [False, True])])
def test_a_second_replica_takes_over_and_bridges_only_a_short_gap(make_recorder, publisher, clock, red, gap, open_rows):
    first, second = make_recorder(), make_recorder()
    publisher.publish(snapshot_of(red))
    first.step()
    second.step()
    assert (first.lock.held, second.lock.held) == (True, False)
    first.lock.release()
    clock.advance(gap)
    second.step()
    assert list(Revision.objects.order_by("start").values_list("is_open", flat=True)) == open_rows


def test_a_write_that_fails_is_made_again(make_recorder, publisher, red, monkeypatch):
    def full(*args, **kwargs):
        raise OperationalError("database or disk is full")

    recorder = make_recorder()
    publisher.publish(snapshot_of(red))
    recorder.step()
    publisher.publish(snapshot_of(red, red.objective(55)))
    with monkeypatch.context() as patched:
        patched.setattr(Revision, "save", full)
        recorder.step()
    assert recorder.health.state == "down"
    recorder.step()
    recorder.step()
    assert list(Revision.objects.order_by("pk").values_list("is_open", flat=True)) == [False, True]


def test_a_replica_that_cannot_read_the_cluster_leaves_it_to_one_that_can(make_recorder, publisher, clock, red):
    first, second = make_recorder(), make_recorder()
    publisher.publish(snapshot_of(red))
    first.step()
    seen = []
    for seconds in (0, 30, 1, 30):
        clock.advance(seconds)
        publisher.publish(Snapshot({}, replace(HEALTHY, kubernetes=Health("down")), ready=True))
        first.step()
        publisher.publish(snapshot_of(red))
        second.step()
        seen.append((second.lock.held, second.health.state))
    assert seen == [(False, "ok"), (False, "ok"), (False, "down"), (True, "ok")]
