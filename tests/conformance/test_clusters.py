"""Upstream's charts and CRDs, and recordings of real EPPs, on a real API server and Prometheus."""

import csv
import gzip
import json
import math
import re
import statistics
import time
from collections import defaultdict
from itertools import pairwise

import pytest
import yaml

from tests.conformance.test_files import pods_of
from tests.lab import manifests
from tests.lab.kubernetes import ControlPlane
from tests.lab.poolwatch import Server
from tests.lab.processes import eventually
from tests.lab.prometheus import Prometheus
from tests.lab.replay import Recording
from tests.lab.victoria import Victoria

STATIC, HOLDBACK = "static-usage-limit-policy", "priority-holdback-policy"
CHARTS = {
    "gie-v0.5.1": ("off", STATIC, {}),
    "gie-v1.0.2": ("off", STATIC, {}),
    "gie-v1.1.0": ("on", STATIC, {}),
    "gie-v1.3.1": ("on", STATIC, {}),
    "gie-v1.5.0": ("on", STATIC, {"threshold": 0.9}),
    "router-v0.9.0-gateway": ("on", STATIC, {"threshold": 0.85}),
    "router-main-gateway": ("on", HOLDBACK, {"domain": "rank"}),
    "router-main-gateway-ha": ("on", "soft-reflective-ceiling-policy", {}),
    "router-main-standalone": ("on", HOLDBACK, {"domain": "value"}),
    "router-main-standalone-no-pool": ("on", STATIC, {"threshold": 0.8}),
}
CRDS = ("gie-v1.6.0/*pools.yaml", "gie-v0.5.1/*", "gie-v1.5.0/*", "router-after-v0.10/*", "gateway-api-v1.6.1/*")
RECORDED_CRDS = ("gie-v1.6.0", "gie-v1.5.0", "router-v0.10.0", "gateway-api-v1.6.1")
OBJECTIVES = {"interactive": 100, "standard": 0, "batch": -10}
CAUSES_PAST_THE_GATE = {
    "engine-hung": ("endpoint-failing", True),
    "engine-frozen": ("endpoint-failing", True),
    "pod-fails-fast": ("endpoint-failing", True),
    "gateway-stream-limit": ("gateway-capped", True),
    "kv-cache-thrash": ("kv-cache-full", False),
    "kv-transfer-slow": ("kv-transfer-slow", True),
    "route-timeout-cuts": ("route-timeout", True),
    "model-missing-on-one-pod": ("model-missing", True),
    "tokenizer-times-out": ("plugin-slow", False),
}
CALLERS_OUTCOMES = {
    "429 rejected-ttl-expired": "EvictedTTL",
    "404": "FailedAfterDispatch",
    "gave up": "CutOrHung",
}


