"""The pod table, from the engines' and the EPP's series in a real Prometheus."""

import time
from dataclasses import replace

import pytest
from django.template.loader import render_to_string
from django.utils.html import strip_tags

from flowcontrol.history import pods
from flowcontrol.prometheus import client, fetch, signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Table, Window
from tests.facts import facts_for
from tests.lab import manifests, reading
from tests.lab.prometheus import Prometheus

AT = time.time() // 7200 * 7200 - 3600
BUSY = {"running": 16, "waiting": 22, "kv": 0.7}
IDLE = {"running": 0, "waiting": 0, "kv": 0}
METRICS = {"running": "num_requests_running", "waiting": "num_requests_waiting", "kv": "kv_cache_usage_perc"}
# By namespace, the labels and figures of the engines in each of its two pods.
ENGINES = {
    "ports": {'instance="a:8000"': BUSY, 'instance="a:8001"': IDLE, 'instance="a:8002"': IDLE},
    "engines": {'instance="a:8000",engine="0"': IDLE | {"running": 3}, 'instance="a:8000",engine="1"': BUSY},
    "sidecar": {'instance="a:8200"': BUSY, 'instance="a:8201"': BUSY, 'instance="a:8202"': IDLE},
    "twice": {
        'instance="a:8000",twin="x"': BUSY,
        'instance="a:8000",twin="y"': BUSY,
        'instance="a.svc:8000",job="service"': BUSY,
    },
    "first-only": {'instance="a:8000"': BUSY},
    "unscraped": {},
}
QUEUES_BY_RANK = {"first-only": (22, 5, 0), "unscraped": (22, 5, 0)}


def samples(space):
    for pod in ("qwen-vllm-0", "qwen-vllm-1"):
        for labels, figures in ENGINES[space].items():
            for name, value in figures.items():
                yield f"vllm:{METRICS[name]}", f'pod="{pod}",{labels}', value
        for rank, waiting in enumerate(QUEUES_BY_RANK.get(space, ())):
            labels = f'pod="qwen-epp-0",name="qwen",model_server_endpoint="{pod}-rank-{rank}"'
            yield "llm_d_epp_per_endpoint_queue_size", labels, waiting
    yield "llm_d_epp_info", 'pod="qwen-epp-0"', 1
    yield "llm_d_epp_ready_endpoints", 'pod="qwen-epp-0",name="qwen"', 6


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("pods"))
    server.fill(
        f'{metric}{{namespace="{space}",{labels}}} {value} {AT - age}\n'
        for age in (37, 22, 7)
        for space in ENGINES
        for metric, labels, value in samples(space)
    )
    with server:
        source = fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder())
        return reading.between(source, AT - 120, AT, (signals.ENGINE, signals.POOL, signals.ENDPOINTS))


def facts(space, ports=(8000, 8001, 8002), active=None):
    pool = manifests.Pool(space)
    found = facts_for(pool, pool.pool(targetPorts=[{"number": port} for port in ports]))
    return replace(found, pods=tuple(replace(pod, ports=active or ports) for pod in found.pods))


def first_pod(window, space, **ports):
    return pods.loads(facts(space, **ports), window, AT)[0]


def test_ports_are_shown_apart_and_the_busy_one_is_marked(window):
    row = first_pod(window, "ports")
    assert (row.figures, row.outliers) == (BUSY, {})
    assert [(part.port, part.figures) for part in row.parts] == [("8000", BUSY), ("8001", IDLE), ("8002", IDLE)]
    assert [part.outliers for part in row.parts] == [dict.fromkeys(BUSY, "high"), {}, {}]


def test_engines_behind_one_port_are_shown_apart(window):
    row = first_pod(window, "engines", ports=(8000,))
    assert row.figures == BUSY | {"running": 19}
    assert [(part.port, part.engine, part.figures["waiting"]) for part in row.parts] == [
        ("8000", "0", 0),
        ("8000", "1", 22),
    ]


def test_engines_behind_a_sidecar_are_shown_by_their_own_ports(window):
    row = first_pod(window, "sidecar")
    assert row.figures == {"running": 32, "waiting": 44, "kv": 0.7}
    assert [(part.port, part.outliers.get("running")) for part in row.parts] == [
        ("8200", None),
        ("8201", None),
        ("8202", "low"),
    ]


def test_one_engine_that_is_scraped_thrice_is_one_row(window):
    row = first_pod(window, "twice", ports=(8000,))
    assert (row.figures, row.parts) == (BUSY, [])


def test_one_scraped_port_does_not_pass_for_the_whole_pod(window):
    row = first_pod(window, "first-only")
    assert row.figures == {"waiting": 27}
    assert [(part.scraped, part.figures) for part in row.parts] == [
        (True, BUSY),
        (False, {"waiting": 5}),
        (False, {"waiting": 0}),
    ]


def test_a_rank_is_a_place_among_the_target_ports_whichever_are_active(window):
    row = first_pod(window, "unscraped", ports=(9000, 8000, 7000), active=(8000, 7000))
    assert not row.from_engine
    assert [(part.port, part.figures) for part in row.parts] == [("8000", {"waiting": 5}), ("7000", {"waiting": 0})]


def test_ports_that_are_turned_off_make_no_other_look_busy(window):
    row = first_pod(window, "ports", active=(8000,))
    assert [(part.active, part.outliers) for part in row.parts] == [(True, {}), (False, {}), (False, {})]


def test_old_figures_are_not_shown(window):
    row, _ = pods.loads(facts("ports"), window, AT + 120)
    assert (row.figures, row.parts, row.from_engine) == ({}, [], False)


def test_an_earlier_capture_has_figures_for_whole_pods():
    table = Table([AT])
    for signal in (Signal.POD_RUNNING, Signal.POD_WAITING, Signal.POD_KV):
        table.column((signal.value,))[0] = BUSY[signal]
    row = first_pod(Window(namespaces={"ports": {"qwen-vllm-0": {TableName.ENGINE: table}}}), "ports")
    assert (row.figures, row.parts, row.from_engine) == (BUSY, [], True)


def test_the_table_has_a_row_for_each_port(window):
    html = render_to_string("pool/pods.html", {"rows": [(first_pod(window, "first-only"), "")], "at": AT})
    rows = [" ".join(strip_tags(row.partition("</tr>")[0]).split()) for row in html.split('<tr class="port">')[1:]]
    assert rows == ["port 8000 16 high 22 70%", "port 8001 (not scraped) – 5 –", "port 8002 (not scraped) – low 0 –"]
