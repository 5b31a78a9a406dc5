"""What-if links that people shared with the first release give the answers that they gave then."""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from bs4 import BeautifulSoup

from tests.lab.poolwatch import Server
from tests.released.reading import changed_lines, opened, rows, shown_value, words

HERE = Path(__file__).parent
LINKS = json.loads((HERE / "links.json").read_text())

CANDIDATE_BANDS = {
    "pasted config": [
        "100 1.00 open",
        "0 0.75 open",
        "-10 0.50 gated",
    ],
    "pasted config, edited": [
        "100 band removed",
        "9 1.00 new band open",
        "0 0.60 down 0.15 open",
        "-1 0.20 new band gated",
        "-10 band removed",
    ],
    "explicit ceilings": [
        "100 interactive 1.00 open",
        "0 standard 0.85 up 0.10 7 reserved open",
        "-10 batch 0.35 down 0.15 31 reserved gated",
    ],
    "past moment": [
        "100 interactive 0.80 down 0.20 open",
        "0 standard 0.80 up 0.05 open",
        "-10 batch 0.80 up 0.30 open",
    ],
    "soft-reflective": [
        "100 interactive 1.00 open",
        "0 standard 0.667 down 0.083 throttled 1 cycle in 2",
        "-10 batch 0.60 up 0.10 throttled 1 cycle in 2",
    ],
    "workload and goal": [
        "100 interactive 0.95 down 0.05 gated",
        "0 standard 0.45 down 0.30 18 reserved gated",
        "-10 batch 0.40 down 0.10 20 reserved gated",
    ],
}
# For each band: time gated, the longest spell and requests that arrived meanwhile; as it was, then for the candidate.
REPLAYS = {
    "explicit ceilings": [
        "100 42% 2.3 min 4,353 42% 2.3 min 4,353",
        "0 43% 3 min 339 43% 3 min 339",
        "-10 72% 5 min 1,279 77% 5 min 1,310",
    ],
    "past moment": [
        "100 62% 80 s 2,785 0% 0 s 0",
        "0 65% 2 min 219 0% 0 s 0",
        "-10 100% 3.1 min 721 0% 0 s 0",
    ],
    "soft-reflective": [
        "100 42% 2.3 min 4,353 42% 2.3 min 4,353",
        "0 43% 3 min 339 42% 1% throttled 2.3 min 331",
        "-10 72% 5 min 1,279 42% 1% throttled 2.3 min 385",
    ],
    "workload and goal": [
        "100 42% 2.3 min 4,353 43% 3 min 4,455",
        "0 43% 3 min 339 77% 5 min 620",
        "-10 72% 5 min 1,279 82% 5 min 1,338",
    ],
}
RANGES = {
    "explicit ceilings": "between 2026-12-25T12:09:15Z and 2026-12-25T13:09:15Z",
    "past moment": "between 2026-12-25T13:05:15Z and 2026-12-25T13:08:15Z",
    "soft-reflective": "between 2026-12-25T12:54:15Z and 2026-12-25T13:09:15Z",
    "workload and goal": "between 2026-12-25T12:54:15Z and 2026-12-25T13:09:15Z",
}
EDITS = {
    "pasted config, edited": [
        "-    minCeiling: 0.5",
        "+    minCeiling: 0.2",
    ],
    "explicit ceilings": [
        "-    minCeiling: 0.5",
        "+    domain: explicit",
        "+    ceilings:",
        "+      '100': 1",
        "+      '0': 0.85",
        "+      '-10': 0.35",
    ],
    "past moment": [
        "-  type: priority-holdback-policy",
        "+  type: static-usage-limit-policy",
        "-    minCeiling: 0.5",
        "+    threshold: 0.8",
        "+- type: utilization-detector",
        "+  parameters:",
        "+    queueDepthThreshold: 7",
        "+    kvCacheUtilThreshold: 0.9",
        "-    pluginRef: concurrency-detector",
        "+    pluginRef: utilization-detector",
    ],
    "soft-reflective": [
        "-  type: priority-holdback-policy",
        "-  parameters:",
        "-    minCeiling: 0.5",
        "+  type: soft-reflective-ceiling-policy",
    ],
    "workload and goal": [
        "-    minCeiling: 0.5",
        "+    minCeiling: 0.4",
        "+    domain: value",
        "+    maxCeiling: 0.95",
        "-    maxConcurrency: 8",
        "+    maxConcurrency: 12",
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("links"), "--capture", HERE / "incident.capture") as running:
        yield running


def query_of(name):
    return urlsplit(LINKS[name]).query


def result_of(server, job, name):
    fields = dict(parse_qsl(query_of(name), keep_blank_values=True))
    response = server.post("/what-if/run", data=fields | {"job": job})
    last_line = json.loads(response.text.splitlines()[-1])
    return BeautifulSoup(last_line["html"], "html.parser")


@pytest.mark.parametrize("name", LINKS)
def test_the_candidate_has_the_same_bands(server, name):
    page = opened(server, LINKS[name])
    assert rows(page, "Candidate bands") == CANDIDATE_BANDS[name]


@pytest.mark.parametrize("name", REPLAYS)
def test_the_replay_covers_the_same_range_with_the_same_figures(server, name):
    history = opened(server, f"/what-if/history?{query_of(name)}")
    assert rows(history, "Replay") == REPLAYS[name]
    assert RANGES[name] in words(history)


@pytest.mark.parametrize("name", EDITS)
def test_the_export_makes_the_same_edit(server, name):
    export = opened(server, f"/what-if/export?{query_of(name)}")
    assert changed_lines(export) == EDITS[name]


def test_the_workload_and_the_goal_come_back_into_their_fields(server):
    expected = {
        "rate.100": "2",
        "rate.0": "1.5",
        "rate.-10": "4",
        "service.100": "1.25",
        "service.0": "",
        "service.-10": "3",
        "slots": "12",
    }
    history = opened(server, f"/what-if/history?{query_of('workload and goal')}")
    shown = {name: shown_value(history.find(attrs={"name": name})) for name in expected}
    assert shown == expected
    page = opened(server, LINKS["workload and goal"])
    assert shown_value(page.find(attrs={"name": "goal.0.wait_p99"})) == "750ms"
    assert shown_value(page.find(attrs={"name": "goal_favour"})) == "100"


def test_the_forecast_runs_the_same_workload(server):
    forecast = words(result_of(server, "forecast", "workload and goal"))
    assert "100 current 2/s 1.9/s to 2.1/s" in forecast
    assert "0 current 1.5/s 1.4/s to 1.6/s" in forecast
    # The first release gave the current config the candidate's 3 endpoints. The pool has 6.
    assert "current (6 endpoints) → candidate (3 endpoints)" in forecast
    assert "candidate 2.9/s" in forecast


def test_the_tuning_has_the_same_goal(server):
    found = words(result_of(server, "recommend", "workload and goal"))
    assert "Set the limit to 12 (today 8)" in found
    assert "priority 0: wait p99 at most 750 ms" in found
