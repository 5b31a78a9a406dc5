import json
import re

import psutil
import pytest
import yaml
from jsonschema import Draft202012Validator

from dashboard import urls
from dashboard.whatif.links import pack
from tests.lab.manifests import HOLDBACK
from tests.lab.poolwatch import run
from tests.lab.processes import ROOT, eventually

DESCRIPTION = yaml.safe_load((ROOT / "dashboard/openapi.yaml").read_text())
ONE_POOL = "/api/v1/pools/{namespace}/{name}"


def conforming(response, path):
    answers = DESCRIPTION["paths"][path][response.request.method.lower()]["responses"]
    answer = answers.get(str(response.status_code), DESCRIPTION["components"]["responses"]["Error"])
    validate(response.json(), answer)
    return response.json()


def validate(document, answer):
    schema = answer["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": DESCRIPTION["components"]}).validate(document)


def test_the_description_has_every_api_route():
    routes = {
        "/" + re.sub(r"<str:(\w+)>", r"{\1}", str(each.pattern))
        for each in urls.urlpatterns
        if each.name.startswith("api-")
    }
    assert routes - {"/api/v1/openapi.yaml"} == DESCRIPTION["paths"].keys()


def test_answers_conform_to_the_description(demo, watcher, cluster, pool):
    cluster.apply(*pool.objects(pool.pool(endpointPickerRef=None)))
    eventually(lambda: watcher.pool(pool)["picker"] is None)
    assert conforming(watcher.get("/api/v1/pools"), "/api/v1/pools")["sources"]["prometheus"]["state"] == "unconfigured"
    for each in conforming(demo.get("/api/v1/pools"), "/api/v1/pools")["pools"]:
        assert (
            "featureGates" in conforming(demo.get(ONE_POOL.format(**each)), ONE_POOL)["config_text"]
            or each["flow_control"] == "off"
        )
    assert conforming(demo.get("/api/v1/incidents"), "/api/v1/incidents")["incidents"]
    for table in ("goals", "capacity", "usage"):
        assert conforming(demo.get(f"/api/v1/{table}?namespace=wide"), f"/api/v1/{table}")[table]
    assert "no pool" in conforming(demo.get("/api/v1/pools/a/b"), ONE_POOL)["error"]


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ("yesterday", "not a time"),
        ("2026-12-25T03:00", "time zone"),
        ("1798198983000", "milliseconds"),
        ("1700000000", "recording holds"),
    ],
)
def test_a_bad_time_names_its_cause(demo, at, cause):
    assert cause in conforming(demo.get("/api/v1/pools", params={"at": at}), "/api/v1/pools")["error"]


def test_what_if_answers_as_the_command_does(demo, tmp_path):
    answer = conforming(
        demo.post("/api/v1/what-if", json={"config": HOLDBACK, "priorities": [100, -10, 100], "saturation": 0.75}),
        "/api/v1/what-if",
    )
    assert [(band["ceiling"], band["state"]) for band in answer["bands"]] == [
        (1, "open"),
        (0.75, "gated"),
        (0.5, "gated"),
    ]
    assert (
        json.loads(
            run(tmp_path, "whatif", "-", "--priorities=100,-10", "--saturation=0.75", "--json", stdin=HOLDBACK).stdout
        )
        == answer
    )


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"pool": "search/llama-8b"}, 200),
        ({"config": "a: ["}, 200),
        ({}, 400),
        ({"saturation": "high"}, 400),
        ({"pool": "a/b"}, 404),
    ],
)
def test_what_if_statuses(demo, body, status):
    response = demo.post("/api/v1/what-if", json=body)
    conforming(response, "/api/v1/what-if")
    assert response.status_code == status


def test_an_oversized_body_is_refused_even_without_a_length(demo):
    assert [
        demo.post("/api/v1/what-if", data=body).status_code for body in (b"x" * 5_000_000, iter([b"x" * 4_200_000]))
    ] == [413, 413]


def test_metrics_leave_out_what_is_unknown_and_cover_the_shipped_rules(demo):
    text = demo.get("/metrics").text
    assert 'poolwatch_band_ceiling{pool="llama-8b",pool_namespace="search",priority="-10"} 0.6' in text
    assert 'poolwatch_pool_saturation{pool="deepseek-r1"' not in text
    shipped = "".join((ROOT / "deploy/poolwatch" / name).read_text() for name in ("alerts.yaml", "grafana.json"))
    assert {name for name in re.findall(r"poolwatch_\w+", shipped) if f"# TYPE {name} " not in text} == set()


def test_only_the_page_with_charts_allows_inline_styles(demo):
    policies = [
        demo.get(path).headers["Content-Security-Policy"] for path in ("/", "/what-if/", "/pools/search/llama-8b/")
    ]
    assert [policy.count("unsafe") for policy in policies] == [0, 0, 1]
    assert all(re.search("script-src 'self'(;|$)", policy) for policy in policies)


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("v=2", "newer Poolwatch"),
        (f"config={pack(HOLDBACK)[:-9]}", "cut short"),
        ("priorities=1.5", "not a whole number"),
    ],
    ids=["newer", "truncated", "mistyped"],
)
def test_a_shared_link_that_cannot_open_says_why(demo, query, shown):
    assert shown in demo.get(f"/what-if/?{query}").text


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        # It has ended since it was listed.
        return False


def test_a_forecast_runs_in_a_child_that_dies_when_its_caller_hangs_up(demo):
    def children():
        return [each for each in psutil.Process(demo.child.pid).children() if is_alive(each)]

    heavy = {"job": "recommend", "endpoints": "200", "rate.100": "200", "rate.0": "200", "rate.-10": "200"}
    with demo.post("/what-if/run", data=heavy, stream=True), demo.post("/what-if/run", data=heavy, stream=True):
        eventually(lambda: len(children()) == 2)
        assert "limit of 2 running forecasts" in demo.post("/what-if/run", data=heavy).text
    eventually(lambda: not children() and demo.metric("poolwatch_running_forecasts") == 0)
