import gzip
import json
import shutil
import subprocess
import sys
import time
import venv

import pytest

from tests.lab import manifests
from tests.lab.epp import Epp
from tests.lab.manifests import HOLDBACK
from tests.lab.poolwatch import MANAGE, Server, run
from tests.lab.processes import ROOT, free_port, tool
from tests.lab.prometheus import recorded

TWO_CONFIGS = json.dumps({"kind": "ConfigMap", "data": {"a.yaml": HOLDBACK, "b.yaml": HOLDBACK}})


@pytest.mark.parametrize(
    ("text", "flags", "status", "said"),
    [
        (HOLDBACK, ["--epp=router-0.10"], 0, "needs --allow-experimental-plugins"),
        (HOLDBACK, ["--epp=router-0.9"], 1, "unknown to router-0.9"),
        (HOLDBACK + "newKey: 1\n", [], 0, "-:13: note"),
        ("a: [", [], 1, "invalid YAML"),
        (TWO_CONFIGS, [], 2, "2. data.b.yaml"),
        (TWO_CONFIGS, ["--select=b.yaml"], 0, "minCeiling 0.5"),
        (HOLDBACK, ["--priorities=high"], 2, "not a whole number"),
    ],
    ids=["alpha", "too old", "newer", "syntax", "several", "selected", "wrong call"],
)
def test_whatif_exit_statuses(tmp_path, text, flags, status, said):
    done = run(tmp_path, "whatif", "-", "--saturation=0.5", *flags, stdin=text)
    assert done.returncode == status
    assert said in done.stdout + done.stderr
    assert not (tmp_path / "data").exists()


def test_forecast_prints_the_documented_keys(command, tmp_path):
    workload = tmp_path / "w.yaml"
    workload.write_text(
        "endpoints: 2\nslots: 8\nduration_seconds: 30\ntraffic: [{priority: 5, per_second: 3, service_seconds: 1}]"
    )
    done = command("forecast", "-", "--workload", workload, "--json", stdin=HOLDBACK)
    (band,) = json.loads(done.stdout)["bands"]
    assert (band["priority"], band["dispatched_share"], band["sent"]) == (5, 1, pytest.approx(90, abs=12))
    assert {"refused_share", "expired_share", "wait_mean", "wait_p50", "wait_p99", "engine_wait_mean"} < band.keys()
    assert (band["latency_mean"], json.loads(done.stdout)["engine"]) == (pytest.approx(1, rel=0.1), "fixed-slots")


def test_forecast_names_its_engine_and_what_was_not_measured(command, tmp_path):
    (tmp_path / "engine.csv").write_text(
        "running,finished_per_second,prompt_tokens,output_tokens,prefill_seconds,decode_seconds,latency_seconds\n"
        "4,4,100,50,0.03,0.97,1.02\n12,10,100,50,0.03,1.17,1.22\n"
    )
    (tmp_path / "clients.csv").write_text("second,priority,tenant,open_requests\n0,0,[red]ann,30\n0,0,bob,10\n")
    workload = tmp_path / "w.yaml"
    workload.write_text("endpoints: 1\nslots: 64\nengine: engine.csv\nclients: clients.csv\nduration_seconds: 10")
    shown = command("forecast", "-", "--workload", workload, stdin=HOLDBACK).stdout
    for words in ("Wait p99", "TTFT p95", "[red]ann", "continuous batching", "beyond the measured loads"):
        assert words in shown


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["status"], 1, "There is no kubeconfig"),
        (["status", "--demo"], 0, "stale-endpoints"),
        (["status", "--prometheus-url", "localhost:9090"], 2, "give a URL such as"),
        (["status", "--capture", "missing"], 2, "cannot be read"),
        (["serve", "--auth=proxy"], 2, "--trusted-proxy"),
        (["serve", "--interval=0"], 2, "--interval"),
    ],
)
def test_commands_name_the_cause(tmp_path, arguments, status, said):
    done = run(tmp_path, *arguments)
    assert (done.returncode, said in done.stdout + done.stderr, "Traceback" in done.stderr) == (status, True, False)


