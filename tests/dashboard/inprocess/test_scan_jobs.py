"""Scans in the background, on a controlled clock."""

import threading

import pytest

from dashboard.jobs import Jobs
from pools.errors import Unavailable

LONG_ENOUGH = 60


class Work:
    """Reports half of its result, and gives the rest when it is let go."""

    def __init__(self):
        self.runs = 0
        self.halfway, self.go = threading.Event(), threading.Event()

    def __call__(self, progress):
        self.runs += 1
        progress(0.5, "half")
        self.halfway.set()
        self.go.wait(LONG_ENOUGH)
        progress(0.9, "most")
        return f"run {self.runs}"


def test_requests_share_one_run_and_see_its_progress(clock):
    jobs, work = Jobs(clock), Work()
    jobs.state("key", work, 0)
    assert work.halfway.wait(LONG_ENOUGH)
    state = jobs.state("key", work, 0)
    assert (state.result, state.share, state.is_done) == ("half", 0.5, False)
    work.go.set()
    assert jobs.state("key", work, LONG_ENOUGH).result == "run 1"


def test_the_last_result_stands_in_while_it_is_recent_and_no_longer(clock):
    jobs, work = Jobs(clock), Work()
    work.go.set()
    assert jobs.state("key", work, LONG_ENOUGH).is_done
    work.go.clear()
    clock.advance(100)
    assert jobs.state("key", work, 0).result == "run 1"
    clock.advance(30)
    assert not jobs.state("key", work, 0).is_done
    work.go.set()
    assert jobs.state("key", work, LONG_ENOUGH).result == "run 2"


def test_a_failure_is_raised_and_soon_tried_again(clock):
    def fail(progress):
        raise Unavailable("Prometheus is down")

    jobs = Jobs(clock)
    with pytest.raises(Unavailable, match="is down"):
        jobs.state("key", fail, LONG_ENOUGH)
    clock.advance(5)
    assert jobs.state("key", lambda progress: "well", LONG_ENOUGH).result == "well"


def test_only_so_many_run_at_once(clock):
    jobs, work = Jobs(clock), Work()
    for key in range(8):
        jobs.state(key, work, 0)
    with pytest.raises(Unavailable, match="too many"):
        jobs.state("one more", work, 0)
    work.go.set()
