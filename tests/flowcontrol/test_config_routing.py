"""Everything outside flow control that stops an EPP. The verdicts for router-0.10 are those of its own loader."""

import pytest

from flowcontrol.epp import builds
from flowcontrol.epp.config import loader, routing_types
from tests.facts import facts_for, without_metrics
from tests.flowcontrol.test_builds import after_edit

ROUTER_0_10 = builds.OFFERED["router-0.10"]
ROUTER = "apiVersion: llm-d.ai/v1alpha1\n"
ON = "featureGates: [flowControl]\n"
TWO_PROFILES = "schedulingProfiles: [{name: prefill}, {name: decode}]\n"


def plugins(*entries):
    return f"plugins: [{', '.join(each if '{' in each else f'{{type: {each}}}' for each in entries)}]\n"


def entry(type_name, parameters, name=""):
    return f"{{type: {type_name}, name: '{name}', parameters: {{{parameters}}}}}"


def references(names):
    return f"[{', '.join(f'{{pluginRef: {name}}}' for name in names)}]"


def profile(*names):
    return f"schedulingProfiles: [{{name: default, plugins: {references(names)}}}]\n"


def parsers(*names):
    return f"requestHandler: {{parsers: {references(names)}}}\n"


def source(name, *extractors):
    return f"dataLayer: {{sources: [{{pluginRef: {name}, extractors: {references(extractors)}}}]}}\n"


METRICS = plugins("metrics-data-source", "core-metrics-extractor", "queue-scorer")
DISAGG = entry("disagg-profile-handler", "deciders: {prefill: always-disagg-pd-decider}")
NAMED_PRODUCER = entry("prefix-cache-scorer", "prefixMatchInfoProducerName: ours")

REFUSED = [
    (profile("queue-scorer"), "no plugin is named queue-scorer"),
    (plugins(entry("queue-scorer", "", "load")) + profile("queue-scorer"), "the plugin of that type is named load"),
    (profile("''"), "a pluginRef is needed"),
    ("schedulingProfiles: [{plugins: []}]", "a profile needs a name"),
    (plugins("disagg-profile-handler") + "schedulingProfiles: [{name: a}, {name: a}]", "two profiles are named a"),
    (plugins("random-picker", "max-score-picker") + profile("random-picker", "max-score-picker"), "one picker"),
    (plugins("random-picker") + profile("random-picker", "random-picker"), "one picker"),
    (plugins("random-picker", "max-score-picker"), "are all pickers"),
    (plugins("random-picker") + profile("max-score-picker"), "no plugin is named max-score-picker"),
    (TWO_PROFILES, "need a profile handler"),
    (plugins("single-profile-handler") + TWO_PROFILES, "takes only one"),
    (plugins("single-profile-handler", "disagg-profile-handler"), "are all profile handlers"),
    (parsers("open-ai"), "no plugin is named open-ai"),
    (plugins("queue-scorer") + parsers("queue-scorer"), "which is no parser"),
    ("parser: {pluginRef: open-ai}", "no plugin is named open-ai"),
    (source("metrics-data-source"), "no plugin is named metrics-data-source"),
    (METRICS + source("queue-scorer"), "which is no data source"),
    (METRICS + source("metrics-data-source", "other"), "no plugin is named other"),
    (METRICS + source("metrics-data-source", "queue-scorer"), "which is no extractor"),
    (METRICS + source("metrics-data-source", *["core-metrics-extractor"] * 2), "two extractors of type"),
    (plugins(entry("queue-scorer", "", "metrics-data-source")), "which is no data source"),
    (METRICS + "dataLayer: {discovery: {pluginRef: queue-scorer}}", "which is no discovery plugin"),
    (METRICS + "dataLayer: {crossReplicaSyncerPluginRef: queue-scorer}", "which is no cross-replica syncer"),
    (plugins(DISAGG), "no plugin is named always-disagg-pd-decider"),
    (plugins(entry("queue-scorer", "", "always-disagg-pd-decider"), DISAGG), "which is no decider"),
    (plugins("pd-profile-handler"), "no plugin is named prefix-based-pd-decider"),
    (plugins(NAMED_PRODUCER), "no plugin is named ours"),
    (plugins(NAMED_PRODUCER, entry("inflight-load-producer", "", "ours")), "no producer of prefix matches"),
    (plugins(entry("prefix-cache-affinity-filter", "inFlightLoadProducerName: a")), "no plugin is named a"),
    (plugins(entry("max-score-picker", "maxNumOfEndpoints: one")), "should be a valid integer"),
    (plugins(entry("prefix-cache-scorer", "matchLengthWeight: 2")), "less than or equal to 1"),
    (plugins(entry("token-producer", "vllm: {}")), "vllm needs modelName"),
    (plugins(entry("disagg-profile-handler", "profiles: {}, decodeProfile: a")), "cannot be mixed"),
    (plugins("file-discovery"), "path: Field required"),
]
REFUSED_BY_SOME = [
    (plugins("queue-scorrer"), "did you mean queue-scorer?"),
    (plugins("low-queue-filter"), "no longer has it"),
    (plugins("sglanghttp-parser"), "is unknown to router-0.10"),
    (parsers("our-parser"), "the type our-parser is unknown"),
    (plugins(entry("prefix-cache-scorer", "blockSize: 64")), "blockSize: this parameter is unknown"),
    (plugins(entry("precise-prefix-cache-scorer", "indexerConfig: {prefixStoreConfig: {}}")), "prefixStoreConfig"),
    (plugins("token-load-scorer"), "no plugin is named inflight-load-producer"),
    (plugins("multicluster-queue-scorer"), "needs a multicluster-metrics-extractor"),
    ("dataLayer: {injectDefaults: false}", "there is no data source"),
    ("dataLayer: {discovery: {}}", "a pluginRef is needed"),
]
STARTS = [
    profile("max-score-picker", "single-profile-handler", "utilization-detector", "core-metrics-extractor"),
    plugins("random-picker", "max-score-picker") + profile("random-picker"),
    plugins("queue-scorer") + profile("queue-scorer", "queue-scorer"),
    plugins(DISAGG, "always-disagg-pd-decider") + TWO_PROFILES,
    plugins(entry("queue-scorer", "ignored: 1")),
    plugins(entry("max-score-picker", "MAXNUMOFENDPOINTS: 2")),
    plugins(NAMED_PRODUCER, entry("precise-prefix-cache-producer", "", "ours")),
    plugins(entry("prefix-cache-scorer", "prefixMatchInfoProducerName: approx-prefix-cache-producer")),
    plugins(entry("inflight-load-producer", "prefixMatchInfoProducerName: missing"), "token-load-scorer"),
    plugins("active-request-scorer") + "dataLayer: {injectDefaults: false}",
    parsers("vllmgrpc-parser", "passthrough-parser"),
    parsers("openai-parser") + "parser: {pluginRef: ignored}",
    METRICS + source("metrics-data-source", "core-metrics-extractor"),
]


