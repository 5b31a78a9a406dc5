"""Against upstream's own outputs and other people's configs, which are read in place from ../shared."""

import csv
import json

import pytest
import yaml

from benchmarks import accuracy
from flowcontrol import policies
from flowcontrol.epp.builds import OFFERED
from flowcontrol.epp.config import documents, loader
from flowcontrol.epp.gate import gates
from flowcontrol.forecast import outcomes, workload_files
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import check
from pools import kinds, store
from pools.store import Malformed
from tests.facts import facts_of, without_metrics
from tests.lab.manifests import pod_status


def rows(path):
    found = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))
    assert found
    return found


def test_ceilings_equal_gos_exactly(recordings):
    cases = json.loads((recordings / "ceilings.json").read_text())["cases"]
    assert cases
    for case in cases:
        found = gates(policies.create(case["policy"], case["parameters"]), case["priorities"], case["saturation"])
        key, figure = ("ceilings", "ceiling") if "ceilings" in case else ("open_fraction", "open_fraction")
        assert [getattr(each, figure) for each in found] == case[key], case


def test_verdicts_agree_with_real_builds(shared):
    for row in rows(shared / "recordings/config-verdicts.tsv"):
        text = documents.read_file(shared / "recordings" / row["file"])
        for name in ("gie-1.5", "router-0.9", "router-0.10"):
            build = OFFERED[name]
            config, _ = check.read_config(text, None, build)
            assert ("refuses" if config.errors else "starts") == row[name], (row["file"], name)
            if name == "router-0.10" and not config.errors:
                assert bool(config.alpha_plugins(build)) == (row["needs_alpha_flag"] == "yes")


def test_verdicts_on_scheduling_agree_with_a_real_router(shared):
    for row in rows(shared / "recordings/scheduling/verdicts.tsv"):
        text = documents.read_file(shared / "recordings/scheduling" / row["file"])
        config, _ = check.read_config(text, None, OFFERED["router-0.10"])
        assert ("refuses" if config.errors else "starts") == row["router-0.10"], row["file"]


def test_the_corpus_of_configs_starts_on_the_builds_that_it_did(shared):
    for row in rows(shared / "corpus/index.tsv"):
        if row["file"].startswith("configs/"):
            text = documents.read_file(shared / "corpus" / row["file"])
            for name in ("gie-1.5", "router-0.9", "router-0.10"):
                config, _ = check.read_config(text, None, OFFERED[name])
                # The measured gie-1.5 is the image that lacks the plugins which router 0.8 adds.
                is_refused = bool(config.errors) or any(each.mismatch == "unsure" for each in config.problems)
                assert is_refused == (name not in row["loads_on"]), (row["file"], name)


def test_the_corpus_of_configs_reads_as_its_index_says(shared):
    for row in rows(shared / "corpus/index.tsv"):
        if row["file"].startswith("configs/"):
            config, problems = check.read_config(documents.read_file(shared / "corpus" / row["file"]), None, None)
            assert bool(config.errors) == (row["flow_control"] == "invalid"), row["file"]
            if config.errors:
                assert problems[0].line
                continue
            assert config.gate == (row["flow_control"] != "off")
            assert config.policy_document == {
                "type": row["policy_type"],
                "parameters": json.loads(row["policy_params"]),
            }
            assert (",".join(map(str, config.listed_priorities)) or "none", config.detector.type) == (
                row["static_bands"],
                row["detector_type"],
            )


def pods_of(deployment):
    template, name = deployment["spec"]["template"], deployment["metadata"]["name"]
    for index in range(deployment["spec"].get("replicas", 1)):
        metadata = {
            "name": f"{name}-5d8f-{index}",
            "namespace": deployment["metadata"].get("namespace", "default"),
            "labels": template["metadata"]["labels"],
        }
        yield {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": template["spec"],
            "status": pod_status(container="epp", ready=not index),
        }


