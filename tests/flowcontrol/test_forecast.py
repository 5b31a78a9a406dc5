import pytest

from flowcontrol.epp.config import loader
from flowcontrol.forecast import clients, outcomes, trace, workload_files
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.trace import Request, WorkloadError
from flowcontrol.forecast.workload import Stream, Workload


def config(limit=1, section="", policy="{type: static-usage-limit-policy}"):
    plugins = f"[{{type: concurrency-detector, parameters: {{maxConcurrency: {limit}}}}}, {policy}]"
    return loader.load(
        f"featureGates: [flowControl]\nplugins: {plugins}\n"
        f"flowControl: {{saturationDetector: {{pluginRef: concurrency-detector}}, {section}}}"
    )


def run(chosen, *requests, slots=1):
    return outcomes.forecast(
        chosen, Workload(endpoints=1, slots=slots, trace=[Request(*each) for each in requests]), [0]
    )


def test_one_server_with_fixed_service_matches_queueing_theory():
    load = Workload(
        endpoints=1,
        slots=1,
        duration_seconds=20_000,
        traffic=[Stream(priority=0, per_second=0.5, service_seconds=1, service_cv=0)],
    )
    # M/D/1 at half load waits half a service time.
    assert outcomes.forecast(config(), load, range(3)).band(0).mean("wait_mean") == pytest.approx(0.5, rel=0.08)


def test_priority_is_strict():
    result = run(config(), (0, 0, 2), (0.5, -1, 1), (1, 9, 1))
    assert [result.band(priority).mean("wait_mean") for priority in (9, -1)] == pytest.approx([1, 2.5], abs=0.01)


def test_a_full_global_queue_refuses_the_top_band():
    result = run(config(section="maxRequests: 1"), (0, 0, 5), (1, -1, 1), (2, 9, 1))
    assert (result.band(9).mean("refused_share"), result.band(-1).mean("dispatched_share")) == (1, 1)


def test_a_byte_limit_counts_what_is_queued():
    assert (
        run(config(section="maxBytes: 150"), (0, 0, 5, 100), (1, 0, 1, 100), (2, 0, 1, 100))
        .band(0)
        .mean("refused_share")
        == 1 / 3
    )


def test_a_ttl_expires_what_waits():
    assert run(config(section="defaultRequestTTL: 2s"), (0, 0, 9), (1, -1, 1)).band(-1).mean("expired_share") == 1


def test_a_limit_above_the_slots_moves_the_wait_into_the_pod():
    band = run(config(limit=9), (0, 0, 2), (0, 0, 2)).band(0)
    assert (band.mean("wait_p99"), band.mean("engine_wait_mean")) == (0, 1)


def test_the_utilization_detector_lets_a_burst_through_between_polls():
    burst = run(loader.load("featureGates: [flowControl]"), *[(0, 0, 1)] * 30).band(0)
    assert burst.mean("wait_p99") == 0
    assert burst.mean("engine_wait_mean") > 10


def test_a_gate_that_never_opens_ends_the_run():
    shut = config(
        section="defaultRequestTTL: 0s", policy="{type: static-usage-limit-policy, parameters: {threshold: 0}}"
    )
    assert run(shut, (0, 0, 1)).band(0).mean("stranded_share") == 1


def test_a_seed_decides_the_run():
    load = Workload(
        endpoints=2, slots=2, duration_seconds=60, traffic=[Stream(priority=0, per_second=5, service_seconds=1)]
    )
    first, again, other = (outcomes.forecast(config(2), load, [seed]) for seed in (1, 1, 2))
    assert first == again != other


def test_an_unknown_policy_has_no_forecast():
    with pytest.raises(CannotSimulate, match="quartic"):
        run(config(section="usageLimitPolicyPluginRef: quartic", policy="{type: quartic}"), (0, 0, 1))


@pytest.mark.parametrize(
    "text",
    [
        "second,priority,service_seconds\n0.5,100,1.25\n",
        "sep=;\r\nTuesday's load\r\nPriority;Service seconds;Second;\r\n\r\n100;1,25;0,5;\r\n;;;\r\n",
        '"second"\t"priority"\t"service_seconds"\n 0.5 \t100.0\t1.25\n# the end\n',
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(text):
    assert trace.parse(text) == [Request(0.5, 100, 1.25)]


@pytest.mark.parametrize(
    "header",
    [
        "second,priority,input_tokens,completion_tokens,fairness_id",
        "arrived_at,priority,ContextTokens,GeneratedTokens,Tenant ID",
        "second,priority,input_length,output_length,tenant",
    ],
)
def test_the_usual_other_names_of_a_traces_columns_are_read(header):
    assert trace.parse(f"{header}\n1,0,4000,900,a\n", is_timed=False) == [Request(1, 0, 0, 0, "a", 4000, 900)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("tokens_in,tokens_out", "line 1: remove or rename 'tokens_in', 'tokens_out'; the columns that are read are"),
        (",", "line 2 has a value in column 3, which has no name"),
        ("prompt_tokens,input_tokens", "names the column prompt_tokens twice, as prompt_tokens and input_tokens"),
    ],
)
def test_a_column_that_would_not_be_read_is_refused_by_name(columns, message):
    with pytest.raises(trace.WorkloadError, match=message):
        trace.parse(f"second,priority,{columns}\n1,0,4000,900\n", is_timed=False)


def test_a_column_of_clients_that_would_not_be_read_is_refused():
    with pytest.raises(trace.WorkloadError, match="remove or rename 'output_tokens'"):
        clients.parse("second,priority,tenant,open_requests,output_tokens\n0,0,a,1,2000\n")


def long_trace(*last_rows):
    """Its third line is wrong too, which shows whether it was read from its start."""
    rows = ["0,0,1,a", "1,0,oops,a", *["2,0,1,a"] * 30_000, *last_rows]
    return "\n".join(["second,priority,service_seconds,tenant", *rows, "", "# exported"])


@pytest.mark.parametrize(
    ("last_rows", "cause"),
    [
        ([f"3,0,1,tenant-{number}" for number in range(1000)], "line 31003: .* limit of 1,000 tenants"),
        ([f"3,{number},1,a" for number in range(1, 101)], "limit of 100 priorities"),
        (["86401,0,1,a"], "line 30004: the second 86401 is not from 0 to 86400"),
        (["second,priority,service_seconds,tenant", "# a, b, c, d", ",,,"], "line 3: the service_seconds 'oops'"),
    ],
)
def test_a_long_trace_past_a_limit_is_refused_before_it_is_read(last_rows, cause):
    with pytest.raises(WorkloadError, match=cause):
        trace.parse(long_trace(*last_rows))


@pytest.mark.parametrize("row", ["#DIV/0!,1,1", "0,5,100,1,25", "1,1.5,1", "1,1", "1,1,-1"])
def test_a_bad_row_is_named(row):
    with pytest.raises(WorkloadError, match="line 3"):
        trace.parse(f"second,priority,service_seconds\n0,0,1\n{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("trace: gone.csv", "gone.csv cannot be read"),
        ("slot: 8", "line 3: slot"),
        ("trace: a.csv\n---\ntrace: b.csv", "more than one document"),
        ("duration_seconds: 9000\ntraffic: [{priority: 0, per_second: 900, service_seconds: 1}]", "1,000,000"),
    ],
)
def test_a_bad_workload_names_its_cause(tmp_path, text, cause):
    (tmp_path / "w.yaml").write_text(f"endpoints: 1\nslots: 1\n{text}\n")
    with pytest.raises(WorkloadError, match=cause):
        workload_files.read(tmp_path / "w.yaml")
