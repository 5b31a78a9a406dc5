import gzip
import json
import math
from pathlib import Path

import pytest

from flowcontrol.forecast import fit, load_tests, workload_files
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS

REPORTS = Path(__file__).parents[1] / "recordings/load-tests"
STAGES = [f"inference-perf-stage-{number}.json" for number in range(3)]
BASE, PER_SEQUENCE, PER_PROMPT_TOKEN = 0.020, 0.002, 0.0001
"""Of the mock that the reports were made against."""
VLLM_ROW = (8, 4, 500, 101, 0.25, 1.75, 2)


def report(*names):
    files = [REPORTS / name for name in names]
    return "".join(
        gzip.decompress(file.read_bytes()).decode() if file.suffix == ".gz" else file.read_text() for file in files
    )


def vllm(without=(), **changes):
    run = {
        "num_prompts": 100,
        "request_rate": "inf",
        "completed": 100,
        "failed": 0,
        "total_input_tokens": 50_000,
        "total_output_tokens": 10_100,
        "request_throughput": 4.0,
        "mean_ttft_ms": 250.0,
        "mean_tpot_ms": 20.0,
        "mean_itl_ms": 60.0,
        "mean_e2el_ms": 2000.0,
    }
    return json.dumps({key: value for key, value in (run | changes).items() if key not in without})


def figures(text):
    """Running, rate, prompt, output, prefill, decode and latency, for each row."""
    return [pytest.approx(tuple(row.model_dump().values()), rel=2e-3) for row in load_tests.parse(text)]


def refusal(text):
    with pytest.raises(WorkloadError) as caught:
        load_tests.parse(text)
    return str(caught.value)


def sweep_with_errors(*counts):
    sweep = json.loads(report("guidellm-sweep.json.gz"))
    for benchmark, count in zip(sweep["benchmarks"], counts, strict=True):
        benchmark["metrics"]["request_totals"]["errored"] = count
    return json.dumps(sweep)


@pytest.mark.parametrize(
    ("text", "expected"), [("{}", True), ("\r\n\t [1", True), ("running,{", False), ("", False), (" \n", False)]
)
def test_json_is_told_by_its_first_character(text, expected):
    assert load_tests.is_json(text) is expected


@pytest.mark.parametrize("above", ["```json", "// run 3"])
def test_a_line_above_the_json_is_named(above):
    with pytest.raises(WorkloadError, match=r"not valid JSON.*line 1 column 1"):
        workload_files.parse_engine(f"{above}\n{vllm()}")


@pytest.mark.parametrize(
    ("concurrency", "row"),
    [
        (2, (1.996, 2.232, 128, 32, 0.1538, 0.7402, 0.894)),
        (6, (5.983, 4.265, 128, 32, 0.3706, 1.032, 1.403)),
        (16, (15.5, 5.916, 128, 32, 0.6318, 1.988, 2.62)),
    ],
)
def test_real_results_of_vllm_are_read_with_or_without_their_latency(shared, concurrency, row):
    text = (shared / f"recordings/load-tests/vllm-bench-{concurrency}.json").read_text()
    assert figures(text) == [row]
    run = json.loads(text)
    del run["mean_e2el_ms"]
    assert figures(json.dumps(run)) == [row]


@pytest.mark.parametrize(
    "text",
    [
        vllm(),
        vllm(request_rate=math.inf),
        vllm(ttfts=[0.25] * 100, itls=[[0.02] * 100] * 100, generated_texts=["}\n{\u2028"] * 100, errors=[""] * 100),
        vllm(without=["failed"]),
        vllm(num_prompts=1000),
    ],
    ids=["plain", "bare infinity", "detailed", "older", "short data set"],
)
def test_vllms_result_becomes_a_row(text):
    assert figures(text) == [VLLM_ROW]


def test_without_vllms_latency_each_token_after_the_first_takes_the_time_per_token():
    assert figures(vllm(without=["mean_e2el_ms"])) == [(9, 4, 500, 101, 0.25, 2, 2.25)]


@pytest.mark.parametrize("layout", ["{}\n{}", "\r\n{}\r\n\r\n{}\r\n", "{}{}", "[{}, {}]"])
def test_results_may_follow_one_another(layout):
    text = layout.format(vllm(), vllm(request_throughput=1))
    assert figures(text) == [VLLM_ROW, (2, 1, 500, 101, 0.25, 1.75, 2)]


def test_each_benchmark_of_a_sweep_is_a_row():
    assert figures(report("guidellm-sweep.json.gz")) == [
        (0.9955, 1.226, 128, 35.25, 0.0388, 0.773, 0.8118),
        (12.09, 7.166, 128, 30.65, 0.1834, 1.505, 1.688),
        (6.193, 5.261, 128, 31.05, 0.0672, 1.11, 1.177),
    ]


def test_requests_that_the_end_of_a_run_cut_off_are_not_failures():
    rows = load_tests.parse(report("guidellm-timed.json.gz"))
    assert [row.running for row in rows] == pytest.approx([2, 6, 16], rel=0.07)


def test_each_stage_of_inference_perf_is_a_row():
    assert figures(report(*STAGES)) == [
        (1.899, 2.158, 128, 34.44, 0.0555, 0.8247, 0.8802),
        (5.725, 5.102, 128, 32.38, 0.0763, 1.046, 1.122),
        (14.62, 8.104, 128, 31.11, 0.1273, 1.677, 1.804),
    ]