@pytest.mark.parametrize("build", [ROUTER_0_10, None])
@pytest.mark.parametrize(("text", "reason"), REFUSED)
def test_what_every_router_refuses_is_an_error_with_its_line(text, reason, build):
    (error,) = loader.load(ROUTER + text, build).errors
    assert reason in error.message
    assert error.line or error.message.startswith("dataLayer")


@pytest.mark.parametrize(("text", "reason"), REFUSED_BY_SOME)
def test_what_another_build_may_accept_is_an_error_only_for_a_named_one(text, reason):
    (error,) = loader.load(ROUTER + text, ROUTER_0_10).errors
    assert reason in error.message
    assert loader.load(ROUTER + text).errors == []


@pytest.mark.parametrize("build", [ROUTER_0_10, None])
@pytest.mark.parametrize("text", STARTS)
def test_what_the_router_starts_on_has_no_problem(text, build):
    assert loader.load(ROUTER + text, build).problems == ()


@pytest.mark.parametrize(
    ("text", "refusing"),
    [
        (plugins(DISAGG, "always-disagg-pd-decider"), ["gie-1.5", "router-0.9"]),
        (plugins(entry("prefix-cache-scorer", "blockSize: 64")), ["router-0.9", "router-0.10"]),
        (plugins(entry("session-affinity-scorer", "headerName: a")), ["router-0.10", "router-0.11", "router-1.0"]),
        (plugins("predicted-latency-scorer"), ["router-0.9", "router-0.10", "router-0.11", "router-1.0"]),
        (plugins("topology-extractor"), ["gie-1.5", "router-0.9"]),
        ("parser: {pluginRef: vllmgrpc-parser}", ["gie-1.5", "router-0.11", "router-1.0"]),
        ("dataLayer: {sources: []}", ["gie-1.5"]),
    ],
)
def test_builds_differ(text, refusing):
    assert [label for label, build in builds.OFFERED.items() if loader.load(text, build).errors] == refusing
    assert loader.load(text).errors == []


