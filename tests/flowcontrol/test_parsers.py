"""Whatever they are given, the parsers read it rightly or say why not."""

import contextlib
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowcontrol.diagnosis import goals
from flowcontrol.forecast import clients, measurements, tables, trace
from flowcontrol.forecast.limits import WorkloadError
from pools.errors import BadInput

CLIENTS = "second,priority,tenant,open_requests\n0,100,chat,4\n30,-10,batch,60\n"
ENGINE = (
    "running,finished_per_second,prompt_tokens,output_tokens,prefill_seconds,decode_seconds,latency_seconds\n"
    "4,2,500,100,0.2,1.8,2.1\n"
)
TRACE = "second,priority,service_seconds,tenant\n0,0,1.5,a\n"
GOALS = "100:ttft_p95=1.5s, -10:lost=0.5%; 0:wait_mean=250ms"
ODD = ['"', ",", ";", "\n", "\r", "\0", "\ufeff", "\u2028", "-", ".", "e9", "9" * 400, "nan", "٣", "#", "%", " ", ""]

seeded = settings(derandomize=True)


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
@seeded
@given(data=st.data())
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, read, text, data):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(data.draw(damaged(text)).encode())
    with contextlib.suppress(WorkloadError):
        assert read(path)


@seeded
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


@seeded
@given(damaged(GOALS))
def test_damaged_goals_are_refused_or_read_as_they_are_then_written(text):
    try:
        read = goals.parse_all([text])
    except BadInput:
        return
    assert goals.parse_all(map(str, read)) == read
