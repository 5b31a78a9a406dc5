"""A capture of format 2, and what-if links into it, give the answers that they gave when they were made."""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from bs4 import BeautifulSoup

from flowcontrol.captures import capture
from tests.lab.manifests import Pool
from tests.lab.poolwatch import Server
from tests.released.reading import changed_lines, opened, rows, shown_value, words

CAPTURE = Path(__file__).with_name("clusters.capture")
LINKS = json.loads(Path(__file__).with_name("cluster-links.json").read_text())
AT = 1798895795

CANDIDATE_BANDS = {
    "goals and traffic": [
        "100 interactive 1.00 open",
        "0 standard 0.70 down 0.15 12 reserved open",
        "-10 batch 0.40 down 0.30 24 reserved gated",
    ],
    "queue edits": [
        "100 qwen-p100 1.00 open",
        "50 standard 0.833 open",
        "0 0.667 gated",
        "-10 qwen-p-10 0.50 gated",
    ],
    "pasted ConfigMap": [
        "100 qwen-p100 1.00 gated",
        "50 standard 0.767 down 0.067 gated",
        "0 0.533 down 0.133 gated",
        "-10 qwen-p-10 0.30 down 0.20 gated",
    ],
}
# For the lowest band: time gated, the longest spell and requests that arrived meanwhile; as it was, then as edited.
REPLAYS = {
    "goals and traffic": "-10 39% 110 s 0 50% 110 s 0",
    "queue edits": "-10 60% 30 s 33 60% 30 s 33",
    "pasted ConfigMap": "-10 63% 80 s 83 63% 80 s 83",
}
EDITS = {
    "goals and traffic": ["-    minCeiling: 0.7", "+    minCeiling: 0.4"],
    "queue edits": [
        "+- type: round-robin-fairness-policy",
        "+  maxRequests: 500",
        "+  defaultRequestTTL: 20s",
        "+  priorityBands:",
        "+  - priority: 100",
        "+    fairnessPolicyRef: round-robin-fairness-policy",
        "+  - priority: -10",
        "+    maxRequests: 40",
        "+    maxBytes: 1073741824",
    ],
    "pasted ConfigMap": ["-    minCeiling: 0.5", "+    minCeiling: 0.3"],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("clusters"), "--capture", CAPTURE) as running:
        yield running


def query_of(name):
    return urlsplit(LINKS[name]).query


def test_every_table_and_record_is_read():
    def tables_and_values(window):
        tables = [table for _, target in window.targets() for table in target.values()]
        return len(tables), sum(len(table.times) * len(table.columns) for table in tables)

    east, west = capture.read_all(CAPTURE)
    assert [(each.cluster, each.left_out) for each in (east, west)] == [("east", ("north",)), ("west", ("north",))]
    windows = [window for each in (east, west) for window in (each.fine, each.coarse, each.lookback)]
    assert list(map(tables_and_values, windows)) == [
        (90, 13796),
        (62, 3447),
        (14, 6611),
        (43, 3533),
        (32, 672),
        (4, 686),
    ]
    assert len({name for window in windows for _, target in window.targets() for name in target}) == 33
    assert [(len(each.entries), len(each.episodes)) for each in west.timelines] == [(1, 0), (5, 5)]


@pytest.mark.parametrize(
    ("cluster", "pool", "saturation", "first_finding", "dispatched", "blamed"),
    [
        ("east", Pool("shared", "qwen3-32b"), 0.90625, "ttl-expired", None, ["team-ocr"]),
        ("east", Pool("wide", "smol"), 0, "holdback-active", 383, ["digests"]),
        ("west", Pool("released", "qwen"), 1, "overloaded", 60, []),
    ],
)
def test_each_pool_has_its_figures(server, cluster, pool, saturation, first_finding, dispatched, blamed):
    found = server.pool(pool, params={"cluster": cluster, "at": AT})
    assert (found["saturation"], found["findings"][0]["code"]) == (saturation, first_finding)
    assert found["bands"][-1]["outcomes_last_minute"].get("Dispatched") == dispatched
    assert [cause["subject"] for cause in found["why"]] == blamed


def test_the_tenants_and_the_timings_have_their_figures(server):
    moment = {"cluster": "east", "at": AT}
    top = server.get("/api/v1/pools/shared/qwen3-32b/tenants", params=moment).json()["tenants"][0]
    assert (top["id"], top["queued"], top["lost_last_minute"]) == ("team-ocr", 143, 302)
    assert top["usual_requests_per_second"] == pytest.approx(0.483, abs=0.001)
    assert "batch 2.69 s <1 ms 100 ms 2.79 s" in words(opened(server, "/pools/wide/smol/band-times", params=moment))
    pods = words(opened(server, "/pools/wide/smol/pod-times", params=moment))
    assert "bbn8l <1 ms 99 ms 146 ms p95 100 ms to 250 ms 57 ms p95 100 ms to 150 ms 452/s 131/s" in pods


@pytest.mark.parametrize("name", LINKS)
def test_a_link_has_the_same_bands_replay_and_edit(server, name):
    assert rows(opened(server, LINKS[name]), "Candidate bands") == CANDIDATE_BANDS[name]
    assert rows(opened(server, f"/what-if/history?{query_of(name)}"), "Replay")[-1] == REPLAYS[name]
    assert changed_lines(opened(server, f"/what-if/export?{query_of(name)}")) == EDITS[name]


def test_a_pasted_config_is_exported_into_the_object_that_it_came_from(server):
    export = words(opened(server, f"/what-if/export?{query_of('pasted ConfigMap')}"))
    assert "ConfigMap patch data: epp.yaml: |" in export


def test_the_goals_and_the_traffic_come_back_and_reach_the_forecast(server):
    name = "goals and traffic"
    expected = {"endpoints": "5", "goal.100.wait_p99": "750ms", "goal.-10.lost": "5%", "scale": "1.5"}
    expected |= {"goal_favour": "0", "rate.100": "2", "rate.0": "1.5", "service.-10": "2.5", "slots": "12"}
    page = opened(server, LINKS[name])
    assert {field: shown_value(page.find(attrs={"name": field})) for field in expected} == expected

    fields = dict(parse_qsl(query_of(name), keep_blank_values=True))
    last_line = server.post("/what-if/run", data=fields | {"job": "forecast"}).text.splitlines()[-1]
    forecast = BeautifulSoup(json.loads(last_line)["html"], "html.parser")
    assert "current (4 endpoints) → candidate (5 endpoints)" in words(forecast)
    top, _, lowest = rows(forecast, "Verdict")
    assert top.startswith("100 interactive 3/s")
    assert "750ms" in top
    assert "misses 5%" in lowest
