"""A chart reads out a range, a share of time gated and a percentile's bucket, and refreshes at the range's pace."""

import time

import pytest
from playwright.sync_api import expect

from flowcontrol.captures import capture
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Table, Window
from tests.browser.pushing import Socket
from tests.facts import facts_for
from tests.lab import manifests
from tests.lab.poolwatch import Server

END = time.time() // 60 * 60
SECONDS = 3 * 3600
# Counts a second of waits up to each bound: half take 1 s to 2.5 s, and one in ten takes over a minute.
WAITS = {"1": 0, "2.5": 5, "60": 9, "+Inf": 10}


def fill(window, step, columns):
    """`columns` gives each signal and its labels as a function of the time."""
    times = [END - SECONDS + second for second in range(0, SECONDS + 1, step)]
    table = Table(times)
    for (signal, *labels), value_at in columns.items():
        values = table.column((signal.value, *labels))
        for row, when in enumerate(times):
            values[row] = value_at(when)
    window.table(("red", "qwen-epp-0"), signal.table).merge(table, overwrite=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranges")
    pool = manifests.Pool("red", "qwen", manifests.HOLDBACK)
    facts = facts_for(pool, pool.epp(started=manifests.stamp(END - 2 * SECONDS)))
    window = Window()
    # Three hours have a point for every 20 s, in which this is over every ceiling for one scrape of the four.
    fill(window, 5, {(Signal.SATURATION, "", "qwen", ""): lambda when: 1.4 if when % 20 == 0 else 0.2})
    fill(window, 60, {(Signal.WAIT_BUCKET, "-10", bound): lambda _, rate=rate: rate for bound, rate in WAITS.items()})
    week = Window(210)
    fill(week, 210, {(Signal.SATURATION, "", "qwen", ""): lambda _: 0.5})
    start = END - SECONDS
    kept = capture.Capture(END - 7 * 86_400, END, (Timeline(facts),), window, start, week, QueryBuilder())
    (folder / "swing.capture").write_bytes(capture.encode(kept))
    with Server(folder, "--capture", folder / "swing.capture") as server:
        yield server


def hover(page, title):
    plot = page.locator("figure", has_text=title).locator(".plot")
    expect(plot.locator("svg").first).to_be_attached()
    plot.hover()
    return page.locator("#readout")


def test_a_long_range_reads_as_a_mean_with_its_range_and_a_share_gated(page, site):
    page.goto(f"{site.url}/pools/red/qwen/?range=3h")
    readout = hover(page, "Saturation and ceilings")
    expect(readout).to_contain_text("0.5 (0.2 to 1.4)")
    expect(readout).to_contain_text("gated 25%")
    expect(page.locator("figcaption", has_text="When each band was gated")).to_contain_text("gated 25%")


def test_a_percentile_reads_as_its_bucket(page, site):
    page.goto(f"{site.url}/pools/red/qwen/latency/?range=1h")
    expect(hover(page, "EPP's queue, p50")).to_contain_text("1 s to 2.5 s")
    expect(hover(page, "EPP's queue, p95")).to_contain_text("over 60 s")


def test_a_week_is_read_again_only_once_it_has_a_new_point(page, site):
    socket = Socket(page)
    page.goto(f"{site.url}/pools/red/qwen/?range=7d")
    for part in ("#history-body", "#changes"):
        expect(page.locator(part)).to_contain_text("is read every 3.5 min")

    def move_on(seconds):
        """A part that goes by no range shows that the page has had its turn to refresh."""
        with page.expect_response("**/effect?*"):
            socket.push(later=seconds)

    # The first message ends the wait for a connection, after which every part catches up.
    move_on(20)
    asked = []
    page.on("request", lambda request: "/history?" in request.url and asked.append(request.url))
    move_on(180)
    assert asked == []
    with page.expect_response("**/history?*show=overview"):
        socket.push(later=40)


def test_resume_brings_a_week_up_to_date(page, site):
    socket = Socket(page)
    page.goto(f"{site.url}/pools/red/qwen/?range=7d")
    expect(page.locator("#changes")).to_contain_text("As of")
    socket.push()
    page.get_by_role("button", name="Pause").click()
    # The page looks at its parts once a second.
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 1100))")
    with page.expect_request("**/history?*show=changes"):
        page.get_by_role("button", name="Resume").click()


def test_a_week_is_drawn_though_the_first_load_of_plotly_fails(page, site):
    page.route("**/plotly.min.js", lambda route: route.abort(), times=1)
    page.goto(f"{site.url}/pools/red/qwen/?range=7d")
    expect(page.locator("#history-body .plot svg").first).to_be_attached()