def test_a_config_that_may_be_for_the_first_builds_may_have_several_profiles_under_one_handler():
    text = plugins("single-profile-handler") + TWO_PROFILES
    assert (len(loader.load(text).errors), len(loader.load(ON + text).errors)) == (0, 1)


def test_a_type_that_only_one_of_a_builds_images_has_is_a_note():
    (note,) = loader.load(plugins("decode-filter"), builds.OFFERED["gie-1.5"]).problems
    assert str(note) == "line 1: the type decode-filter is not in every image of gie-1.5, which may refuse it"


def test_every_type_with_a_role_is_in_some_build():
    assert routing_types.BY_NAME.keys() <= builds.PLUGIN_TYPES


def test_a_profile_that_a_handler_will_not_find_is_a_note():
    text = plugins(entry("disagg-profile-handler", "profiles: {prefill: p}")) + "schedulingProfiles: [{name: d}]"
    problems = loader.load(text, ROUTER_0_10).problems
    assert [(each.severity, each.message.split("named ")[1].split(";")[0]) for each in problems] == [
        ("note", "p"),
        ("note", "decode"),
    ]


def test_scheduling_plugins_can_be_alpha():
    config = loader.load(plugins("session-affinity-scorer"))
    assert [len(config.alpha_plugins(builds.OFFERED[label])) for label in ("router-0.9", "router-0.10")] == [0, 1]


@pytest.mark.parametrize(
    ("type_name", "is_misspelt"),
    [("queue-scorrer", True), ("qeueu-scorer", True), ("our-queue-scorer", False), ("cost-aware-scorer", False)],
)
def test_an_unknown_type_is_a_note_that_tells_a_slip_from_a_sites_own_plugin(type_name, is_misspelt):
    (note,) = loader.load(plugins(type_name) + profile(type_name)).problems
    assert (note.severity, note.is_misspelt) == ("note", is_misspelt)


@pytest.mark.parametrize(
    "text",
    [
        plugins("our-handler") + TWO_PROFILES,
        plugins("ours") + parsers("ours"),
        plugins("ours", NAMED_PRODUCER),
        plugins("our-source", "our-extractor") + source("our-source", "our-extractor"),
    ],
)
def test_a_sites_own_plugin_may_have_any_role(text):
    assert {each.severity for each in loader.load(ROUTER + text).problems} == {"note"}


def test_a_sites_own_scorer_is_no_profile_handler():
    assert loader.load(plugins("our-scorer") + TWO_PROFILES).errors


IMAGE = "llm-d/router:v0.10.0"
OWN = ON + plugins("our-scorer")


def codes(pool, text, **epp):
    return [each.code for each in without_metrics(facts_for(pool, pool.epp(**epp), pool.config_map(text))).findings]


@pytest.mark.parametrize(
    ("after", "is_invalid"),
    [
        (ON + plugins("queue-scorer", "our-scorer"), False),
        (ON + plugins("our-scorer", "our-filter"), False),
        (ON + plugins("our-scorer", "queue-scorrer"), True),
        (OWN + profile("missing"), True),
    ],
)
def test_an_edit_for_an_epp_with_its_own_plugin_is_invalid_only_for_another_fault(pool, after, is_invalid):
    assert ("config-invalid" in [each.code for each in after_edit(pool, OWN, after, image=IMAGE)]) == is_invalid


def test_a_running_epp_with_its_own_plugin_has_a_valid_config(pool):
    assert "config-invalid" not in codes(pool, OWN, image=IMAGE)


@pytest.mark.parametrize(("exit_code", "is_invalid"), [(1, True), (137, False), (None, False)])
def test_an_unknown_plugin_is_blamed_only_for_an_epp_that_refused_to_start(pool, exit_code, is_invalid):
    epp = pool.epp(image=IMAGE, ready=False, waiting="CrashLoopBackOff")
    if exit_code:
        epp["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"exitCode": exit_code}}
    findings = without_metrics(facts_for(pool, epp, pool.config_map(OWN))).findings
    assert ("config-invalid" in [each.code for each in findings]) == is_invalid


@pytest.mark.parametrize(("image", "is_invalid"), [(IMAGE, True), ("llm-d/router:v0.9.0", False), ("ours:1", False)])
def test_a_plugin_that_became_alpha_needs_the_flag_only_on_a_build_known_to_be_later(pool, image, is_invalid):
    args = ["--pool-name", pool.name, "--config-file", "/config/epp.yaml"]
    found = codes(pool, ON + plugins("session-affinity-scorer"), image=image, args=args)
    assert ("config-invalid" in found) == is_invalid
