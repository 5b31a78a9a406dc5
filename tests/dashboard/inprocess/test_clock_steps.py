"""What becomes of the record when Poolwatch's clock, or the API server's, is wrong."""

from dataclasses import replace

import pytest

from dashboard.models import Change, FindingEpisode, Revision, Session
from dashboard.record import archive
from dashboard.record.recorder import Recorded, Recorder
from flowcontrol.diagnosis import memory
from flowcontrol.diagnosis.findings import Since
from flowcontrol.history import changes
from flowcontrol.spans import Span
from pools.server_clock import ServerTime
from tests.churn import HERE, START, churned, large_pool, snapshot_of
from tests.dashboard.inprocess import standins
from tests.facts import facts_for, without_metrics
from tests.lab.manifests import Pool

pytestmark = pytest.mark.django_db

HOUR = 3600
DAY = 24 * HOUR
FIRST, SECOND, THIRD, FOURTH = churned(large_pool(pods=20), 4)
FINDINGS = without_metrics(facts_for(Pool("busy"), Pool("busy").config_map("plugins: ["))).findings


class Watched(standins.Clock):
    """One pool with a finding, and a recorder that keeps 30 days. `now` is the true time."""

    def __init__(self):
        super().__init__(START)
        self.ahead = 0
        self.server_ahead = (0, 0)
        self.facts = FIRST
        self.findings = FINDINGS
        self.start()

    def time(self):
        return self.now + self.ahead

    def _server_time(self):
        return self.server_ahead and ServerTime(*(self.now + each for each in self.server_ahead))

    def _snapshot(self):
        snapshot = snapshot_of(self.facts)
        return replace(
            snapshot, pools={key: replace(pool, findings=self.findings) for key, pool in snapshot.pools.items()}
        )

    def start(self):
        self.recorder = Recorder([Recorded(self._snapshot, lambda: HERE, lambda _: None, self._server_time)], 30, self)

    def restart(self):
        self.recorder.lock.release()
        self.start()

    def stay(self, facts, seconds, ahead=0):
        self.facts = facts
        self.ahead = ahead
        for _ in range(seconds // 5):
            self.recorder.step()
            self.advance(5)

    def on_record(self, *seconds):
        """None for each that is not."""
        timeline = archive.timelines(HERE, [self.facts], Span(START, self.now), None)[FIRST.key]
        found = (timeline.at(START + second) for second in seconds)
        return [None if standing_in else facts for facts, standing_in in found]


@pytest.fixture
def watched(already_migrated):
    made = Watched()
    made.stay(FIRST, 100)
    made.stay(SECOND, 100)
    yield made
    made.recorder.lock.release()


def sign_in(name, at):
    Session.objects.create(cookie_hash=name, sealed_token=b"", expires=at + 8 * HOUR)


def sessions():
    return list(Session.objects.values_list("cookie_hash", flat=True))


def episodes():
    rows = FindingEpisode.objects.filter(code="config-invalid").order_by("start")
    return [(row.start - START, row.is_open) for row in rows]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("ahead", [HOUR / 2, HOUR, 40 * DAY])
def test_a_step_ahead_and_back_costs_only_its_own_time(watched, ahead, restarts):
    sign_in("before", watched.time())
    if restarts:
        watched.restart()
    watched.stay(SECOND, 10, ahead)
    watched.stay(THIRD, 15, ahead)
    sign_in("meanwhile", watched.time())
    if restarts:
        watched.restart()
    watched.stay(FOURTH, 100)
    assert watched.on_record(50, 150, 215, 225, 320) == [FIRST, SECOND, None, FOURTH, FOURTH]
    assert [episodes()[0][0], *(each for each in episodes() if each[1])] == [0, (225, True)]
    left_ahead = [row for model in (Revision, FindingEpisode) for row in model.objects.filter(end__gt=watched.now)]
    assert bool(left_ahead) == restarts
    assert not any(row.is_open for row in left_ahead)
    assert sessions() == ["before"]


def test_a_clock_that_was_ahead_for_long_leaves_no_change_for_the_time_to_come(watched):
    watched.stay(SECOND, 400, ahead=200)
    watched.stay(THIRD, 100, ahead=200)
    watched.stay(FOURTH, 200)
    assert watched.on_record(690, 700, 850) == [SECOND, FOURTH, FOURTH]
    assert [change.time - START for change in Change.objects.all()] == [100]


@pytest.mark.parametrize("behind", [150, 40 * DAY])
def test_a_clock_that_is_behind_writes_nothing_over_the_past_and_says_so(watched, behind):
    sign_in("before", watched.time())
    watched.stay(THIRD, 25, -behind)
    assert "clock is behind" in watched.recorder.health.detail
    assert not watched.recorder.lock.held
    watched.stay(FOURTH, 25)
    assert watched.on_record(55, 65, 150, 240) == [FIRST, FIRST, SECOND, FOURTH]
    assert (watched.recorder.health.state, sessions()) == ("ok", ["before"])


def test_a_step_back_that_the_api_server_shares_deletes_nothing(watched):
    watched.server_ahead = (-40 * DAY, 0)
    watched.stay(THIRD, 25, -40 * DAY)
    watched.stay(FOURTH, 25)
    assert watched.on_record(50, 150, 240) == [FIRST, SECOND, FOURTH]


def test_a_start_with_both_clocks_behind_deletes_nothing(watched):
    watched.server_ahead = (-DAY, -DAY)
    watched.restart()
    watched.stay(THIRD, 25, -DAY)
    watched.server_ahead = (0, 0)
    watched.restart()
    watched.stay(FOURTH, 25)
    assert watched.on_record(50, 150, 240) == [FIRST, SECOND, FOURTH]


def test_no_finding_ends_before_it_began(watched):
    watched.stay(THIRD, 5, ahead=50)
    watched.findings = (replace(FINDINGS[0], code="brief"),)
    watched.stay(THIRD, 5, ahead=50)
    watched.findings = ()
    watched.stay(THIRD, 5)
    brief = FindingEpisode.objects.get(code="brief")
    assert (brief.end, brief.is_open) == (brief.start, False)


def test_a_change_in_a_break_of_the_record_shows_in_a_range_that_starts_there(watched):
    watched.advance(200)
    watched.stay(replace(SECOND, objectives=SECOND.objectives[1:]), 50)
    timeline = archive.timelines(HERE, [watched.facts], Span(START + 300, watched.now), FIRST.key)[FIRST.key]
    (removal,) = [change for change in changes.of_objects(timeline) if "was removed" in change.text]
    assert (removal.time, removal.inferred) == (START + 400, True)


def test_the_present_is_on_record_after_a_step_ahead_that_the_api_server_shared(watched):
    watched.server_ahead = (0, 40 * DAY)
    watched.stay(THIRD, 25, 40 * DAY)
    watched.stay(FOURTH, 25)
    assert watched.on_record(50, 150, 240) == [FIRST, SECOND, FOURTH]


@pytest.mark.parametrize(("server_ahead", "is_deleted"), [((0, 0), True), ((-2 * DAY, 0), False), (None, False)])
def test_old_rows_go_only_if_the_api_server_agrees_and_current_ones_stay(watched, server_ahead, is_deleted):
    sign_in("old", watched.time() + 29 * DAY if server_ahead else watched.time())
    watched.advance(31 * DAY)
    watched.server_ahead = server_ahead
    watched.stay(SECOND, 5)
    old = [] if is_deleted else [(0, False)]
    assert [(row.start - START, row.is_open) for row in Revision.objects.order_by("pk")] == [
        *old,
        (200 + 31 * DAY, True),
    ]
    assert episodes() == [*old, (200 + 31 * DAY, True)]
    assert sessions() == ([] if is_deleted else ["old"])


def test_a_finding_that_was_dated_ahead_is_dated_anew():
    def found_since(time):
        pool = snapshot_of(FIRST).pools[FIRST.key]
        return replace(pool, findings=(replace(FINDINGS[0], since=Since(time)),))

    _, remembered = memory.continued(found_since(START + HOUR), {}, START + HOUR + 10)
    pool, _ = memory.continued(found_since(START), remembered, START + 20)
    assert pool.findings[0].since == Since(START)
