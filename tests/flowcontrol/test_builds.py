"""The table of builds, and what follows from it for files and for running pools."""

import pytest
import yaml

from flowcontrol.epp import builds
from flowcontrol.epp.config import loader
from flowcontrol.whatif import check, verdicts
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from pools.loaded import LoadedConfigs
from tests.facts import facts_for, without_metrics
from tests.lab.manifests import HOLDBACK
from tests.lab.processes import ROOT

ON = "featureGates: [flowControl]\n"
OLD_API = "apiVersion: inference.networking.x-k8s.io/v1alpha1\n"
V1 = "apiVersion: llm-d.ai/v1\n"
TOP_LEVEL_DETECTOR = "saturationDetector: {pluginRef: utilization-detector}\n"
MAX_OF = "plugins: [{type: max-saturation-detector, parameters: {detectors: [utilization-detector]}}]\n"


def test_no_two_builds_share_a_label():
    assert len({build.label for build in builds.ALL}) == len(builds.ALL)


def test_the_apis_description_lists_the_offered_builds():
    assert f"[{', '.join(builds.OFFERED)}]" in (ROOT / "dashboard/openapi.yaml").read_text()


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("example.org/gateway-api-inference-extension/epp:v0.3.0", "gie-0.5"),
        ("example.org/gateway-api-inference-extension/epp:v1.0.2", "gie-1.0"),
        ("example.org/gateway-api-inference-extension/epp:v1.6.0", "gie-1.5"),
        ("example.org/llm-d/llm-d-inference-scheduler:v0.6.0", "gie-1.3"),
        ("example.org/llm-d/router:v0.10.1@sha256:0a", "router-0.10"),
        ("example.org/llm-d/router:v0.11.0", "router-0.11"),
        ("example.org/llm-d/router:v1.0.0-rc.1", "router-1.0"),
        ("example.org/llm-d/router:v1.4.0", "router-1.0"),
        ("example.org/llm-d/router:main", None),
        ("example.org/our-own:v1.0.0", None),
    ],
)
def test_an_image_tag_names_a_build(image, label):
    found = builds.by_image(image)
    assert (found and found.label) == label


@pytest.mark.parametrize(
    ("text", "on_0_10", "on_0_11", "on_1_0"),
    [
        (ON, [], [], []),
        (OLD_API, [], [], ["error"]),
        (V1, ["error"], ["error"], []),
        (TOP_LEVEL_DETECTOR, [], ["error"], ["error"]),
        ("parser: {pluginRef: openai-parser}", [], ["error"], ["error"]),
        ("flowControl: {priorityBands: [{priority: 1, defaultRequestTTL: 5s}]}", ["error"], [], []),
        (MAX_OF, ["error"], [], []),
        ("plugins: [{type: strict-band-selection-policy}]", ["error"], ["note"], []),
        ("neverSeen: 1\n" + ON, ["error"], ["note"], ["note"]),
        ("dataLayer: {crossReplicaSyncInterval: 1s}", [], [], []),
        (V1 + "dataLayer: {crossReplicaSyncInterval: 1s}", ["error"], ["error"], ["error"]),
    ],
)
def test_what_a_build_lacks_is_an_error_and_what_is_not_known_is_a_note(text, on_0_10, on_0_11, on_1_0):
    found = [
        [problem.severity for problem in loader.load(text, builds.OFFERED[label]).problems]
        for label in ("router-0.10", "router-0.11", "router-1.0")
    ]
    assert found == [on_0_10, on_0_11, on_1_0]


def test_a_removed_key_names_its_successor():
    (error,) = loader.load(TOP_LEVEL_DETECTOR, builds.OFFERED["router-1.0"]).errors
    assert error.message.endswith("router-1.0, which no longer has it; use flowControl.saturationDetector")


def test_with_no_build_named_the_answer_says_which_builds_refuse_the_file():
    wrapped = yaml.safe_dump({"kind": "ConfigMap", "data": {"a.yaml": ON + TOP_LEVEL_DETECTOR}}, default_style="|")
    answer = check.run(check.Check(config=wrapped, saturation=0.5))
    assert answer["starts"]
    assert [(each["severity"], each["message"].split()[0], each["line"]) for each in answer["problems"]] == [
        ("note", "router-0.11", 4),
        ("note", "router-1.0", 4),
    ]


