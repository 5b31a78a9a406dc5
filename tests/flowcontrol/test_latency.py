"""Where a request's time goes, read from a real Prometheus whose pods took known times."""

import time
from dataclasses import replace
from urllib.parse import quote_plus

import pytest
from pytest import approx

from dashboard.sources import capturing
from dashboard.sources.recording import Recording
from flowcontrol.captures import capture
from flowcontrol.history import requests
from flowcontrol.history.latency import charts, figures, tables
from flowcontrol.history.latency.series import Series
from flowcontrol.history.latency.timers import Timing
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures.servers import Members
from flowcontrol.prometheus import client, signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.read import read
from flowcontrol.spans import Span
from pools.facts import ModelPod, PoolFacts
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.timings import Pod, answers, epp, sglang, speculating, vllm, waits

START = time.time() // 7200 * 7200 - 7200 + 1.7
SECONDS = 600
AT = START + 400
A, B, C, D = (f"vllm-7c9d6b5f48-{letter * 5}" for letter in "bcdf")
FORMER = "vllm-5d8f7c6b94-zzzzz"


def plain(namespace):
    picker = epp(namespace)
    waits(picker, 100, {0.005: 2})
    answers(picker, 100, 1, 4, first_token=0.35)
    answers(picker, 100, 1, 6)
    waits(picker, -10, {2: 9, 20: 1})
    waits(picker, -10, {60: 50}, outcome="EvictedTTL")
    answers(picker, -10, 10, 9)
    fast = [vllm(Pod(namespace, name)) for name in (A, B, C)]
    return [picker, *fast, vllm(Pod(namespace, D), requests=1, queue=1.5, gap=0.12)]


def scraped_twice(namespace):
    copies = [{"job": "pods"}, {"job": "service", "instance": "10.0.0.1:8000"}, {"twin": "b"}]
    return [
        replace(pod, labels=labels) for pod in plain(namespace) for labels in copies[: 3 if pod.name[0] == "v" else 2]
    ]


PODS = [
    *plain("plain"),
    vllm(Pod("plain", "vllm-large-7c9d6b5f48-bbbbb"), requests=100, queue=9),
    waits(epp("plain", "other-epp-0", pool="other"), 100, {50: 100}),
    *scraped_twice("twice"),
    waits(epp("replicas"), 0, {0.05: 19}),
    waits(epp("replicas", "qwen-epp-1"), 0, {0.7: 1, 90: 2}),
    sglang(Pod("sglang", A), queue=0.15, prefill=0.3, gap=0.035),
    sglang(Pod("unmarked", A), marks_streamed=False),
    speculating(Pod("speculating", A)),
    speculating(Pod("speculating", B), tokens_per_step=1),
    vllm(Pod("underscores", A), prefix="vllm_"),
    vllm(Pod("only-inf", A), bounds=lambda _: ()),
    vllm(Pod("no-buckets", A), bounds=lambda _: None),
    vllm(Pod("some-buckets", A)),
    vllm(Pod("some-buckets", B), bounds=lambda _: None),
    vllm(Pod("mixed", A), gap=0.045),
    sglang(Pod("mixed", B), gap=0.035),
    vllm(vllm(Pod("ports", A), engine=0), engine=1),
    vllm(Pod("ports", A, {"instance": f"{A}:8001"}), requests=4, prefill=0.4, engine=0),
    vllm(Pod("split", A), requests=4, queue=0.1, prefill=0.02),
    vllm(Pod("split", "prefill-0"), requests=2, queue=0.4, prefill=1, gap=0.2),
    *(vllm(Pod("many", f"vllm-7c9d6b5f48-bbb{n:02}"), gap=0.01 * n) for n in range(1, 11)),
    vllm(Pod("gap", A, lives=(0, 150))),
    vllm(Pod("gap", A, lives=(450, SECONDS))),
    vllm(Pod("idle", A), requests=0),
    vllm(Pod("rollout", FORMER, lives=(0, 300))),
    vllm(Pod("rollout", A, lives=(300, SECONDS)), gap=0.06),
]