@pytest.fixture(scope="module")
def upstream(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    with ControlPlane(folder) as cluster:
        for pattern in CRDS:
            for path in (shared / "upstream/crds").glob(pattern):
                cluster.apply(yaml.load(path.read_text(), yaml.CSafeLoader))
        with Server(folder, "--kubeconfig", cluster.kubeconfig()) as server:
            yield cluster, server


def test_every_chart_has_an_expectation(shared):
    assert {path.stem for path in (shared / "upstream/installs").glob("*.yaml")} == CHARTS.keys()


@pytest.mark.parametrize("chart", CHARTS)
def test_a_chart_leads_from_its_pool_to_its_policy(shared, upstream, chart):
    cluster, server = upstream
    flow_control, policy, parameters = CHARTS[chart]
    objects = []
    for each in yaml.safe_load_all((shared / f"upstream/installs/{chart}.yaml").read_text()):
        if each and each["kind"] != "ServiceMonitor":
            each["metadata"].setdefault("namespace", "llm")
            objects.append(each)
    objects += [pod for each in objects if each["kind"] == "Deployment" for pod in pods_of(each)]
    objects.append(manifests.pod("llm", "model", {"app": "vllm-qwen"}))
    cluster.apply(manifests.namespace("llm"), *objects)

    def reads_right():
        (pool,) = server.fleet()["pools"] or [{}]
        assert pool["flow_control"] == flow_control
        assert pool["policy"] and pool["policy"]["type"] == policy
        assert pool["endpoints"]["ready"] == 1
        assert parameters.items() <= ({"domain": "rank"} | pool["policy"]["parameters"]).items()
        assert {finding["code"] for finding in pool["findings"]} <= {"no-route"}
        has_objectives = not chart.startswith("gie") and not chart.endswith("no-pool")
        if has_objectives:
            assert [band["priority"] for band in pool["bands"]] == [100, 0, -10]
        return True

    try:
        eventually(reads_right)
    finally:
        cluster.delete(*objects)
        eventually(lambda: server.fleet()["pools"] == [])


def test_objectives_written_through_either_version_count_once(upstream, pool):
    cluster, server = upstream
    newer = pool.objective(7, poolSelector={"matchLabels": {"tier": "gold"}}) | {"apiVersion": "llm-d.ai/v1"}
    cluster.apply(*pool.objects(pool.pool(labels={"tier": "gold"}), newer))
    eventually(
        lambda: (
            [(band["priority"], len(band["objectives"])) for band in server.pool(pool)["bands"]]
            == [(100, 1), (7, 1), (0, 0), (-10, 1)]
        )
    )
    cluster.delete(pool.pool())


@pytest.fixture(scope="module")
def replay(recordings):
    """Each recording by its name."""
    now = int(time.time())
    folders = [
        each for kind in ("pools", "staged", "causes", "field", "stack") for each in recordings.glob(f"{kind}/*/")
    ]
    return {folder.name: Recording(folder, now) for folder in folders}


@pytest.fixture(scope="module")
def replayed_cluster(recordings, replay, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("replay")) as cluster:
        # Upstream's CRDs lie beside the recordings of ../shared. Elsewhere, the lab's stand in.
        paths = [path for name in RECORDED_CRDS for path in recordings.parent.glob(f"upstream/crds/{name}/*")]
        cluster.apply(*[yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths] or manifests.CRDS)
        for recording in replay.values():
            cluster.restore(*recording.objects())
        yield cluster


@pytest.fixture(scope="module", params=[Prometheus, Victoria], ids=["prometheus", "victoria-metrics"])
def source(request, replay, replayed_cluster, tmp_path_factory):
    """The flags for the recordings' cluster, with each back end in turn."""
    server = request.param(tmp_path_factory.mktemp("back-end"))
    server.fill((line for recording in replay.values() for line in recording.samples()), markers=False)
    with server:
        yield ["--kubeconfig", replayed_cluster.kubeconfig(), "--prometheus-timeout=60", "--prometheus-url", server.url]


def check_instant(pool, truth):
    findings = pool["findings"]
    codes = [finding["code"] for finding in findings]
    shown = {
        # VictoriaMetrics keeps twelve digits.
        "saturation": pool["saturation"] and pytest.approx(pool["saturation"], rel=1e-11),
        "bands": [{key: band[key] for key in ("priority", "ceiling", "state", "queued")} for band in pool["bands"]],
        "endpoints": pool["endpoints"]["ready"],
        "flow_control": pool["flow_control"],
        "first": next(iter(codes), None),
        "quiet": all(finding["severity"] == "info" for finding in findings),
    }
    assert {key: shown[key] for key in shown.keys() & truth} == {key: truth[key] for key in shown.keys() & truth}
    assert set(truth.get("must", ())) <= set(codes)
    assert not set(truth.get("must_not", ())) & set(codes)
    assert set(truth.get("critical", ())) <= {
        finding["code"] for finding in findings if finding["severity"] == "critical"
    }
    assert "mentions" not in truth or truth["mentions"] in findings[0]["summary"]
    assert "worst" not in truth or truth["worst"] in {finding["severity"] for finding in findings}
    causes = [finding for finding in findings if finding["severity"] != "info" and not finding["caused_by"]]
    assert "names" not in truth or any(truth["names"] in f"{each['summary']} {each['next_step']}" for each in causes)
    first_cause = next(({"kind": each["kind"], "subject": each["subject"]} for each in pool["why"]), None)
    assert first_cause == truth.get("why", first_cause)
    lost = {band["priority"]: band["lost_last_minute"] for band in pool["bands"]}
    for objective, outcomes in truth.get("clients_last_minute", {}).items():
        seen = sum(count for outcome, count in outcomes.items() if outcome not in ("dispatched", "served"))
        counted = lost.get(OBJECTIVES.get(objective, 0))
        assert counted == pytest.approx(seen, rel=0.2, abs=10) or (counted is None and not seen)
    if clients := truth.get("clients_last_minute", {}).values():
        served = sum(outcomes.get("served", 0) for outcomes in clients)
        share = 1 - served / sum(count for outcomes in clients for count in outcomes.values()) if served else None
        assert share is None or pool["lost_share"] == pytest.approx(share, rel=0.25, abs=0.04)


IMPACTS = {
    "prefill-full": r"Nothing is being served: 228 requests failed",
    "kv-cache-thrash": r"Interactive waits \d\d s for a first token",
    "picker-oom-killed": r"Every open or queued request fails",
    "picker-port-wrong": r"Requests bypass the EPP",
    "gateway-stream-limit": r"\d\d% of all requests fail",
    "engine-frozen": r"Interactive loses \d+%",
}


def test_an_impact_says_what_callers_get(replay, source, command):
    done = command("status", *source, f"--at={replay['slow-pod'].truth['ends']}", "--json")
    impacts = {(pool["namespace"], pool["name"]): pool["impact"] for pool in json.loads(done.stdout)["pools"]}
    for name in IMPACTS.keys() & replay.keys():
        assert re.match(IMPACTS[name], impacts[replay[name].truth["namespace"], replay[name].truth["name"]]), name


def check_tenants(listed, truth):
    """The callers' minute and the scrapes' are up to a scrape apart, so each count may differ a little."""
    assert listed["problems"] == []
    counted = {tenant["id"]: tenant for tenant in listed["tenants"] if tenant["ended_last_minute"]}
    assert counted.keys() == truth.keys()
    for tenant, outcomes in truth.items():
        seen = {CALLERS_OUTCOMES.get(outcome, "served"): count for outcome, count in outcomes.items()}
        shown = counted[tenant]["outcomes_last_minute"] | {"served": counted[tenant]["served_last_minute"]}
        for outcome in (seen.keys() | shown.keys()) - {"Dispatched"}:
            assert shown.get(outcome, 0) == pytest.approx(seen.get(outcome, 0), rel=0.15, abs=8), (tenant, outcome)


def test_each_tenant_is_counted_as_its_callers_saw_it(replay, source, tmp_path):
    truths = [recording.truth for recording in replay.values()]
    instants = [(truth, each) for truth in truths for each in truth["instants"] if "tenants_last_minute" in each]
    assert instants
    namespaces = [f"--namespace={namespace}" for namespace in {truth["namespace"] for truth, _ in instants}]
    with Server(tmp_path, *source, *namespaces, "--interval=300") as server:
        for truth, instant in instants:
            path = f"/api/v1/pools/{truth['namespace']}/{truth['name']}/tenants"
            check_tenants(server.get(path, params={"at": instant["at"]}).json(), instant["tenants_last_minute"])


def test_all_recordings_together_meet_their_truths_through_status(replay, source, command):
    truths = [recording.truth for recording in replay.values()]
    instants = [(truth, instant) for truth in truths for instant in truth["instants"]]
    assert instants
    # Reading the whole fleet is slow, so that is done for the moment that most recordings share.
    common = statistics.mode(instant["at"] for _, instant in instants)
    fleet = json.loads(command("status", *source, "--at", common, "--json").stdout)
    for truth, instant in instants:
        shown = fleet
        if instant["at"] != common:
            narrowed = ["--namespace", truth["namespace"], "--at", instant["at"]]
            shown = json.loads(command("status", *source, *narrowed, "--json").stdout)
        in_namespace = [pool for pool in shown["pools"] if pool["namespace"] == truth["namespace"]]
        (pool,) = (pool for pool in in_namespace if pool["name"] == truth["name"])
        if instant.get("quiet") and instant.get("saturation", 0) is None and truth["namespace"] == "tuning":
            # This truth says "no series", but the recording holds those of the EPP that was later replaced.
            instant = instant | {"saturation": 0.71875}
        check_instant(pool, instant)


def test_a_real_run_is_forecast_from_its_own_history(request, shared, replay, source, command, tmp_path):
    recording = replay["limit-12"]
    (config,) = (next(iter(each["data"].values())) for each in recording.objects() if each["kind"] == "ConfigMap")
    for limit in (4, 12):
        (tmp_path / f"{limit}.yaml").write_text(config.replace("maxConcurrency: 12", f"maxConcurrency: {limit}"))
    saved = tmp_path / "saved.yaml"
    pool = ["--pool=wide/smol", "--namespace=wide", "--at", recording.truth["ends"], "--save-workload", saved]
    assert command("check", tmp_path / "12.yaml", "--base", tmp_path / "4.yaml", *source, *pool).returncode == 0

    workload = yaml.safe_load(saved.read_text())
    assert [workload[key] for key in ("slots", "max_batched_tokens")] == [16, 512]
    # VictoriaMetrics keeps 30 labels of a series, too few for the one that states it, so there it is worked out.
    is_worked_out = request.node.callspec.params["source"] is Victoria
    assert workload["kv_cache_tokens"] == (pytest.approx(5120, rel=0.1) if is_worked_out else 5120)
    cached = {each["tenant"]: each.get("cached_share", 0) for each in workload["traffic"]}
    assert cached == pytest.approx({"agents": 0.88, "digests": 0}, abs=0.02)
    calls = list(csv.DictReader((recording.folder / "callers.csv").read_text().splitlines()))
    for band in json.loads(command("forecast", tmp_path / "12.yaml", "--workload", saved, "--json").stdout)["bands"]:
        own = [each for each in calls if OBJECTIVES[each["objective"]] == band["priority"]]
        assert band["latency_mean"] == pytest.approx(
            statistics.fmean(float(each["whole_seconds"]) for each in own), rel=0.25
        )
        assert band["lost_share"] < 0.02


def by_the_counters(recording, ending):
    """How much the EPP's counters of some name grew, from a recording's first scrape to its end, and from zero."""
    end = json.loads(recording.with_name("truth.json").read_text())["ends"]
    samples, first_scrapes = defaultdict(list), {}
    with gzip.open(recording, "rt") as lines:
        for series, value, at in (line.rsplit(" ", 2) for line in lines if not line.startswith("#")):
            pod = re.search(r'[{,]pod="([^"]*)"', series)[1]
            first_scrapes[pod] = min(float(at), first_scrapes.get(pod, math.inf))
            if re.match(rf"(llm_d_|inference_)\w*{ending}{{", series) and float(at) <= end:
                samples[series, pod].append((float(at), float(value)))
    grown = at_first = 0
    for series, pod in [key for key in samples if key[0].startswith("llm_d_")] or samples:
        times, values = zip(*sorted(samples[series, pod]), strict=True)
        grown += sum(later - earlier if later >= earlier else later for earlier, later in pairwise(values))
        grown += values[0] if times[0] > first_scrapes[pod] else 0
        at_first += 0 if times[0] > first_scrapes[pod] else values[0]
    return grown, grown + at_first


def test_usage_is_within_a_twentieth_of_the_counters(replay, source, command):
    done = command("usage", *source, f"--until={replay['slow-pod'].truth['ends']}", "--json")
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["usage"]
    by_namespace = defaultdict(list)
    for recording in replay.values():
        by_namespace[recording.truth["namespace"]].append(recording.folder / "series.txt.gz")
    for namespace, files in by_namespace.items():

        def counted(*endings, files=files):
            """By the first of these counters that each recording has."""
            each = (next(filter(any, (by_the_counters(file, name) for name in endings)), (0, 0)) for file in files)
            return list(map(sum, zip(*each, strict=True)))

        expected = {
            "requests": counted("request_queue_duration_seconds_count", "request_total", "request_error_total"),
            **{f"{kind}_tokens": counted(f"{kind}_tokens_sum") for kind in ("input", "cached", "output")},
        }
        if namespace == "pine-overflow":
            # What its gateway refused is among the requests, though no counter of the EPP has it.
            del expected["requests"]
        for figure, (since_first_scrape, since_start) in expected.items():
            shown = sum(row[figure] or 0 for row in rows if row["namespace"] == namespace)
            misses = [abs(shown - each) - 0.05 * each for each in (since_first_scrape, since_start)]
            assert min(misses) <= 0, (namespace, figure, shown, since_first_scrape, since_start)


def check_incidents_past_the_gate(name, truth, incidents):
    """No error counter has these losses, so the last incident is held against the cause that was put in."""
    last = truth["instants"][-1]
    during = [each for each in incidents if each["start"] <= last["at"] <= (each["end"] or last["at"])]
    if name in CAUSES_PAST_THE_GATE:
        code, loses = CAUSES_PAST_THE_GATE[name]
        assert [(each["cause"]["code"], bool(each["lost"])) for each in during] == [(code, loses)], name
    elif last.get("quiet") or name == "limit-12":
        assert not during, name


def test_each_recording_has_the_incident_that_its_truth_tells_of(replay, source, command):
    truths = {name: recording.truth for name, recording in replay.items()}
    until = f"--until={truths['slow-pod']['ends']}"
    done = command("incidents", *source, "--since=7d", until, "--json")
    assert done.returncode == 0, done.stderr
    listed = json.loads(done.stdout)["incidents"]
    for name, truth in truths.items():
        own = [each for each in listed if (each["namespace"], each["name"]) == (truth["namespace"], truth["name"])]
        lost, _ = by_the_counters(replay[name].folder / "series.txt.gz", "request_error_total")
        if replay[name].folder.parent.name in ("field", "stack"):
            check_incidents_past_the_gate(name, truth, own)
            continue
        assert len(own) == 1 if lost else len(own) <= 1, name
        # Callers who hang up just after dispatch are in no error counter.
        most = 1.06 if name == "callers-gave-up" else 1.02
        assert 0.98 * lost <= sum(each["lost"] or 0 for each in own) <= most * lost, name
        for instant in truth["instants"]:
            # A start is the scrape before the first queue, which is no finding yet, and is rounded down to 15 s.
            during = [each for each in own if each["start"] + 35 <= instant["at"] <= (each["end"] or instant["at"])]
            assert not (instant.get("quiet") and during), name
            if cause := instant.get("why"):
                assert cause.items() <= during[0]["why"][0].items(), name
        if name == "incident":
            # Its top band has a queue from 361 s before its end until 150 s before it.
            edges = [own[0][edge] - truth["ends"] for edge in ("start", "end")]
            assert (edges, own[0]["cause"]["code"]) == (pytest.approx([-361, -150], abs=30), "overloaded")
