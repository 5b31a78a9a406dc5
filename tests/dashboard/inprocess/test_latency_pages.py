"""What the Latency and Endpoints tabs say, from a real Prometheus and from captures."""

import re
import time
from pathlib import Path

import pytest

from dashboard.sources.cluster import ClusterSource
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture, reads
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.lab.prometheus import Prometheus
from tests.lab.timings import Pod, answers, epp, vllm, waits

pytestmark = pytest.mark.django_db

START = time.time() // 7200 * 7200 - 7200 + 1.7
SECONDS = 600
PAGE = "/pools/red/qwen/"
PARTS = ("band-times", "pod-times", "latency-charts", "pod-charts")
RELEASED = Path(__file__).parents[2] / "released" / "incident.capture"


@pytest.fixture
def clock():
    return standins.Clock(START + SECONDS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    picker = epp("red").gauge("llm_d_epp_flow_control_pool_saturation", 0.4, inference_pool="qwen")
    answers(waits(picker, 100, {0.005: 2}), 100, 2, 4, first_token=0.35)
    answers(waits(picker, -10, {2: 9, 20: 1}), -10, 10, 9)
    pods = [picker, vllm(Pod("red", "qwen-vllm-0")), vllm(Pod("red", "qwen-vllm-1", lives=(0, 300)), prefill=0.6)]
    server = Prometheus(tmp_path_factory.mktemp("latency-pages"))
    server.fill([line for pod in pods for line in pod.lines(START, SECONDS)])
    with server:
        yield server


@pytest.fixture
def prometheus(server):
    return fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder())


@pytest.fixture
def site(site_on, fed, red, prometheus):
    fed.set_state("ok")
    fed.apply(*red.objects())
    return site_on(ClusterSource(fed, prometheus, QueryBuilder()))


def text(site, path):
    answer = site.get(path)
    assert answer.status_code == 200
    return " ".join(re.sub(r"<[^>]*>", " ", answer.text).replace("&#x27;", "'").split())


def test_the_tables_follow_the_moment_on_screen(site):
    now = text(site, PAGE + "band-times")
    assert "3.80 s 100 ms 200 ms 4.10 s" in now
    assert "They leave out 1 Ready pod with no timings." in now
    assert "1 s to 2.5 s 10 s to 30 s 10 s to 30 s no answer was streamed 9.00 s" in now
    assert "3.80 s 100 ms 400 ms 4.30 s" in text(site, f"{PAGE}band-times?at={START + 200}")
    assert "qwen-vllm-1 – – – – – – –" in text(site, PAGE + "pod-times")
    assert "qwen-vllm-1 100 ms 600 ms 700 ms p95 500 ms to 750 ms" in text(site, f"{PAGE}pod-times?at={START + 200}")


def test_the_bands_have_the_tables_percentile_and_first_token(site, red):
    """The series have fewer bounds than a real EPP's, and only the low band streams no answer."""
    snapshot = site.runtime.clusters[0].source.snapshot_at(START + 200)
    top, *_, low = snapshot.pools[red.key].status.bands
    assert (top.wait_p99, low.wait_p99) == ((0.001, 0.01), (10, 30))
    assert (top.ttft_mean, low.ttft_mean) == pytest.approx((0.35, 9))


def test_the_charts_follow_the_range_on_screen(site):
    assert "qwen-vllm-1" not in text(site, PAGE + "pod-charts?range=2m")
    assert '"name": "\\u2026-1"' in site.get(PAGE + "pod-charts?range=10m").text
    assert "no timings to draw" in text(site, f"{PAGE}pod-charts?range=5m&to={START - 600}")