@pytest.fixture(scope="module")
def prometheus(filled):
    return filled([line for pod in PODS for line in pod.lines(START, SECONDS)])


class Live:
    def __init__(self, prometheus):
        self.prometheus = prometheus

    name, builder = "", QueryBuilder()

    def read(self, request):
        return read(self.prometheus, request)


@pytest.fixture
def live(prometheus):
    return Live(prometheus)


def timeline(namespace):
    pods = [ModelPod(name, True, (8000,), workload="deployment/vllm") for name in (A, B, C, D)]
    if namespace == "split":
        pods.append(ModelPod("prefill-0", True, (8000,), role="prefill"))
    return Timeline(PoolFacts(namespace, "qwen", uid="1", group="inference.networking.k8s.io", pods=tuple(pods)))


def moment(source, namespace, at=AT):
    record = timeline(namespace)
    series = Series(record, source.read(requests.timings_at(record, requests.ALL_TIMINGS, at)), at)
    assert series.failures == []
    return series.at_moment(at)


def engines(source, namespace, at=AT):
    return figures.of_pool(moment(source, namespace, at))


def captured(source, namespace, tmp_path):
    record = timeline(namespace)
    span = Span(START, START + SECONDS)
    path = tmp_path / "pool.capture"
    path.write_bytes(capture.encode(capturing.take(source, [record], span, ends_now=False)))
    return Recording(capture.read(path), looping=False)


@pytest.mark.parametrize("namespace", ["plain", "twice"])
def test_the_first_token_is_split_for_each_band(live, namespace):
    top, unused, batch = tables.bands(moment(live, namespace), [100, 0, -10], has_queue=True)
    engine_queue = (6 * 0.1 + 1.5) / 7
    assert top.stages == approx((0.005, engine_queue, 0.2))
    assert batch.stages == approx((3.8, engine_queue, 0.2))
    assert batch.total == approx(3.8 + engine_queue + 0.2)
    assert (unused.stages, unused.total) == ((None, None, None), None)


def test_a_percentile_is_its_bucket_and_counts_only_dispatched_requests(live):
    assert figures.of_bands(moment(live, "plain"))[-10].wait == Timing(approx(3.8), (1, 2.5), (10, 30), (10, 30))


def test_an_unstreamed_answer_has_no_first_token(live):
    bands = figures.of_bands(moment(live, "plain"))
    assert (bands[100].first_token, bands[100].streamed_share) == (
        Timing(approx(0.35), (0.2, 0.4), (0.2, 0.4), (0.2, 0.4)),
        0.5,
    )
    assert (bands[-10].first_token, bands[-10].streamed_share) == (Timing(), 0)
    assert bands[100].duration == Timing(approx(5), (3, 4), (5, 8), (5, 8))


def test_replicas_count_by_their_requests_and_the_last_bucket_has_no_end(live):
    wait = figures.of_bands(moment(live, "replicas"))[0].wait
    assert wait == Timing(approx((0.95 + 0.7 + 180) / 22), (0.01, 0.1), (60, None), (60, None))


def test_without_engine_series_there_is_no_total(live):
    (row,) = tables.bands(moment(live, "replicas"), [0], has_queue=True)
    assert (row.stages[1:], row.total) == ((None, None), None)


def test_without_flow_control_no_request_waits_in_the_epp(live):
    top, _ = tables.bands(moment(live, "plain"), [], has_queue=False)
    assert top.stages[0] == 0


@pytest.mark.parametrize("namespace", ["plain", "twice"])
def test_the_pool_adds_up_its_own_pods_once(live, namespace):
    times = engines(live, namespace)
    assert (times.prompt_tokens, times.output_tokens, times.preemptions) == approx((700, 350, 0.7))
    assert times.token_gap == Timing(approx((6 * 0.02 + 0.12) / 7), (0.01, 0.025), (0.1, 0.15), (0.1, 0.15))
    assert not times.prefill_is_derived


