"""Whatever they are given, the parsers read it rightly or say why not."""

import contextlib
import csv
import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowcontrol.diagnosis import goals
from flowcontrol.epp.builds import table
from flowcontrol.epp.config import loader, routing_types
from flowcontrol.forecast import clients, load_tests, measurements, tables, trace, workload_files
from flowcontrol.forecast.limits import WorkloadError
from pools.errors import BadInput
from pools.objects import engine_limits
from tests.flowcontrol import test_load_tests

CLIENTS = "second,priority,tenant,open_requests\n0,100,chat,4\n30,-10,batch,60\n"
ENGINE = (
    "running,finished_per_second,prompt_tokens,output_tokens,prefill_seconds,decode_seconds,latency_seconds\n"
    "4,2,500,100,0.2,1.8,2.1\n"
)
TRACE = "second,priority,service_seconds,tenant\n0,0,1.5,a\n"
GOALS = "100:ttft_p95=1.5s, -10:lost=0.5%; 0:wait_mean=250ms"
ODD = ['"', ",", ";", "\n", "\r", "\0", "\ufeff", "\u2028", "-", ".", "e9", "9" * 400, "nan", "٣", "#", "%", " ", ""]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(ODD)) + text[start + draw(st.integers(0, 2)) :]
    return text


@pytest.mark.parametrize(
    ("read", "text"),
    [(clients.read, CLIENTS), (lambda path: tables.read(path, measurements.parse, 1), ENGINE), (trace.read, TRACE)],
)
@given(data=st.data())
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, read, text, data):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(data.draw(damaged(text)).encode())
    with contextlib.suppress(WorkloadError):
        assert read(path)


@given(
    tenants=st.lists(st.text('a,;"# \t\x0c\x85\u2028é').map(str.strip), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_clients_come_back_as_they_were_written(tenants, delimiter, line_end):
    file = io.StringIO()
    rows = [(index, -10, tenant, 3) for index, tenant in enumerate(tenants)]
    header = "second", "priority", "tenant", "open_requests"
    csv.writer(file, delimiter=delimiter, lineterminator=line_end).writerows([header, *rows])
    read = clients.parse(file.getvalue())
    assert [(each.second, each.priority, each.tenant, each.open_requests) for each in read] == rows


def test_a_quote_that_is_never_closed_does_not_swallow_the_later_rows():
    with pytest.raises(WorkloadError, match="line 3 opens a quote"):
        trace.parse(f'{TRACE}1,0,1,"b\n2,0,1,c\n')


def test_joined_files_may_each_have_a_byte_order_mark():
    assert clients.parse(f"{CLIENTS}\ufeff{CLIENTS}") == 2 * clients.parse(CLIENTS)


def test_only_rows_of_data_count_against_the_limit():
    layout = tables.Layout(required=("a", "b"), most_rows=2)
    text = "A title\na,b\n1,2\n\n,\n# a comment\na,b\n3,4\n"
    assert [row.line for row in tables.rows(text, layout)] == [3, 8]
    with pytest.raises(WorkloadError, match="limit of 2 rows"):
        next(tables.rows(f"{text}5,6", layout))


def test_a_trace_is_refused_at_its_first_tenant_too_many():
    rows = "".join(f"0,0,1,{tenant}\n" for tenant in range(1000))
    with pytest.raises(WorkloadError, match="limit of 1,000 tenants"):
        trace.parse(f"{TRACE}{rows}not,a,row,!\n")


@given(damaged(GOALS))
def test_damaged_goals_are_refused_or_read_as_they_are_then_written(text):
    try:
        read = goals.parse_all([text])
    except BadInput:
        return
    assert goals.parse_all(map(str, read)) == read


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 1, 0.5, 1e-320, 1e308, 10**400, math.nan, "", "1s", "nope", "a\nb"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "type", "mean"]), inner),
    max_leaves=4,
)