@pytest.mark.parametrize("since", ["20m", "2d"])
def test_a_capture_gives_the_same_pools_and_history_and_nothing_more(
    cluster, pool, prometheus, tmp_path, command, serve, since
):
    end = int(time.time()) - 3600
    cluster.apply(*pool.objects(pool.epp(env=[{"name": "HF_TOKEN", "value": "hush"}])))
    overload = {"saturation": 1.2, "queued": {100: 9}, "wait": 4}
    ours = recorded(Epp(pool.namespace), end - 600.3, end, 10, lambda epp, at: epp.set(**overload if at > 300 else {}))
    prometheus.fill([*ours, *recorded(Epp(pool.namespace, "other", "neighbour"), end - 600, end)])
    prometheus.start()
    kubernetes = ["--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace]
    source = [*kubernetes, "--prometheus-url", prometheus.url]
    file = tmp_path / "a.capture"
    assert command("capture", *source, "--since", since, "--until", end, "--output", file).returncode == 0
    assert not any(
        word in gzip.decompress(file.read_bytes()) for word in (b"hush", b"neighbour", prometheus.url.encode())
    )
    live, saved = (
        json.loads(command("status", *each, "--at", end - 33, "--json").stdout)["pools"]
        for each in (source, ["--capture", file])
    )
    assert live == saved
    assert saved[0]["findings"][0]["code"] == "overloaded"
    history = f"/pools/{pool.namespace}/qwen/history?range={since}&to={end}"
    with Server(tmp_path / "offline", "--capture", file) as offline:
        assert offline.get(history).text == serve("--prometheus-url", prometheus.url).get(history).text
        assert "1.2" in offline.get(history).text


def test_doctor_passes_a_sound_set_up_and_says_how_to_mend_each_link(cluster, pool, prometheus, command):
    service = manifests.item("v1", "Service", pool.namespace, "prometheus-k8s", spec={"ports": [{"port": 9090}]})
    cluster.apply(*pool.objects(service))
    labels = {"namespace": None, "kubernetes_namespace": pool.namespace}
    prometheus.fill(recorded(Epp(pool.namespace, labels=labels), time.time() - 60, time.time() + 120))
    prometheus.start()

    def doctor(*flags, user="poolwatch"):
        done = command("doctor", "--kubeconfig", cluster.kubeconfig(user), "--namespace", pool.namespace, *flags)
        assert done.returncode == ("FAIL" in done.stdout)
        return done.stdout

    assert f"--prometheus-service {pool.namespace}/prometheus-k8s:9090" in doctor()
    assert "--verb=list,watch,get --resource=configmaps" in doctor(user="nobody")
    assert "Give --prometheus-namespace-label kubernetes_namespace" in doctor("--prometheus-url", prometheus.url)
    assert "FAIL" not in doctor("--prometheus-url", prometheus.url, "--prometheus-namespace-label=kubernetes_namespace")


def test_runserver_serves_sockets_and_logs_can_be_json(tmp_path):
    port = free_port()
    with (
        Server(
            tmp_path, port, "--demo", port=port, program=[*MANAGE, "runserver"], POOLWATCH_LOG_FORMAT="json"
        ) as server,
        server.socket() as socket,
    ):
        assert "This is a recording" in socket.recv(10)
    assert [json.loads(line)["level"] for line in server.log.read_text().splitlines()] == ["INFO", "INFO"]
    assert (tmp_path / "data/secret-key").stat().st_mode & 0o777 == 0o600


def test_installed_from_git_it_serves_the_demo_outside_the_checkout(tmp_path):
    """pip builds the wheel. The dependencies are borrowed from this environment."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests")
    git = [
        tool("git"),
        "-C",
        shutil.copytree(ROOT, tmp_path / "source", ignore=ignored),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *command], check=True)
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "-q",
            "--no-deps",
            f"git+file://{tmp_path}/source",
        ],
        check=True,
    )
    borrowed = next(path for path in sys.path if path.endswith("site-packages"))
    (next((tmp_path / "venv/lib").glob("*/site-packages")) / "borrowed.pth").write_text(borrowed)
    shutil.rmtree(tmp_path / "source")
    with Server(tmp_path, "--demo", program=[tmp_path / "venv/bin/poolwatch", "serve"], cwd=tmp_path) as server:
        paths = (
            "/",
            "/pools/assistant/qwen3-32b/",
            "/runbook/",
            "/static/core/base.css",
            "/static/django_htmx/htmx-2.min.js",
            "/api/v1/openapi.yaml",
        )
        assert [path for path in paths if not server.get(path).ok] == []
        assert "Simulated" in server.post("/what-if/run").text