def test_a_slow_pod_comes_first_and_is_marked(live):
    slow, *others = tables.pods(moment(live, "plain"), timeline("plain").latest.pods, {})
    assert (slow.name, slow.outliers) == (D, {"queue": "high", "token_gap": "high"})
    assert slow.figures == approx({"queue": 1.5, "prefill": 0.2, "token_gap": 0.12})
    assert [(row.name, row.outliers) for row in others] == [(A, {}), (B, {}), (C, {})]


def test_sglang_has_its_prefill_derived_and_its_gpus_counted_once(live):
    times = engines(live, "sglang")
    assert (times.queue, times.prefill, times.prefill_is_derived) == (approx(0.15), approx(0.3), True)
    assert (times.prompt_tokens, times.output_tokens, times.preemptions) == approx((200, 100, 0.2))
    assert times.token_gap == Timing(approx(0.035), (0.03, 0.04), (0.03, 0.04), (0.03, 0.04))


def test_names_may_have_an_underscore_for_their_colon(live):
    times = engines(live, "underscores")
    assert (times.queue, times.token_gap.p95, times.output_tokens) == (approx(0.1), (0.01, 0.025), approx(100))


@pytest.mark.parametrize("namespace", ["only-inf", "no-buckets", "some-buckets"])
def test_without_every_pods_buckets_there_is_a_mean_and_no_percentile(live, namespace):
    assert engines(live, namespace).token_gap == Timing(approx(0.02))


def test_engines_with_different_buckets_are_compared_at_the_bounds_that_they_share(live):
    assert engines(live, "mixed").token_gap == Timing(approx(0.04), (0.025, 0.1), (0.025, 0.1), (0.025, 0.1))


def test_a_pod_is_all_its_ports_and_engines(live):
    times = engines(live, "ports")
    assert (times.output_tokens, times.prefill) == approx((400, 0.3))


def test_a_disaggregated_request_spends_time_in_both_pods_and_counts_once(live):
    times = engines(live, "split")
    assert (times.queue, times.prefill) == approx((0.1 + 0.4 / 2, 0.02 + 1 / 2))
    assert (times.prompt_tokens, times.token_gap.mean) == approx((400, 0.02))


def test_an_idle_pod_has_no_times_and_an_unscraped_one_no_figures(live):
    idle, unscraped, *_ = tables.pods(moment(live, "idle"), timeline("idle").latest.pods, {})
    assert (idle.figures, idle.times.token_gap, idle.times.output_tokens) == ({}, Timing(), 0)
    assert (unscraped.figures, unscraped.times.output_tokens) == ({}, None)


def test_a_replaced_pod_counts_while_it_lived_although_it_is_on_no_record(live):
    assert [server.name for server in moment(live, "rollout", START + 200).servers] == [FORMER]
    assert [server.name for server in moment(live, "rollout", START + 500).servers] == [A]


def test_old_figures_are_not_current(live):
    instant = moment(live, "plain", START + SECONDS + 100)
    assert (figures.of_bands(instant), instant.servers) == ({}, [])


@pytest.mark.parametrize("second", [400, SECONDS])
def test_a_capture_gives_the_same_figures_and_holds_no_other_pool(live, tmp_path, second):
    recording = captured(live, "plain", tmp_path)
    kept, read = moment(recording, "plain", START + second), moment(live, "plain", START + second)
    assert figures.of_bands(kept)[-10].wait == Timing(approx(3.8), (1, 2.5), (10, 30), (10, 30))
    assert figures.of_pool(kept).output_tokens == approx(figures.of_pool(read).output_tokens)
    timed = {pod for (_, pod), target in recording.capture.fine.targets() if requests.TIMING_TABLES & target.keys()}
    assert timed == {"qwen-epp-0", A, B, C, D}


def drawn(source, namespace, draw=charts.of_pool, start=START, end=START + SECONDS):
    record = timeline(namespace)
    asked = requests.timings(record, requests.ALL_TIMINGS, Span(start, end))
    return draw(Series(record, source.read(asked), end), start, end, asked.step)