@st.composite
def with_other_values(draw, document):
    """A copy of a document, in which a few values at any depth are replaced."""
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.integers(1, 3))):
        inside = document
        while True:
            key = draw(st.sampled_from(list(inside) if isinstance(inside, dict) else range(len(inside))))
            if not (inside[key] and isinstance(inside[key], dict | list) and draw(st.integers(0, 5))):
                break
            inside = inside[key]
        inside[key] = draw(VALUES)
    return document


def mean(value):
    return {"successful": {"mean": value}}


GUIDELLM = {
    "request_totals": {"successful": 90, "errored": 0},
    "requests_per_second": mean(4),
    "request_latency": mean(2),
    "time_to_first_token_ms": mean(200),
    "prompt_token_count": mean(500),
    "output_token_count": mean(100),
}
INFERENCE_PERF = {
    "count": 90,
    "throughput": {"requests_per_sec": 4},
    "prompt_tokens": {"mean": 500},
    "output_tokens": {"mean": 100},
    "latency": {"time_to_first_token": {"mean": 0.2}, "request_latency": {"mean": 2}},
}
LOAD_TESTS = [
    json.loads(test_load_tests.vllm()),
    json.loads(test_load_tests.vllm(without=["failed", "mean_e2el_ms"])),
    {"benchmarks": [{"metrics": GUIDELLM}]},
    {"load_summary": {"requested_rate": 4}, "successes": INFERENCE_PERF, "failures": {"count": 0}},
]


@given(st.sampled_from(LOAD_TESTS), st.data())
def test_a_load_test_with_other_values_gives_sound_rows_or_is_refused(report, data):
    assert len(load_tests.parse(json.dumps(report))) == 1
    with contextlib.suppress(WorkloadError):
        rows = load_tests.parse(json.dumps(data.draw(with_other_values(report))))
        assert all(0 <= value < math.inf for row in rows for _, value in row)


WORKLOAD = {
    "endpoints": 4,
    "slots": 64,
    "engine": [ENGINE, test_load_tests.vllm(request_throughput=12)],
    "clients": CLIENTS,
    "duration_seconds": 60,
    "prefill_endpoints": 1,
    "kv_cache_tokens": 100_000,
    "engine_doubt": 0.1,
    "traffic": [{"priority": 5, "per_second": 3, "timeout_seconds": 9, "retries": 1, "cached_share": 0.5}],
}


@given(with_other_values(WORKLOAD))
def test_a_workload_with_other_values_is_refused_or_read_as_it_is_then_written(document):
    assert workload_files.parse(json.dumps(WORKLOAD)).endpoints == 4
    with contextlib.suppress(WorkloadError):
        read = workload_files.parse(json.dumps(document))
        assert workload_files.parse(workload_files.as_text(read)) == read


@given(st.sampled_from(sorted(routing_types.BY_NAME)), st.sampled_from([None, *table.ALL]), st.data())
def test_a_routing_plugin_with_any_parameters_is_read_or_explained(name, build, data):
    model = routing_types.BY_NAME[name].model
    keys = [field.alias or key for key, field in model.model_fields.items()] if model else []
    plugin = {"type": name, "parameters": data.draw(st.dictionaries(st.sampled_from([*keys, "x"]), VALUES, max_size=3))}
    config = loader.load(json.dumps({"plugins": [plugin]}), build)
    assert config.errors or config.readable
    assert all(problem.message for problem in config.problems)


@given(
    damaged('N=64; vllm serve $MORE --max-num-seqs "${N:-8}" \\\n --max-num-batched-tokens=8k'), damaged("$(N) $MORE")
)
def test_any_start_of_an_engine_gives_whole_limits_or_none(script, more):
    limits = engine_limits.read([{"command": ["sh", "-c", script], "env": [{"name": "MORE", "value": more}]}])
    assert all(limit is None or (isinstance(limit, int) and limit > 0) for limit in limits)
