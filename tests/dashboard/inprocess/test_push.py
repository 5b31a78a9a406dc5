"""The hub, one step at a time, and the websockets on top of it."""

import asyncio
import functools
import gc
import re
from dataclasses import dataclass, field

import pytest
from asgiref.sync import async_to_sync
from django.http import JsonResponse

from dashboard import application
from dashboard.live import consumers
from dashboard.live.feed import Feed
from dashboard.live.hub import Hub
from dashboard.live.publisher import Publisher
from dashboard.snapshot import Snapshot

# Channels tidies database connections when a socket closes.
pytestmark = pytest.mark.django_db

ANN = "anns-token"
# Only a test that is going to fail waits this long.
PATIENCE = 20


def in_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        async_to_sync(test)(**fixtures)

    return run


@dataclass(frozen=True)
class TimeView:
    """Shows the snapshot's time, beside a fragment that never changes."""

    pool: object = None
    renders: list = field(default_factory=list, compare=False)

    def inputs(self, snapshot):
        return [snapshot.at]

    def render(self, snapshot):
        self.renders.append(snapshot.at)
        if self.pool == "broken" and snapshot.at:
            raise ValueError("a fault in a template")
        return {"time": str(snapshot.at), "fixed": "the same"}


@pytest.fixture
def publisher():
    return Publisher()


@pytest.fixture
def hub(publisher, clock):
    return Hub(publisher.latest, clock.time, clock)


@pytest.fixture
def rechecks_at_once(monkeypatch):
    monkeypatch.setattr(consumers, "RECHECK_SECONDS", 0.001)


def ids(message):
    return re.findall(r'id="(\w+)" hx-swap-oob', message)


@in_a_loop
async def test_equal_views_share_one_render(hub, publisher):
    first, second = TimeView(), TimeView()
    viewers = [asyncio.Event(), asyncio.Event()]
    with hub.subscribe(first, viewers[0]), hub.subscribe(second, viewers[1]):
        publisher.publish(Snapshot(at=1))
        await hub.step()
        await hub.step()
    assert first.renders + second.renders == [None, 1]
    assert all(viewer.is_set() for viewer in viewers)


@in_a_loop
async def test_a_viewer_gets_the_change_unless_it_fell_behind(hub, publisher):
    with hub.subscribe(TimeView(), asyncio.Event()) as feed:
        seen = feed.version
        publisher.publish(Snapshot(at=1))
        await hub.step()
        assert ids(feed.message(seen, hub.now())) == ["time", "pulse"]
        publisher.publish(Snapshot(at=2))
        await hub.step()
        assert ids(feed.message(seen, hub.now())) == ["time", "fixed", "pulse"]


@in_a_loop
async def test_a_quiet_view_has_a_heartbeat_every_five_seconds(hub, clock):
    viewer = asyncio.Event()
    with hub.subscribe(TimeView(), viewer) as feed:
        seen = feed.version
        clock.advance(4)
        await hub.step()
        assert not viewer.is_set()
        clock.advance(1)
        await hub.step()
        assert viewer.is_set()
        message = feed.message(seen, hub.now())
    assert ids(message) == ["pulse"]
    assert f'data-now="{clock.time():.1f}"' in message


@in_a_loop
async def test_a_view_that_fails_goes_silent_alone(hub, publisher, clock):
    broken, sound = asyncio.Event(), asyncio.Event()
    with hub.subscribe(TimeView("broken"), broken), hub.subscribe(TimeView(), sound):
        publisher.publish(Snapshot(at=1))
        clock.advance(5)
        await hub.step()
    assert (broken.is_set(), sound.is_set()) == (False, True)


@in_a_loop
async def test_a_pools_page_does_not_wait_while_the_fleets_pages_rest(hub, publisher, monkeypatch):
    monkeypatch.setattr("dashboard.live.hub._LONGEST_REST_SECONDS", 3600)
    monkeypatch.setattr("dashboard.live.hub._RENDER_SHARE", 1e-12)
    publisher.subscribe(hub.wake)
    of_fleet, of_pool = asyncio.Event(), asyncio.Event()
    pushing = asyncio.create_task(hub.run())
    with hub.subscribe(TimeView(), of_fleet):
        publisher.publish(Snapshot(at=1))
        await asyncio.wait_for(of_fleet.wait(), PATIENCE)
        with hub.subscribe(TimeView("some pool"), of_pool) as feed:
            publisher.publish(Snapshot(at=2))
            await asyncio.wait_for(of_pool.wait(), PATIENCE)
    pushing.cancel()
    assert ">2<" in feed.message(None, 0)


def test_a_pool_is_watched_until_its_last_viewer_leaves(hub, red):
    with hub.subscribe(TimeView(red.key), asyncio.Event()):
        with hub.subscribe(TimeView(red.key), asyncio.Event()):
            pass
        assert hub.watched() == {red.key}
    assert hub.watched() == set()
    assert hub.feeds == {}


async def opened(site, path):
    socket = site.socket(path, ANN)
    accepted, _ = await socket.connect(PATIENCE)
    assert accepted
    return socket