def at(found, title, time=AT):
    """Each line of a chart at a time, as its value or its bucket."""
    index = max(index for index, each in enumerate(found.times) if each <= time)
    (chart,) = [chart for chart in found.charts if chart.title == title]
    return {line.name: (line.low[index], line.high[index]) if line.low else line.values[index] for line in chart.lines}


def titles(found):
    return {chart.title for chart in found.charts}


@pytest.mark.parametrize("kept", [False, True])
def test_charts_show_what_the_tables_do(live, tmp_path, kept):
    found = drawn(captured(live, "plain", tmp_path) if kept else live, "plain")
    stages = {"EPP's queue": (0.01 + 38) / 12, "engine's queue": 0.3, "prefill": 0.2}
    assert at(found, "Time to first token by stage, mean") == approx(stages, rel=1e-3)
    assert at(found, "Wait in the EPP's queue, p95") == {"band 100": (0.001, 0.01), "band -10": (10, 30)}
    assert at(found, "Time to first token, streamed, p50") == {"band 100": (0.2, 0.4)}
    assert at(found, "Inter-token latency") == {
        "p50": (0.01, 0.025),
        "p95": (0.1, 0.15),
        "p99": (0.1, 0.15),
        "mean": 0.03429,
    }
    assert at(found, "Tokens") == {"output": 350, "prompt": 700}
    assert "Wait in the EPP's queue, mean" not in titles(found)


def test_a_percentile_beyond_the_last_bound_is_drawn_at_it_with_no_top(live):
    found = drawn(live, "replicas")
    assert at(found, "Wait in the EPP's queue, p95") == {"band 0": (60, None)}
    assert "Time to first token by stage, mean" not in titles(found)


def test_a_histogram_without_buckets_is_drawn_as_a_mean_and_says_so(live):
    notes = {chart.title: chart.note for chart in drawn(live, "only-inf").charts}
    assert notes["Inter-token latency, mean"] == "No buckets for percentiles."
    assert notes["Time to first token by stage, mean"] == "Not measured: EPP's queue."


def test_a_long_range_misses_no_request_and_counts_no_replaced_pod_twice(live, prometheus):
    # With steps of under two minutes, VictoriaMetrics counts a pod and its successor in full for that long.
    hours = 12 if prometheus.builder.is_victoria else 6
    found = drawn(live, "rollout", start=START - hours * 3600, end=START + 3600)
    ((output, _),) = [chart.lines for chart in found.charts if chart.title == "Tokens"]
    assert max(filter(None, output.values)) <= 115
    assert tokens_drawn(live, hours=24) == approx(350 * SECONDS, rel=0.1)


def tokens_drawn(live, hours):
    found = drawn(live, "plain", start=START - (hours - 1) * 3600, end=START + 3600)
    ((output, _),) = [chart.lines for chart in found.charts if chart.title == "Tokens"]
    return sum(filter(None, output.values)) * found.seconds_per_point


def test_a_pod_that_ended_is_not_drawn_for_a_step_more(live):
    # Each length has another step, and so another distance from the last scrape to the next point.
    assert max(tokens_drawn(live, hours) for hours in range(25, 40)) < 350 * SECONDS * 1.1


def test_a_gap_in_the_scrapes_is_a_gap_in_the_charts(live):
    found = drawn(live, "gap")
    outputs = [at(found, "Tokens", START + second)["output"] for second in (145, 200, 400, 590)]
    assert outputs == [100, None, None, 100]


def test_sglangs_first_token_is_that_of_streamed_answers(live):
    times = engines(live, "sglang")
    assert (times.first_token.mean, times.first_token.p95) == (approx(0.45), (0.4, 0.6))
    assert not times.lacks_first_token


def test_a_first_token_that_may_be_the_fiftieth_is_left_out(live):
    times = engines(live, "unmarked")
    assert (times.first_token, times.prefill, times.token_gap.mean) == (Timing(), None, approx(0.02))
    found = drawn(live, "unmarked")
    assert "50th token" in found.charts[0].note
    assert [title for title in titles(found) if title.startswith("First token in the engine")] == []


