"""What the record says of a time when the database took no writes."""

import contextlib

import pytest
from django.db import OperationalError, connection

from dashboard.record import archive
from dashboard.record.recorder import Recorded, Recorder
from flowcontrol.spans import Span
from tests.churn import HERE, START, churned, large_pool, snapshot_of
from tests.dashboard.inprocess import standins

# Inside a transaction of the test, one failed write would fail every later query.
pytestmark = pytest.mark.django_db(transaction=True)

BEFORE, LATER, AFTER = churned(large_pool(pods=20), 3)


class Watched:
    """One pool, and a recorder that steps once a second."""

    def __init__(self):
        self.facts = BEFORE
        self.clock = standins.Clock(START)
        recorded = Recorded(lambda: snapshot_of(self.facts), lambda: HERE, lambda facts: None)
        self.recorder = Recorder([recorded], 1, self.clock)

    def stay(self, facts, seconds):
        self.facts = facts
        for _ in range(seconds):
            self.recorder.step()
            self.clock.advance(1)

    def on_record(self, *seconds):
        """None for each that is not."""
        timeline = archive.timelines(HERE, [self.facts], Span(START, self.clock.now), None)[BEFORE.key]
        found = (timeline.at(START + second) for second in seconds)
        return [None if standing_in else facts for facts, standing_in in found]


@pytest.fixture
def watched(already_migrated):
    made = Watched()
    yield made
    made.recorder.lock.release()


@contextlib.contextmanager
def refusing_writes():
    def refuse(execute, sql, *rest):
        if sql.startswith(("INSERT", "UPDATE")):
            raise OperationalError("database is locked")
        return execute(sql, *rest)

    with connection.execute_wrapper(refuse):
        yield


@pytest.mark.parametrize("seconds", [20, 90])
def test_a_change_that_could_not_be_written_leaves_a_gap_during_the_failure_and_after(watched, seconds):
    watched.stay(BEFORE, 10)
    with refusing_writes():
        watched.stay(LATER, seconds)
        assert watched.on_record(0, 9, 10, 25) == [BEFORE, BEFORE, None, None]
    watched.stay(AFTER, 10)
    assert watched.on_record(0, 10, 25, 10 + seconds, 19 + seconds) == [BEFORE, None, None, AFTER, AFTER]


def test_a_pool_that_a_short_failure_left_as_it_was_has_no_gap_then_or_at_its_next_change(watched):
    watched.stay(BEFORE, 10)
    with refusing_writes():
        watched.stay(BEFORE, 25)
    assert watched.recorder.health.state == "down"
    watched.stay(BEFORE, 10)
    watched.stay(AFTER, 5)
    assert watched.on_record(25, 44, 46) == [BEFORE, BEFORE, AFTER]
