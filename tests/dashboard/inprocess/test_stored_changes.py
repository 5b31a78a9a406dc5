"""A pool that changes often: what is stored of it, and what comes back from a whole, damaged or swept record."""

import random
from dataclasses import replace

import pytest
from django.db import OperationalError, connection

from dashboard.models import Change, FindingEpisode, Revision
from dashboard.record import archive, faults, health, long_ranges, retention, space
from dashboard.record.provenance import Provenance
from dashboard.record.recorder import Recorded, Recorder
from dashboard.sources import capturing
from dashboard.sources.cluster import ClusterSource
from dashboard.times import parse_time
from flowcontrol.captures import capture
from flowcontrol.history import changes
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.spans import Span
from pools.server_clock import ServerTime
from tests.churn import HERE, START, churned, large_pool, record, snapshot_of
from tests.facts import facts_for
from tests.lab.manifests import Pool

pytestmark = pytest.mark.django_db

FIRST = large_pool(pods=20)


@pytest.fixture
def recorder(already_migrated):
    made = Recorder([], retention_days=1)
    yield made
    made.lock.release()
    faults.forget_damage()


def timeline_of(states, provenance=HERE, start=START):
    return archive.timelines(provenance, states[-1:], Span(start, START + len(states)), None)[states[-1].key]


def read_back(states, provenance=HERE):
    """None for each second that is not on record."""
    timeline = timeline_of(states, provenance)
    found = (timeline.at(START + second + 0.5) for second in range(len(states)))
    return [None if standing_in else facts for facts, standing_in in found]


def sweep(now, seconds, size_bytes):
    list(retention.sweep(now, ServerTime(now, now), retention.Retention(seconds, size_bytes)))


def listed(timeline):
    return [(each.time, each.text) for each in changes.of_objects(timeline) if not each.inferred]


def varied(facts, count):
    chance = random.Random(2)
    for second in range(count):
        pods = list(facts.pods or FIRST.pods)
        new = replace(FIRST.pods[0], name=f"pod-{chance.random()}", revision=f"r{second // 40}", created=START + second)
        facts = chance.choice(
            [
                replace(facts, pods=tuple(sorted([*pods, new], key=lambda pod: pod.name))),
                replace(facts, pods=tuple(pods[1:])),
                replace(facts, pods=tuple(replace(pod, ready=chance.random() < 0.9) for pod in pods)),
                replace(facts, labels={"second": str(second)}, problems=("\0 é",) * (second % 2)),
                replace(facts, pods=chance.choice([None, (), *[tuple(pods)] * 8, tuple(reversed(pods))])),
            ]
        )
        yield facts


def test_every_state_comes_back_as_it_was(recorder):
    states = list(varied(FIRST, 300))
    record(recorder, states)
    assert Change.objects.count() > Revision.objects.count() > 1
    assert read_back(states) == states
    assert archive.latest_facts(HERE) == states[-1:]
    assert timeline_of(states).all_pods == {pod.name: pod for facts in states for pod in facts.pods or ()}


def test_each_change_of_readiness_is_small_and_is_listed(recorder):
    states = churned(large_pool(pods=500), 100)
    record(recorder, states)
    assert Revision.objects.count() == 1
    assert max(len(row.differences) for row in Change.objects.all()) < 200
    timeline = timeline_of(states)
    assert len({id(pod) for entry in timeline.entries for pod in entry.facts.pods}) == 500 + 99
    counts = [facts.ready_endpoints for facts in states]
    assert [text for _, text in listed(timeline)] == [
        f"Ready endpoints went from {counts[second]} to {counts[second + 1]}." for second in range(99)
    ]


def test_twins_with_one_uid_keep_their_own_changes(recorder):
    east, west = Provenance("same", "east", ("west",)), Provenance("same", "west", ("east",))
    states = {each: churned(replace(FIRST, cluster=each.cluster), 20, seed=each.cluster) for each in (east, west)}
    for second in range(20):
        for provenance, own in states.items():
            recorder.record(provenance, snapshot_of(own[second]), START + second)
    assert {each: read_back(states[each], each) for each in states} == states


