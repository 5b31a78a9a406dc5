"""The pool page and the fleet, as someone on call uses them."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from django.conf import settings
from playwright.sync_api import expect

from dashboard import times
from flowcontrol.captures import capture
from tests.browser.pushing import Socket, pulse
from tests.lab import manifests

INCIDENT = "/pools/assistant/qwen3-32b/"
# MARGIN in static/charts/plots.js.
AXIS_LEFT, AXIS_RIGHT = 76, 12
PHONE = {"width": 380, "height": 800}


@pytest.fixture
def page(page):
    """Without Plotly, which takes seconds to load and only draws."""
    page.context.route("**/plotly.min.js", lambda route: route.abort())
    return page


@pytest.fixture(scope="module")
def end():
    """A whole second at which the demo has figures, and which its looping clock never goes back to."""
    return int(capture.read(settings.DEMO_CAPTURE).end) - 45


def asked(url, name):
    return times.parse_time(parse_qs(urlsplit(url).query)[name][0])


def charts(page):
    return json.loads(page.locator("#history .joined + script").text_content())


def point_at(page, time, figure=0):
    """The place on the screen of a time in one of the main charts."""
    plot = page.locator("#history .plot").nth(figure)
    plot.scroll_into_view_if_needed()
    box, shown = plot.bounding_box(), charts(page)
    share = (time - shown["start"]) / (shown["end"] - shown["start"])
    return box["x"] + AXIS_LEFT + share * (box["width"] - AXIS_LEFT - AXIS_RIGHT), box["y"] + box["height"] / 2


def expect_shared_as_of(page, moment):
    # A page that has just been travelled to shows its buttons before its scripts have run.
    page.wait_for_load_state()
    page.get_by_role("button", name="Copy incident summary").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").splitlines()[0].endswith(times.iso(moment))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download capture").click()
    assert capture.read(download.value.path()).end == moment


def travel_to(page, moment):
    page.get_by_text("Other time").click()
    page.get_by_label("Moment", exact=True).fill(times.iso(moment).removesuffix("Z").removesuffix(":00"))
    page.get_by_role("button", name="Travel").click()


def test_the_first_screen_has_the_cause_the_step_the_ladder_and_the_chart(page, demo):
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto(demo.url + INCIDENT)
    for part in (
        "#impact",
        ".figures",
        ".leads .what",
        ".leads > .step",
        ".ladder",
        "#history .plot >> nth=1",
        ".mark >> nth=0",
    ):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.locator("main").inner_text().count("The pool is overloaded") == 1
    expect(page.locator(".band th b")).to_have_text(["interactive", "standard", "batch"])
    expect(page.locator(".band .badge")).to_have_text(["metered", "starved", "starved"])

    page.locator(".band .badge").first.focus()
    expect(page.get_by_role("tooltip")).to_contain_text("Gated, but still served")
    page.get_by_text("Ceiling", exact=True).hover()
    expect(page.get_by_role("tooltip")).to_contain_text("computes it from the config")


def test_a_paused_page_is_shared_as_it_stands_on_any_tab(page, demo):
    socket = Socket(page)
    page.goto(demo.url + INCIDENT)
    socket.push(later=-60)
    page.get_by_role("button", name="Pause").click()
    with page.expect_request("**/pods?*") as pods:
        page.get_by_role("link", name="Endpoints").click()
    assert asked(pods.value.url, "at") == pulse(page)
    expect(page.locator("#connection")).to_have_text("Paused")
    expect_shared_as_of(page, pulse(page))


def test_a_paused_page_has_the_figures_of_its_summary(page, demo):
    socket = Socket(page)
    page.goto(demo.url + INCIDENT)
    socket.push(later=-100)
    with page.expect_response("**/moment?*"):
        page.get_by_role("button", name="Pause").click()
    summary = demo.get(f"{INCIDENT}summary?at={pulse(page)}").text
    saturation = re.search(r"[Ss]aturation:? (\d[\d.]*\d)", summary)[1]
    expect(page.locator("#ladder")).to_contain_text(f"saturation {saturation}")
    queued = re.findall(r"([\d,]+) queued", summary)
    assert len(queued) == 3
    for count in queued:
        expect(page.locator("#ladder")).to_contain_text(count)
    travelled = page.context.new_page()
    travelled.goto(f"{demo.url}{INCIDENT}?at={pulse(page)}")
    assert page.locator("#ladder").inner_text() == travelled.locator("#ladder").inner_text()


def test_a_pause_that_was_not_answered_leaves_no_mark_once_resumed(page, demo):
    page.goto(demo.url + INCIDENT)
    page.route("**/moment?*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#paused-moment")).to_have_attribute("data-unanswered", "old")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("[data-unanswered]")).to_have_count(0)


def test_a_part_that_is_busy_or_behind_a_failing_proxy_asks_again_while_paused(page, demo):
    answers = [
        {"status": 200, "body": "<p>Busy</p>", "headers": {"Retry-After": "3"}},
        {"status": 502, "body": "<h1>Bad gateway</h1>"},
    ]
    page.goto(demo.url + INCIDENT)
    page.get_by_role("button", name="Pause").click()
    page.route("**/pods?*", lambda route: route.fulfill(**answers.pop(0)) if answers else route.continue_())
    page.get_by_role("link", name="Endpoints").click()
    expect(page.locator("#pods")).to_have_text("Busy")
    expect(page.locator("#pods")).to_have_attribute("data-unanswered", re.compile("old|other"))
    assert "Bad gateway" not in page.locator("main").text_content()
    expect(page.locator("#pods table").first).to_be_visible()


def test_a_zoom_moves_the_whole_page_and_so_does_travel_within_it(page, demo, end):
    page.goto(demo.url + INCIDENT)
    page.mouse.move(*point_at(page, end - 200))
    page.mouse.down()
    page.mouse.move(*point_at(page, end - 60), steps=2)
    page.mouse.up()
    expect(page.locator(".travel")).to_be_visible()
    assert pulse(page) == asked(page.url, "to") == pytest.approx(end - 60, abs=20)
    expect_shared_as_of(page, pulse(page))

    travel_to(page, end - 120)
    page.wait_for_url(re.compile("at="))
    assert asked(page.url, "from") == pytest.approx(end - 200, abs=20)
    expect_shared_as_of(page, end - 120)


def test_back_returns_to_the_range_and_the_tab_before_and_stays_live(page, demo):
    def expect_range(seconds):
        script = "document.querySelector('#history .joined + script')?.textContent"
        page.wait_for_function(f"() => (({{start, end}}) => end - start)(JSON.parse({script} ?? '{{}}')) === {seconds}")

    page.goto(f"{demo.url}{INCIDENT}?range=15m")
    page.get_by_role("link", name="6h").click()
    expect_range(6 * 3600)
    page.get_by_role("link", name="Config").click()
    expect(page).to_have_url(f"{demo.url}{INCIDENT}config/?range=6h")
    expect(page.locator("#ladder")).to_be_hidden()
    page.go_back()
    expect(page.locator("#ladder")).to_be_visible()
    page.go_back()
    expect_range(900)
    expect(page.get_by_role("link", name="15m")).to_have_attribute("aria-current", "true")
    expect(page.locator("#connection")).to_have_text("Recording")


def test_a_swipe_on_a_chart_scrolls_and_a_tap_reads_a_value(browser, demo, end):
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(demo.url + INCIDENT)
        expect(page.locator("#history .plot svg").first).to_be_attached()
        x, y = point_at(page, end)
        scrolled = page.evaluate("scrollY")
        touch = phone.new_cdp_session(page)
        for kind, rise in (("touchStart", 0), ("touchMove", 40), ("touchMove", 90), ("touchMove", 90)):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]})
            page.wait_for_timeout(100)
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function(f"() => scrollY > {scrolled}")
        expect(page.locator("#readout")).to_be_hidden()

        plot = page.locator("#history .plot").first
        plot.tap(position={"x": x - plot.bounding_box()["x"], "y": 40})
        expect(page.locator("#readout")).to_contain_text(re.compile(r"saturation\d"))
        assert page.url == demo.url + INCIDENT
        page.get_by_role("button", name="Go to this moment").tap()
        expect(page.locator(".travel")).to_be_visible()


def test_a_finding_that_is_being_read_outlasts_a_lapse(page, demo):
    socket = Socket(page)
    page.goto(demo.url + INCIDENT)
    whole = page.locator("#headline").inner_html()
    without = re.sub(r'(<div id="findings">).*', r"\1</div></div>", whole, flags=re.S)
    finding = page.locator(".consequence").last
    finding = page.locator(f'[id="{finding.get_attribute("id")}"]')
    summary = finding.locator("summary").first
    summary.press("Enter")
    finding.locator("li").first.select_text()
    selected = page.evaluate("getSelection().toString()")

    for headline, gone in ((without, 1), (whole, 0)):
        socket.push(headline=headline)
        expect(page.locator(".finding[data-gone]")).to_have_count(gone)
        expect(finding.locator("li").first).to_be_visible()
        expect(summary).to_be_focused()
        assert page.evaluate("getSelection().toString()") == selected != ""

    socket.push(headline=without)
    summary.click()
    page.locator("h1").click(position={"x": 200, "y": 5})
    expect(page.locator(".finding")).to_have_count(0)


def test_history_moves_on_under_the_pointer_and_a_selection_stays_on_its_change(page, demo, end):
    def as_of(moment):
        return lambda route: route.fulfill(response=route.fetch(url=f"{route.request.url}&to={moment}"))

    socket = Socket(page)
    page.route("**/history?*", as_of(end - 150))
    page.goto(demo.url + INCIDENT)
    socket.push()
    page.get_by_text("Findings raised and cleared").click()
    rows = page.locator(".change:visible")
    row = page.locator(f'[id="{rows.first.get_attribute("id")}"]')
    row.locator("a").select_text()
    selected, count = page.evaluate("getSelection().toString()"), rows.count()
    page.mouse.move(*point_at(page, end - 200))
    expect(page.locator("#readout")).to_be_visible()

    page.route("**/history?*", as_of(end))
    socket.push(later=15)
    expect(rows).not_to_have_count(count)
    page.wait_for_function(f"() => document.querySelector('#history script').text.includes('\"end\": {end}')")
    assert page.evaluate("getSelection().toString()") == selected
    assert row.evaluate("row => row.contains(getSelection().anchorNode)")


def test_a_click_on_the_strip_and_a_link_in_changes_go_to_their_time_and_keep_the_range(page, demo, end):
    page.goto(f"{demo.url}{INCIDENT}?range=5m&at={end}")
    page.mouse.click(*point_at(page, end - 20, figure=1))
    page.wait_for_url(re.compile("to="))
    assert asked(page.url, "at") == pytest.approx(end - 20, abs=2)

    page.get_by_text("Findings raised and cleared").click()
    link = page.locator(".change a:visible").first
    changed = times.parse_time(link.locator("time").get_attribute("datetime"))
    link.click()
    page.wait_for_url(lambda url: asked(url, "at") == changed + 1)
    assert (charts(page)["start"], charts(page)["end"]) == (end - 300, end)


def test_switching_to_utc_keeps_the_instant_in_the_time_field(browser, demo, end):
    with browser.new_context(timezone_id="Asia/Kolkata") as abroad:
        abroad.route("**/plotly.min.js", lambda route: route.abort())
        page = abroad.new_page()
        page.goto(demo.url + INCIDENT)
        moment = end - end % 60 - 1
        page.get_by_text("Other time").click()
        field = page.get_by_label("Moment", exact=True)
        field.fill(times.iso(moment + 5.5 * 3600).removesuffix("Z"))
        page.get_by_role("button", name="Local time").click()
        expect(field).to_have_value(times.iso(moment).removesuffix("Z"))
        page.get_by_role("button", name="Travel").click()
        page.wait_for_url(re.compile("at="))
        assert asked(page.url, "at") == moment


def test_a_range_chosen_while_cut_off_is_not_passed_off_as_shown_and_comes_later(page, demo):
    page.goto(demo.url + INCIDENT)
    expect(page.locator("#history .joined")).to_be_visible()
    page.route("**/history?*", lambda route: route.abort())
    page.get_by_role("link", name="1h").click()
    expect(page.locator("#history .joined")).to_be_hidden()
    said = page.locator("#history-body").evaluate("part => getComputedStyle(part, '::before').content")
    assert "your choice is not shown" in said
    page.unroute("**/history?*")
    expect(page.locator("#history .joined")).to_be_visible()
    assert charts(page)["end"] - charts(page)["start"] == 3600


def test_a_filter_chosen_while_cut_off_is_applied_later(page, demo):
    filtered = re.compile("namespace=assistant")
    page.goto(demo.url)
    page.route(filtered, lambda route: route.fulfill(status=502, body="Bad Gateway"))
    page.get_by_label("Namespace").select_option("assistant")
    expect(page.locator(".fleet")).to_be_hidden()
    page.unroute(filtered)
    expect(page.locator(".fleet tbody th:visible")).to_have_text(["assistant/qwen3-32b"])


def test_a_search_while_paused_stays_at_the_paused_moment(page, demo):
    socket = Socket(page)
    page.goto(demo.url)
    socket.push(later=-60)
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Search pools").fill("assistant")
    page.wait_for_url("**/?q=assistant&namespace=")
    then = demo.get(f"/api/v1{INCIDENT[:-1]}?at={pulse(page)}").json()
    queued = sum(band["queued"] for band in then["bands"])
    expect(page.locator('.fleet [data-label="Queued"]')).to_have_text([str(queued)])


def test_the_fleet_gives_whole_reasons_finds_their_words_and_has_a_legend(page, demo):
    page.set_viewport_size({"width": 1080, "height": 900})
    page.goto(demo.url)
    reason = page.locator('[id="pool:assistant:qwen3-32b"] .reason')
    assert reason.bounding_box()["width"] > 800
    assert reason.evaluate("cell => cell.scrollHeight <= cell.clientHeight && cell.scrollWidth <= cell.clientWidth")
    page.get_by_label("Search pools").fill("demand holds interactive starved")
    page.wait_for_url("**q=demand*")
    expect(reason).to_be_visible()
    expect(page.locator(".fleet tr.ok")).to_have_count(0)
    page.get_by_text("Legend").click()
    expect(page.locator("#legend").get_by_text("Gated and not served")).to_be_visible()


def test_an_unknown_pool_has_a_reason_and_its_long_namespace_fits_a_phone(page, cluster, watcher):
    pool = manifests.Pool("n" * 63)
    cluster.apply(*pool.objects())
    page.set_viewport_size(PHONE)
    page.goto(f"{watcher.url}/?namespace={pool.namespace}")
    expect(page.locator(".fleet tr.unknown .reason")).to_contain_text(re.compile("Prometheus|saturation"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.locator(".fleet tbody a").click()
    for tab in ("Overview", "Endpoints", "Config", "Routing"):
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_text("Loading…").locator("visible=true")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_outcomes_of_one_band_differ_in_colour_and_a_long_range_has_both_dates(page, demo, end):
    def all_in_one_band(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().replace('"priority": -10', '"priority": 0'))

    page.route("**/history?*", all_in_one_band)
    page.goto(f"{demo.url}{INCIDENT}?at={end}")
    swatches = page.locator("#history figure", has_text="Lost, by outcome").locator(".swatch")
    expect(swatches.nth(1)).to_be_visible()
    colours = swatches.evaluate_all("all => all.map(swatch => swatch.style.borderColor)")
    assert len(set(colours)) == len(colours)

    page.get_by_role("link", name="24h").click()
    dates = [times.iso(time)[:10] for time in (end - 86_400, end)]
    expect(page.locator("#history .span").first).to_have_text(re.compile(f"{dates[0]} .* to {dates[1]} "))
