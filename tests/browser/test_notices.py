"""What an open page says when a source is missing, or goes away."""

from playwright.sync_api import expect

from tests.lab.poolwatch import Server
from tests.lab.proxies import FaultyProxy, refusing


def test_no_cluster_is_not_called_live(page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("#connection")).to_have_text("No cluster")
        expect(page.locator("#connection")).to_have_class("badge warning")


def test_no_prometheus_is_not_called_live(page, cluster, pool, serve):
    cluster.apply(*pool.objects())
    page.goto(serve().url)
    expect(page.locator("#connection")).to_have_text("No Prometheus")
    expect(page.locator("#connection")).to_have_class("badge warning")
    expect(page.locator("#sources")).to_contain_text("--prometheus-url URL")


def test_a_prometheus_that_answers_in_part_is_not_called_live(page, epp, serve, prometheus):
    with FaultyProxy(prometheus.url) as proxy:
        page.goto(serve("--prometheus-url", proxy.url).url)
        expect(page.locator("#connection")).to_have_text("Live")
        proxy.fault = refusing(lambda query: '"outcomes"' in query, status=503)
        expect(page.locator("#connection")).to_have_text("Slow or partial")
        expect(page.locator("#connection")).to_have_class("badge warning")
        expect(page.locator("#sources")).to_contain_text("Check the load and the limits of Prometheus")


def test_what_if_keeps_the_last_reading_through_an_outage_and_says_so(page, epp, pool, serve, prometheus):
    epp.saturation = 0.6
    server = serve("--prometheus-url", prometheus.url)
    url = f"{server.url}/what-if/?pool={pool.key}"
    page.goto(url)
    page.get_by_text("Each band's ceiling, and which EPP builds would start").click()
    field = page.locator("#saturation")
    expect(field).to_have_value("0.60")

    prometheus.stop()
    expect(page.locator("#sources")).to_contain_text("Prometheus is down")
    expect(page.locator("#answer")).to_contain_text("at the last known one, 0.60")
    expect(page.get_by_label("Candidate bands").locator("tbody tr").last).to_contain_text("gated")
    expect(field).to_have_value("")
    expect(field).to_have_attribute("placeholder", "0.60 last known")

    epp.saturation = 0.3
    prometheus.start()
    expect(field).to_have_value("0.30")
    expect(page.locator("#sources")).not_to_contain_text("Prometheus is down")
    expect(page.get_by_label("Follow the live value")).to_be_checked()
    assert page.url == url