@pytest.mark.parametrize(
    ("label", "needs_flag", "note"),
    [("router-0.10", True, "needs --allow"), ("router-0.11", False, "may need --allow"), ("router-1.0", False, "")],
)
def test_holdback_left_alpha(label, needs_flag, note):
    answer = check.run(check.Check(config=HOLDBACK, saturation=0.5, epp=label))
    notes = " ".join(problem["message"] for problem in answer["problems"])
    assert (answer["needs_alpha_flag"], bool(notes), note in notes) == (needs_flag, bool(note), True)


def test_the_panel_gives_each_offered_build_one_verdict():
    candidate = Comparison(Baseline(OLD_API + HOLDBACK.partition("\n")[2]), Scenario()).candidate
    assert [(each.build, bool(each.refusal), bool(each.doubt)) for each in verdicts.by_build(candidate)] == [
        ("gie-1.5", True, False),
        ("router-0.9", True, False),
        ("router-0.10", False, False),
        ("router-0.11", False, True),
        ("router-1.0", True, False),
    ]


def after_edit(pool, before, after, **epp):
    """The findings of a pool whose EPP started on one config, and whose ConfigMap now holds another."""
    loaded = LoadedConfigs()
    loaded.apply(facts_for(pool, pool.epp(**epp), pool.config_map(before)))
    return without_metrics(loaded.apply(facts_for(pool, pool.epp(**epp), pool.config_map(after)))).findings


@pytest.mark.parametrize(
    ("epp", "edited"),
    [
        ({"image": "llm-d/router:v1.0.0"}, OLD_API + ON + TOP_LEVEL_DETECTOR),
        ({"image": "llm-d/router:v0.11.0"}, ON + TOP_LEVEL_DETECTOR),
        ({"more_args": ["--feature-gates=flowControl"]}, OLD_API + ON),
        ({"image": "llm-d/router:v0.10.0"}, V1 + ON),
        ({"image": "llm-d/router:v0.10.0"}, ON + "flowControl: {maxReqests: 5}"),
    ],
    ids=["removed in 1.0", "removed in 0.11", "0.11 or 1.0", "too new", "misspelt"],
)
def test_an_edit_that_the_running_build_would_refuse_says_not_to_restart(pool, epp, edited):
    findings = after_edit(pool, ON, edited, **epp)
    assert [finding.code for finding in findings] == ["config-invalid", "config-drift"]
    for finding in findings:
        assert finding.step.startswith("Do not restart")
        assert "delete" not in finding.command
        assert "restart" not in finding.command


@pytest.mark.parametrize(
    ("epp", "before"),
    [
        ({"image": "llm-d/router:v0.10.0"}, OLD_API + ON + TOP_LEVEL_DETECTOR),
        ({"more_args": ["--feature-gates=flowControl"]}, OLD_API + ON),
        ({"image": "llm-d/router:v0.10.0"}, ON + "ourOwnKey: 1\n"),
    ],
    ids=["older build", "so it is 0.11", "custom build"],
)
def test_what_the_epp_already_runs_with_is_no_reason_against_a_restart(pool, epp, before):
    findings = after_edit(pool, before, before + "flowControl: {maxRequests: 5}", **epp)
    assert [(finding.code, finding.step.split()[0]) for finding in findings] == [("config-drift", "Restart")]


@pytest.mark.parametrize("status", [{}, {"ready": False, "waiting": "CrashLoopBackOff"}], ids=["running", "crashed"])
def test_a_router_1_0_pool_with_removed_keys_has_an_invalid_config(pool, status):
    epp = pool.epp(image="llm-d/router:v1.0.0", **status)
    first = without_metrics(facts_for(pool, epp, pool.config_map(OLD_API + ON + TOP_LEVEL_DETECTOR))).findings[0]
    assert (first.code, len(first.evidence)) == ("config-invalid", 2)