def test_the_time_of_a_step_is_shared_among_its_tokens(live):
    several, one = (figures.of_server(server).token_gap for server in moment(live, "speculating").servers)
    assert (several, one) == (Timing(approx(0.02)), Timing(approx(0.02), (0.01, 0.025), (0.01, 0.025), (0.01, 0.025)))
    (chart,) = [chart for chart in drawn(live, "speculating").charts if chart.title.startswith("Inter-token")]
    assert (chart.title, "several tokens" in chart.note) == ("Inter-token latency, mean", True)


@pytest.mark.parametrize(("namespace", "seconds"), [("speculating", 0.02), ("sglang", 0.035)])
def test_findings_and_causes_go_by_the_time_of_a_token(prometheus, namespace, seconds):
    target = reading.between(prometheus, AT - 60, AT, [signals.SERVERS, signals.PACE]).namespaces[namespace][A]
    assert target[TableName.SERVERS].value(Signal.SERVER_TOKEN_SECONDS) == approx(seconds, rel=0.02)
    pace = target[TableName.PACE]
    assert pace.value(Signal.GAP_SECONDS) / pace.value(Signal.GAPS) == approx(seconds)


def test_of_many_pods_the_slowest_are_drawn(live):
    found = drawn(live, "many", charts.of_pods)
    assert at(found, "Inter-token latency, mean") == approx({f"…-bbb{n:02}": 0.01 * n for n in range(3, 11)})
    assert found.charts[0].note == "The 8 highest of 10 pods."


@pytest.mark.parametrize(
    ("failing", "left_out", "instead"),
    [
        (
            "num_preemptions_total",
            {"Tokens", "Preemptions", "Inter-token latency, mean", "Prompt tokens found in the prefix cache"},
            set(),
        ),
        ("request_prefill_time", {"Time to first token by stage, mean", "Inter-token latency, mean"}, set()),
        ("inter_token_latency_seconds_bucket", set(), {"Inter-token latency, mean"}),
        (
            "llm_d_epp_request_duration_seconds_bucket",
            {f"End-to-end latency, p{each}" for each in (50, 95, 99)},
            {"End-to-end latency, mean"},
        ),
    ],
)
def test_a_chart_fails_alone(live, monkeypatch, failing, left_out, instead):
    whole = titles(drawn(live, "plain"))
    answer = live.prometheus.client.range

    def refuse(query, *span):
        if failing in query:
            raise client.QueryRefused("too many samples")
        return answer(query, *span)

    monkeypatch.setattr(live.prometheus.client, "range", refuse)
    found = drawn(live, "plain")
    assert (set(found.unread), titles(found) - whole) == (left_out, instead)
    assert len(found.charts) >= len(whole) - len(left_out)


@pytest.mark.parametrize("query", requests.ALL_TIMINGS, ids=lambda query: query.name)
def test_a_query_fits_the_url_limit_of_common_proxies(query):
    site = QueryBuilder(selector='cluster="production-europe-west4"').within(["inference-production"])
    epps = site.of_pods(f"llama-3-3-70b-instruct-epp-5d8f7c6b94-bbbb{n}" for n in range(3))
    servers = site.of_pods_starting(f"llama-3-3-70b-instruct-vllm-{role}" for role in ("prefill", "decode"))
    texts = query.texts(epps if query in signals.EPP_TIMINGS else servers)
    assert len(texts) <= 2
    assert all(len(quote_plus(text)) < 8000 and "llama-3-3-70b" in text for text in texts)


def test_a_former_pod_of_the_same_template_counts_though_its_owner_is_not_known():
    pool = manifests.Pool("llm", pods=0)
    pod = manifests.pod("llm", "qwen-7d9f8b6c5d-a1b2c", {"app": "qwen"})
    members = Members(facts_for(pool, pod).pods)
    names = ("qwen-7d9f8b6c5d-eee00", "qwen-6c5d7d9f8b-eee00", "qwen-other")
    assert [members.role_of(name) is not None for name in names] == [True, False, False]