@in_a_loop
async def test_an_edit_reaches_an_open_page(guarded, fed, red):
    socket = await opened(guarded, "/ws/pools/red/qwen/")
    assert "newcomer" not in await socket.receive_from(PATIENCE)
    fed.apply(red.objective(55, "newcomer"))
    guarded.collect()
    await guarded.runtime.hub.step()
    assert "newcomer" in await socket.receive_from(PATIENCE)
    await socket.disconnect(timeout=PATIENCE)


@pytest.fixture
def alive():
    """Counts the objects of a class that only a garbage collection would free, along with those in use."""
    gc.collect()
    gc.disable()
    yield lambda kind: sum(type(each) is kind for each in gc.get_objects())
    gc.enable()


@in_a_loop
async def test_a_closed_page_leaves_no_snapshot_in_memory(guarded, alive):
    before = alive(Feed)
    socket = await opened(guarded, "/ws/pools/")
    await socket.receive_from(PATIENCE)
    assert alive(Feed) == before + 1
    await socket.disconnect(timeout=PATIENCE)
    for _ in range(10):
        await asyncio.sleep(0)
    assert alive(Feed) == before


@in_a_loop
async def test_responses_that_were_sent_do_not_stay_in_memory(make_site, alive):
    before = alive(JsonResponse)
    site = application.build(make_site().runtime)
    incoming = asyncio.Queue()
    statuses = []

    async def send(message):
        if message["type"] == "http.response.start":
            statuses.append(message["status"])
        else:
            # As uvicorn does once the response is complete.
            incoming.put_nowait({"type": "http.disconnect"})

    scope = {"type": "http", "method": "GET", "path": "/api/v1/pools", "query_string": b""}
    for _ in range(5):
        incoming.put_nowait({"type": "http.request"})
        await site(scope | {"headers": [(b"host", b"localhost")]}, incoming.get, send)
    assert statuses == [200] * 5
    # The thread that ran the views holds on to the last.
    assert alive(JsonResponse) <= before + 1


@pytest.mark.parametrize(
    ("path", "token", "accepted"),
    [
        ("/ws/pools/", None, False),
        ("/ws/pools/blue/qwen/", ANN, False),
        ("/ws/pools/blue/not-yet/", ANN, False),
        ("/ws/pools/red/not-yet/", ANN, True),
        ("/ws/no-such-thing/", ANN, False),
    ],
)
@in_a_loop
async def test_a_socket_opens_only_on_what_the_viewer_may_see(guarded, path, token, accepted):
    socket = guarded.socket(path, token)
    assert (await socket.connect(PATIENCE))[0] == accepted
    await socket.disconnect(timeout=PATIENCE)


@pytest.mark.parametrize(
    ("path", "token"),
    [("/ws/pools/?viewer=ann", None), ("/ws/pools/?viewer=bob", ANN), ("/ws/pools/blue/qwen/?viewer=ann", ANN)],
)
@in_a_loop
async def test_a_page_that_comes_back_without_access_is_told_so_and_sent_nothing(guarded, path, token):
    socket = guarded.socket(path, token)
    await socket.connect(PATIENCE)
    assert (await socket.receive_output(PATIENCE))["code"] == consumers.ACCESS_LOST
    await socket.disconnect(timeout=PATIENCE)


@in_a_loop
async def test_a_revoked_right_closes_the_socket(guarded, api, clock, rechecks_at_once):
    socket = await opened(guarded, "/ws/pools/red/qwen/")
    await socket.receive_from(PATIENCE)
    api.grants.clear()
    clock.advance(11)
    assert (await socket.receive_output(PATIENCE))["code"] == consumers.ACCESS_LOST
    await socket.disconnect(timeout=PATIENCE)


@in_a_loop
async def test_a_new_right_fills_the_open_fleet_page(guarded, api, clock, rechecks_at_once):
    socket = await opened(guarded, "/ws/pools/")
    assert "/pools/blue/qwen/" not in await socket.receive_from(PATIENCE)
    api.grant("ann", "inferencepools", "blue")
    clock.advance(11)
    assert "/pools/blue/qwen/" in await socket.receive_from(PATIENCE)
    await socket.disconnect(timeout=PATIENCE)


@in_a_loop
async def test_a_socket_over_the_limit_is_told_why(make_site):
    site = make_site(max_sockets=1)
    first = await opened(site, "/ws/pools/")
    second = await opened(site, "/ws/pools/")
    closing = await second.receive_output(PATIENCE)
    assert closing["code"] == consumers.OVER_QUOTA
    assert closing["reason"] == "Poolwatch has reached its limit of 1 open page."
    await first.disconnect(timeout=PATIENCE)
    await second.disconnect(timeout=PATIENCE)


@in_a_loop
async def test_a_socket_through_a_proxy_must_shake_hands_again(make_site, fed, clock, rechecks_at_once):
    """The proxy may have ended the session meanwhile, and would leave the socket open."""
    site = make_site(auth="proxy", trusted_proxy=["127.0.0.1/32"])
    fed.set_state("ok")
    site.collect()
    socket = site.socket("/ws/pools/")
    socket.scope["client"] = ("127.0.0.1", 1)
    socket.scope["headers"].append((b"x-forwarded-user", b"ann"))
    await socket.connect(PATIENCE)
    await socket.receive_from(PATIENCE)
    clock.advance(301)
    assert (await socket.receive_output(PATIENCE))["code"] == consumers.TRY_AGAIN
    await socket.disconnect()