def test_a_restart_carries_on_from_the_last_change(recorder):
    states = churned(FIRST, 20)
    record(recorder, states[:10])
    recorder.lock.release()
    record(recorder, states[9:10], START + 9)
    assert Revision.objects.count() == 1
    record(recorder, states[10:], START + 10)
    assert read_back(states) == states


def test_a_range_with_too_many_changes_keeps_its_whole_record_and_each_set_up(recorder, monkeypatch):
    monkeypatch.setattr(long_ranges, "_MOST_ENTRIES", 50)
    monkeypatch.setattr(long_ranges, "_SAMPLES", 2)
    edited = replace(FIRST, objectives=facts_for(Pool("busy"), Pool("busy").objective(55, "new")).objectives)
    states = churned(FIRST, 333) + churned(edited, 667)
    record(recorder, states)
    timeline = timeline_of(states)
    assert len(timeline.entries) < 300
    found = read_back(states)
    assert [facts.objectives for facts in found] == [facts.objectives for facts in states]
    detailed = int(timeline.detailed_from - START)
    assert found[detailed:] == states[detailed:]
    earlier = [(time, text) for time, text in listed(timeline) if time <= timeline.detailed_from]
    assert earlier == [(START + 333, "Objective new was added with priority 55.")]


def test_a_capture_of_too_many_changes_is_refused_with_a_range_that_fits(recorder, fed, monkeypatch, tmp_path):
    def take(start):
        timelines = [timeline_of(states, start=start)]
        return capturing.take(
            ClusterSource(fed, None, QueryBuilder()), timelines, Span(start, START + 60), ends_now=False
        )

    monkeypatch.setattr(capturing, "_MOST_BYTES_OF_CHANGES", 100_000)
    states = churned(FIRST, 60)
    record(recorder, states)
    with pytest.raises(capture.CaptureError, match="pool busy/qwen changed more often") as refusal:
        take(START)
    advised = parse_time(str(refusal.value).split()[-3])
    (tmp_path / "taken").write_bytes(capture.encode(take(advised)))
    (opened,) = capture.read(tmp_path / "taken").timelines
    assert len(opened.entries) > 5
    assert [entry.facts for entry in opened.entries] == states[-len(opened.entries) :]


@pytest.mark.parametrize(
    "harm", ["substr(differences, 1, 30)", "CAST(x'ff00fe' AS TEXT)", """'[{"pods":{"x":{}}},{}]'"""]
)
def test_one_damaged_change_loses_nothing(recorder, harm):
    states = churned(FIRST, 20)
    record(recorder, states)
    connection.cursor().execute(f"UPDATE dashboard_change SET differences = {harm} WHERE time = {START + 5}")
    assert read_back(states) == states
    assert faults.damage_summary() == "1 damaged row had to be skipped"


def test_what_damage_hides_is_not_on_record_and_recording_goes_on(recorder):
    states = churned(FIRST, 20)
    record(recorder, states[:10])
    Change.objects.filter(time=START + 9).update(differences="")
    recorder.lock.release()
    record(recorder, states[10:], START + 10)
    assert read_back(states) == [*states[:9], None, *states[10:]]


def test_a_damaged_copy_costs_only_its_own_revision(recorder):
    states = churned(FIRST, 300)
    record(recorder, states)
    second = Revision.objects.order_by("start")[1]
    Revision.objects.filter(pk=second.pk).update(facts="{")
    kept = [None if second.start <= START + index < second.end else facts for index, facts in enumerate(states)]
    assert read_back(states) == kept
    verdict = health.verdict()
    assert (verdict.result, verdict.detail) == ("note", "it takes a write, but 1 damaged row had to be skipped")