def test_a_downloaded_capture_shows_the_same_tables_and_charts(site, site_on, tmp_path):
    at = f"?range=5m&at={START + 400}"
    tables = [text(site, PAGE + part + at) for part in PARTS[:2]]
    titles = [re.findall(r'"title": "(.*?)"', site.get(PAGE + part + at).text) for part in PARTS[2:]]
    path = tmp_path / "red.capture"
    path.write_bytes(site.get(PAGE + "capture" + at).content)
    opened = site_on(Recording(capture.read(path), looping=False))
    assert [text(opened, PAGE + part + at) for part in PARTS[:2]] == tables
    assert [re.findall(r'"title": "(.*?)"', opened.get(PAGE + part + at).text) for part in PARTS[2:]] == titles
    assert [len(each) for each in titles] == [14, 6]


@pytest.mark.slow
@pytest.mark.parametrize("part", [*PARTS, "history", "pods"])
def test_a_capture_with_too_many_epp_pods_opens_and_says_why_it_has_no_charts(site_on, part):
    recorded = capture.read(RELEASED)
    facts = recorded.timelines[0].latest
    pods = recorded.fine.namespaces[facts.namespace]
    pods |= {f"former-{number}": pods[facts.replicas[0].name] for number in range(reads.MOST_EPP_PODS)}
    site = site_on(Recording(recorded, looping=False))
    assert "more than the limit of 2,000 EPP pods" in text(site, f"/pools/{facts.key}/{part}")


def test_an_earlier_capture_says_what_it_lacks_and_keeps_its_means(site_on):
    recording = Recording(capture.read(RELEASED), looping=False)
    site = site_on(recording)
    page = f"/pools/{recording.capture.timelines[0].latest.key}/"
    for part in PARTS:
        said = text(site, page + part)
        assert "Timings cannot be read: this capture is from an earlier release" in said
        assert "Scrape" not in said
    assert "Queue wait, mean" in text(site, page + "latency-charts")


@pytest.mark.parametrize("part", PARTS)
def test_a_failing_prometheus_is_named_and_no_figure_is_shown(site, prometheus, monkeypatch, part):
    def fail(*_):
        raise client.PrometheusError("Prometheus answered 503")

    monkeypatch.setattr(prometheus.client, "range", fail)
    monkeypatch.setattr(prometheus.client, "instant", fail)
    assert text(site, PAGE + part).removeprefix("Speed ") == "Timings cannot be read: Prometheus answered 503."


@pytest.mark.parametrize("part", PARTS)
def test_without_a_prometheus_that_is_all_that_is_said(make_site, fed, red, part):
    fed.set_state("ok")
    fed.apply(*red.objects())
    site = make_site()
    site.collect()
    assert text(site, PAGE + part).removeprefix("Speed ") == "Timings need a Prometheus."


def refresh_seconds(site, path):
    return sorted(set(re.findall(r'data-refresh-seconds="(\d+)"', site.get(PAGE + path).text)))


@pytest.mark.parametrize("part", ["history", "latency-charts", "pod-charts"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("range=4h", []),
        ("range=24h", ["30"]),
        ("range=7d", ["300"]),
        ("range=92d", ["300"]),
        (f"range=7d&at={START + 500}", []),
        (f"range=7d&to={START + 500}", []),
    ],
)
def test_a_long_range_up_to_now_refreshes_once_in_each_step(site, part, query, expected):
    assert refresh_seconds(site, f"{part}?{query}") == expected


@pytest.mark.parametrize(
    ("part", "signal"), [("history", "queued_bytes"), ("latency-charts", "wait_bucket"), ("pod-charts", "mean_kv")]
)
def test_a_long_range_with_a_failed_query_is_soon_tried_again(site, prometheus, monkeypatch, part, signal):
    answer = prometheus.client.range

    def refuse_one(query, *times):
        if f'"{signal}"' in query:
            raise client.QueryRefused("too many samples")
        return answer(query, *times)

    monkeypatch.setattr(prometheus.client, "range", refuse_one)
    assert refresh_seconds(site, f"{part}?range=7d") == []


@pytest.mark.parametrize(("length", "span"), [("10m", "2 min"), ("7d", "5 min")])
def test_the_chart_of_tenants_names_the_span_of_its_rates(site, length, span):
    assert f"means of {span}," in site.get(f"{PAGE}history?show=tenants&range={length}").text