def test_the_servers_count_of_tokens_wins_over_the_callers():
    stage = json.loads(report(STAGES[0]))
    stage["successes"]["output_len"]["mean"] = 99
    assert load_tests.parse(json.dumps(stage))[0].output_tokens == 34.4375


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("guidellm-0.3.json.gz", (5.962, 5.283, 128.1, 32, 0.1214, 1.007, 1.129)),
        ("inference-perf-0.4.json", (4.029, 3.161, 133, 33.95, 0.0677, 1.207, 1.275)),
    ],
)
def test_older_versions_are_read(name, row):
    assert figures(report(name)) == [row]


@pytest.mark.parametrize("names", [["guidellm-sweep.json.gz"], ["guidellm-timed.json.gz"], STAGES], ids=lambda n: n[0])
def test_the_fit_recovers_the_mocks_costs(names):
    engine = fit.fit(load_tests.parse(report(*names)))
    assert engine.base == pytest.approx(BASE, rel=0.1)
    assert engine.per_sequence == pytest.approx(PER_SEQUENCE, rel=0.25)
    # The cost of a prompt is not checked alone: the time to the first token also holds the rest of the step under way.
    slowing = engine.per_sequence + engine.per_prompt_token * 128 / 32
    assert slowing == pytest.approx(PER_SEQUENCE + PER_PROMPT_TOKEN * 128 / 32, rel=0.2)


def test_a_few_failures_are_in_none_of_the_means():
    text = vllm(completed=95, failed=5, total_input_tokens=95 * 500, total_output_tokens=95 * 101)
    assert figures(text) == [VLLM_ROW]


def test_a_sweep_leaves_out_its_failed_runs():
    rows = load_tests.parse(sweep_with_errors(0, 2, 1))
    assert [row.running for row in rows] == pytest.approx([0.9955, 6.193], rel=1e-3)
    assert figures(f"{vllm(completed=0, failed=100)}\n{vllm()}") == [VLLM_ROW]


def test_a_sweep_of_only_failed_runs_is_refused():
    assert refusal(sweep_with_errors(2, 5, 20)) == (
        "none of its 3 runs is usable; run 1: 2 of 22 requests failed, which is over 5%"
    )


def test_a_malformed_run_is_named_and_not_left_out():
    assert refusal(vllm() + vllm(without=["request_throughput"])) == "run 2: request_throughput is missing"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("guidellm-unstreamed.json.gz", "need streamed answers; leave streaming on"),
        ("inference-perf-unstreamed.json", "need streamed answers; set api.streaming to true"),
        ("inference-perf-failed.json", "no request succeeded"),
        ("inference-perf-summary.json", "may mix several loads; give the stage_N_lifecycle_metrics.json files"),
        ("inference-perf-requests.json", "single requests; give the stage_N_lifecycle_metrics.json files"),
    ],
)
def test_real_reports_that_hold_no_row_are_refused(name, cause):
    assert cause in refusal(report(name))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"completed": 94, "failed": 6}, "6 of 100 requests failed, which is over 5%"),
        ({"completed": 94, "without": ["failed"]}, "6 of 100 requests failed"),
        ({"completed": 0, "failed": 100, "mean_ttft_ms": 0}, "no request succeeded"),
        ({"without": ["mean_ttft_ms"]}, "keep ttft in --percentile-metrics"),
        ({"mean_ttft_ms": 0}, "no times to the first token"),
        ({"without": ["mean_e2el_ms", "mean_tpot_ms"]}, "mean_tpot_ms is missing"),
        ({"ramp_up_strategy": "linear"}, "a ramp-up mixes several loads"),
        ({"mean_e2el_ms": 100}, "the latency of 0.1 s is less than the 0.25 s to the first token"),
        ({"total_output_tokens": 0}, "output_tokens: Input should be greater than or equal to 1"),
        ({"request_throughput": 1e308}, "running: Input should be a finite number"),
    ],
)
def test_runs_that_make_no_row_are_refused(changes, cause):
    assert cause in refusal(vllm(**changes))


@pytest.mark.parametrize("key", ["completed", "failed", "request_throughput", "mean_ttft_ms", "mean_e2el_ms"])
@pytest.mark.parametrize(
    "value", [math.nan, math.inf, -1, "4", True, False, [4], {}, pytest.param(10**400, id="huge")], ids=repr
)
def test_a_wrong_number_is_named(key, value):
    assert refusal(vllm(**{key: value})).startswith(f"{key}: Input should be")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"completed": 3', "not valid JSON: Expecting ',' delimiter: line 1 column 16"),
        (vllm() + "\nDone.", "not valid JSON: Expecting value: line 2 column 1"),
        ("[" * 100_000, "nested too deeply"),
        ("[" + "9" * 5000 + "]", "too many digits"),
        ("{}", "unknown kind"),
        ("[[1]]", "unknown kind"),
        ('{"benchmarks": "none"}', "unknown kind"),
        ('{"benchmarks": []}', "holds no benchmarks"),
        ('{"benchmarks": [7]}', "metrics.request_totals.successful is missing"),
        ("[]", "holds no runs"),
    ],
    ids=lambda value: value[:24],
)
def test_other_json_is_refused(text, cause):
    assert cause in refusal(text)


def test_the_runs_are_limited_before_the_rest_is_read():
    most = f"{vllm()}\n" * MAX_MEASUREMENTS
    assert len(load_tests.parse(most)) == MAX_MEASUREMENTS
    assert refusal(f"{most}{vllm()} not JSON") == "it has more than the limit of 1,000 runs"