def test_a_damaged_open_revision_is_replaced_as_soon_as_a_reader_meets_it(recorder):
    record(recorder, [FIRST])
    Revision.objects.update(facts="{")
    assert read_back([FIRST]) == [None]
    record(recorder, [FIRST], START + 1)
    assert read_back([FIRST, FIRST]) == [None, FIRST]


def test_a_damaged_course_gives_a_notice_and_the_finding_as_it_was_raised(recorder, make_site, fed, red, clock):
    fed.set_state("ok")
    fed.apply(*red.objects(red.config_map("plugins: [")))
    earlier = make_site()
    earlier.collect()
    earlier.runtime.recorder.step()
    earlier.runtime.recorder.lock.release()
    rows = FindingEpisode.objects.filter(code="config-invalid")
    rows.update(course="{")
    (timeline,) = archive.timelines(HERE, [], Span.instant(clock.time()), red.key).values()
    assert [each.summary for each in timeline.episodes if each.course is None] == [rows.get().summary]

    fed.store.touch_all()
    site = make_site()
    site.runtime.recorder.prepare()
    site.collect()
    site.runtime.recorder.step()
    site.runtime.recorder.lock.release()
    assert "Some of the record cannot be read:</strong> 1 damaged row" in site.get("/").text
    assert rows.filter(is_open=True).count() == 1


@pytest.mark.parametrize("harm", ["severity = 'warn#ng'", "since = 'soon'", "summary = x'ff'"])
def test_a_finding_with_a_damaged_column_is_skipped_and_counted(recorder, harm):
    record(recorder, [FIRST])
    of_pool = {"source": HERE.source, "uid": FIRST.uid, "namespace": FIRST.namespace, "name": FIRST.name}
    for code in ("overloaded", "ttl-expired"):
        FindingEpisode.objects.create(**of_pool, start=START, end=START + 1, code=code, severity="warning")
    connection.cursor().execute(f"UPDATE dashboard_findingepisode SET {harm} WHERE code = 'overloaded'")
    assert [each.code for each in timeline_of([FIRST]).episodes] == ["ttl-expired"]
    (outline,) = archive.outlines(HERE, [FIRST], Span(START, START + 1), None)
    assert len(outline.episodes) == 1
    assert health.verdict().detail == "it takes a write, but 1 damaged row had to be skipped"


def test_the_sweep_keeps_the_copy_that_later_changes_need(recorder):
    states = churned(FIRST, 300)
    record(recorder, states)
    second = Revision.objects.order_by("start")[1]
    sweep(second.end - 1 + 1000, 1000, 1e9)
    first_kept = int(second.start - START)
    assert read_back(states) == [None] * first_kept + states[first_kept:]
    assert not Change.objects.filter(time__lt=second.start).exists()


def test_the_size_limit_takes_the_oldest_and_never_what_still_holds(recorder):
    states = churned(FIRST, 1000)
    record(recorder, states)
    limit = space.used_bytes() - 100_000
    sweep(START + 1000, 1e6, limit)
    assert limit - 50_000 < space.used_bytes() <= limit
    found = read_back(states)
    assert found[found.count(None) :] == states[found.count(None) :]
    sweep(START + 1000, 1e6, 0)
    assert archive.latest_facts(HERE) == states[-1:]


def test_a_sweep_that_fails_is_made_again(recorder, clock, monkeypatch):
    def locked(*_):
        raise OperationalError("database is locked")

    Revision.objects.create(source="old", start=0, end=1, is_open=False, facts="")
    agreeing = ServerTime(clock.time(), clock.time())
    recorded = Recorded(lambda: snapshot_of(FIRST), lambda: HERE, lambda facts: None, lambda: agreeing)
    retrying = Recorder([recorded], 1, clock)
    with monkeypatch.context() as patched:
        patched.setattr(retention, "_delete_revisions", locked)
        retrying.step()
    assert retrying.health.state == "down"
    retrying.step()
    retrying.lock.release()
    assert (retrying.health.state, Revision.objects.filter(source="old").count()) == ("ok", 0)