def test_the_corpus_of_manifests_reads_as_its_index_says(shared):
    def objects(name):
        text = (shared / "corpus/manifests" / f"{name}.yaml").read_text().replace("$E2E_NS", "default")
        return [each for each in yaml.safe_load_all(text) if each]

    def read(name, pool=None):
        found = objects(name)
        found += [pod for each in found if each["kind"] == "Deployment" for pod in pods_of(each)]
        pools = facts_of(found).values()
        return without_metrics(next(each for each in pools if pool in (None, each.name)))

    def records(name, kind):
        return [
            store.trim(kind, each | {"metadata": {"namespace": "default"} | each["metadata"]})
            for each in objects(name)
            if each["kind"] == kind.name
        ]

    assert [each.link for each in read("aks-pool-and-objective").facts.objectives] == ["poolRef"]
    assert read("envoy-ai-gateway-stack", "mistral").status.setup.flow_control == "off"
    old = read("v1alpha2-pool-no-config")
    assert (old.facts.target_ports, old.facts.picker.port, old.status.setup.source.kind) == ((8000,), 9002, "built-in")
    assert read("deployment-named-unlike-service").status.setup.config.plugins
    gated = read("epp-env-var-and-gate").status.setup
    assert (gated.flow_control, gated.config.global_limits(gated.build).requests.value) == ("on", 2)
    bare = read("pool-without-epp-ref").facts
    assert (bare.picker, len(bare.routes)) == (None, 1)
    elected = read("epp-leader-election")
    assert (len(elected.facts.replicas), "picker-down" in [each.code for each in elected.findings]) == (3, False)
    objectives = records("objectives-default-group", kinds.OBJECTIVES)
    assert [(each.facts.priority, each.pool_ref.name) for each in objectives] == [
        (p, "default-pool") for p in (100, 0, -10)
    ]
    models = [each.facts for each in records("legacy-inferencemodels", kinds.MODELS)]
    assert [(each.priority, each.criticality) for each in models][:2] == [(None, "Standard"), (None, "Critical")]
    assert records("kserve-scheduler-preset", kinds.POOLS) == []
    for name, cause in (("three-role-pools", "${TARGET_PORTS}"), ("gke-shell-variables", "apiVersion is missing")):
        assert all(isinstance(each, Malformed) and cause in each.problem for each in records(name, kinds.POOLS))


@pytest.mark.parametrize("folder", ["forecasts", "gpu"])
def test_forecasts_are_within_the_tolerance_of_real_runs(request, recordings, folder):
    if folder == "gpu":
        # These runs are other people's, so the project keeps none.
        request.getfixturevalue("shared")
    figures = [(case.name, each) for case in sorted((recordings / folder).iterdir()) for each in accuracy.figures(case)]
    assert figures
    assert [(name, each) for name, each in figures if each.miss > each.tolerance] == []


def test_a_published_sweep_lies_in_its_ranges(shared):
    folder = shared / "recordings/envelope"
    config = loader.load((folder / "epp.yaml").read_text())
    engine = workload_files.parse_engine((folder / "engine.csv").read_text())
    widths = []
    for row in csv.DictReader((folder / "observed.csv").read_text().splitlines()):
        traffic = [{"priority": 0, "per_second": row["per_second"]}]
        load = Workload(endpoints=1, slots=128, engine=engine, duration_seconds=180, traffic=traffic)
        figure = outcomes.forecast(config, load, range(5)).band(0).figures["ttft_p95"]
        assert figure.least <= float(row["ttft_p95"]) <= figure.most
        widths.append(figure.most / figure.least)
    assert widths[0] < 3 < widths[-1]


@pytest.mark.parametrize("engine", ["{0}", "{0}/vllm-*.json", "[{0}/vllm-bench-2.json, {0}/vllm-bench-16.json]"])
def test_load_tests_give_back_their_own_throughput(shared, tmp_path, engine):
    folder = shared / "recordings/load-tests"
    clients = "[{priority: 0, open_requests: 6}]"
    text = f"endpoints: 1\nslots: 16\nduration_seconds: 60\nclients: {clients}\nengine: {engine.format(folder)}\n"
    (tmp_path / "w.yaml").write_text(text)
    band = outcomes.forecast(loader.load(""), workload_files.read(tmp_path / "w.yaml"), [0]).band(0)
    real = json.loads((folder / "vllm-bench-6.json").read_text())["request_throughput"]
    assert band.mean("served_per_second") == pytest.approx(real, rel=0.1)


def test_router_1_0_refuses_what_it_removed(shared):
    text = documents.read_file(shared / "faults/refused-by-router-1.0.yaml")
    starts = {label: check.run(check.Check(config=text, epp=label))["starts"] for label in OFFERED}
    assert [label for label in starts if not starts[label]] == ["router-0.11", "router-1.0"]
    assert "router-1.0 would refuse this" in check.run(check.Check(config=text))["problems"][-1]["message"]
