import time
from email.utils import formatdate

from pools.server_clock import ServerClock

START = 1_800_000_000


def test_a_reading_runs_on_and_a_step_of_the_servers_clock_widens_the_span(monkeypatch):
    clock = ServerClock()
    for unreadable in ("", "soon"):
        clock.note(unreadable)
    assert clock.now() is None

    monkeypatch.setattr(time, "monotonic", lambda: 5)
    clock.note(formatdate(START, usegmt=True))
    monkeypatch.setattr(time, "monotonic", lambda: 15)
    assert clock.now() == (START + 10, START + 10)
    for stepped in (START + 3600, START - 3600, START + 10):
        clock.note(formatdate(stepped, usegmt=True))
    assert clock.now() == (START - 3600, START + 3600)


def test_an_old_reading_is_no_second_clock(monkeypatch):
    clock = ServerClock()
    monkeypatch.setattr(time, "monotonic", lambda: 5)
    clock.note(formatdate(START, usegmt=True))
    monkeypatch.setattr(time, "monotonic", lambda: 40 * 86_400)
    assert clock.now() is None
