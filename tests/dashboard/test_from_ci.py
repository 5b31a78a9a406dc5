"""`check`, `size` and `tune` through a running Poolwatch give what they give alone."""

import json
import threading

import pytest

from tests.dashboard.test_api import conforming
from tests.dashboard.test_size_and_check import BASE, CALM, NO_GATE, traffic
from tests.flowcontrol.test_batching import HEADER, ROWS
from tests.lab.poolwatch import Server, run
from tests.lab.processes import eventually, free_port

POOL = "assistant/qwen3-32b"
ENGINE = "\n".join([HEADER, *(",".join(str(value) for _, value in row) for row in ROWS)])
TRACED = "endpoints: 1\nslots: 8\nengine: engine.csv\ntrace: trace.csv\n"
TRACE = 'second,priority,tenant,prompt_tokens\n0,100,"a, b",400\n0.125,-10,,\n3,100,c,1234\n'


@pytest.fixture
def folder(tmp_path):
    files = {"base.yaml": BASE, "off.yaml": NO_GATE, "calm.yaml": CALM, "traced.yaml": TRACED, "bad.yaml": "plugins: 3"}
    files["timed.yaml"] = "endpoints: 1\nslots: 8\ntrace: timed.csv\n"
    files["timed.csv"] = "second,priority,service_seconds\n0,0,1\n2,0,1.5\n"
    for name, text in (files | {"engine.csv": ENGINE, "trace.csv": TRACE}).items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("check {0}/base.yaml --base {0}/base.yaml --workload {0}/traced.yaml --goal=100:ttft_p95=1s", 0),
        ("check {0}/off.yaml --base {0}/base.yaml --workload {0}/calm.yaml --json", 1),
        ("check {0}/base.yaml --base {0}/base.yaml --workload {0}/calm.yaml --goal=100:itl_p95=1s --json", 3),
        ("size {0}/base.yaml --workload {0}/timed.yaml", 0),
        ("size {0}/base.yaml --workload {0}/calm.yaml --scale 3", 0),
        ("size {0}/bad.yaml --workload {0}/calm.yaml --json", 1),
        ("size {0}/base.yaml --workload {0}/calm.yaml --goal=7:lost=1%", 2),
        ("tune {0}/calm.yaml --goal=100:wait_p99=1s --json", 0),
    ],
)
def test_a_server_answers_as_the_command_does(demo, folder, words, status):
    alone, asked = (run(folder, *words.format(folder).split(), *more) for more in ([], ["--server", demo.url]))
    assert (asked.returncode, alone.returncode) == (status, status), asked.stderr
    assert asked.stdout == alone.stdout
    assert bool(asked.stdout) or "poolwatch: " in asked.stderr


@pytest.mark.slow
@pytest.mark.parametrize("task", ["check", "size", "tune"])
def test_the_api_goes_by_a_pools_traffic(demo, folder, task):
    configs = {"candidate": NO_GATE, "base": BASE} if task == "check" else {}
    response = demo.post(f"/api/v1/{task}", json={"pool": POOL, "since": "5m"} | configs)
    answer = conforming(response, f"/api/v1/{task}")
    assert response.headers["Poolwatch-Exit-Status"] == ("1" if task == "check" else "0")
    files = []
    if task == "check":
        files = [folder / "off.yaml", "--base", folder / "base.yaml"]
    alone = json.loads(run(folder, task, *files, "--demo", "--pool", POOL, "--since=5m", "--json").stdout)
    assert answer.keys() == alone.keys()


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"workload": TRACED}, 400, "the server reads no files"),
        ({"workload": {"endpoints": 1, "slots": 1, "trace": [[-1, 0, 1]]}}, 400, "trace"),
        ({"workload": CALM, "pool": POOL}, 400, "either workload or pool"),
        ({"workload": CALM, "goals": ["fast"]}, 400, "is not a goal"),
        ({"workload": CALM, "scale": 0}, 400, "scale"),
        ({"workload": CALM, "config": "plugins: 3"}, 422, "would refuse the config"),
        ({"pool": "no/such"}, 404, "no pool"),
    ],
)
def test_a_wrong_call_names_its_cause(demo, body, status, said):
    response = demo.post("/api/v1/size", json={"config": BASE} | body)
    assert (response.status_code, said in response.json()["error"].lower()) == (status, True), response.text


def test_a_server_that_is_away_is_no_verdict(folder):
    done = run(folder, "size", "--pool", POOL, "--server", f"http://127.0.0.1:{free_port()}", "--json")
    assert (done.returncode, json.loads(done.stdout)["endpoints"]) == (3, None)
    assert "gave no answer" in done.stderr


@pytest.mark.slow
def test_a_job_waits_its_turn_within_the_quota(folder):
    with Server(folder / "server", "--demo", "--max-forecasts=1") as server:
        heavy = {"config": BASE, "workload": traffic(top=300, batch=300, endpoints=100)}
        first = threading.Thread(target=server.post, args=["/api/v1/size"], kwargs={"json": heavy})
        first.start()
        eventually(lambda: server.metric("poolwatch_running_forecasts") == 1)
        refused = server.post("/api/v1/size", json=heavy)
        assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
        done = run(folder, "size", folder / "base.yaml", "--workload", folder / "calm.yaml", "--server", server.url)
        first.join()
    assert (done.returncode, done.stdout.startswith("endpoints: ")) == (0, True)
