"""The budget of queries for one Prometheus. The client is real, and so is the socket that it hangs up."""

import select
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowcontrol.prometheus import overlap
from flowcontrol.prometheus.budget import Asker, Budget, Rank, asking
from flowcontrol.prometheus.client import Client, Connection
from pools.errors import Cancelled
from tests.lab.processes import eventually
from tests.lab.proxies import FaultyProxy, query_of

EMPTY = b'{"status":"success","data":{"resultType":"vector","result":[]}}'


class Held(FaultyProxy):
    """It answers a query only when that is let go, and notes those whose client hung up."""

    def __init__(self):
        super().__init__("")
        self.running, self.let_go, self.dropped = [], set(), []
        self.fault = self._hold

    def _hold(self, handler):
        query = query_of(handler.path)
        self.running.append(query)
        while query not in self.let_go and not self.closing.is_set():
            if select.select([handler.connection], [], [], 0.01)[0]:
                self.dropped.append(query)
                break
        self.running.remove(query)
        handler.answer(200, EMPTY)
        return True


@pytest.fixture
def threads():
    with ThreadPoolExecutor(40) as executor:
        yield executor


@pytest.fixture
def server(threads):
    with Held() as held:
        yield held


@pytest.fixture
def send(server, threads):
    """Each query has a client of its own, as each cluster has. It returns once the query runs or waits."""
    budget = Budget()

    def send(query, rank=Rank.VIEWER, has_left=None):
        is_in_line = threading.Event()

        def looked():
            is_in_line.set()
            return server.closing.is_set() or bool(has_left and has_left())

        def ask():
            with asking(Asker(rank, looked)):
                return overlap.start(lambda: Client(Connection(server.url), budget).instant(query)).result()

        outcome = threads.submit(ask)
        assert is_in_line.wait(30)
        return outcome

    return send


def runs(server, *queries):
    eventually(lambda: sorted(server.running) == sorted(queries))


def test_a_crowd_leaves_room_for_the_polls_and_six_run_at_most(server, send):
    for rank in (Rank.VIEWER, Rank.POLL, Rank.TICK):
        for number in range(8):
            send(f"{rank.name}{number}", rank)
    runs(server, "VIEWER0", "VIEWER1", "VIEWER2", "POLL0", "POLL1", "TICK0")
    assert len(server.seen) == 6


def test_a_poll_that_came_later_goes_first(server, send):
    for query in ("a", "b", "c", "d"):
        send(query)
    for query in ("p", "q", "r"):
        send(query, Rank.POLL)
    runs(server, "a", "b", "c", "p", "q")
    server.let_go.add("a")
    runs(server, "b", "c", "p", "q", "r")
    server.let_go.add("p")
    runs(server, "b", "c", "d", "q", "r")


def test_work_in_the_background_has_one_place(server, send):
    for query in ("first", "second"):
        send(query, Rank.BACKGROUND)
    send("viewer")
    runs(server, "first", "viewer")


def test_when_a_viewer_leaves_their_queries_are_dropped_and_no_other_starts(server, send):
    left = threading.Event()
    theirs = [send(query, has_left=left.is_set) for query in ("a", "b", "c", "d")]
    other = send("other")
    runs(server, "a", "b", "c")
    left.set()
    assert all(isinstance(outcome.exception(30), Cancelled) for outcome in theirs)
    runs(server, "other")
    assert (sorted(server.dropped), len(server.seen)) == (["a", "b", "c"], 4)
    server.let_go.add("other")
    assert other.result(30) == []
