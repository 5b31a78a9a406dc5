"""What each kind of edit changes in a config's text, and where the result goes."""

import difflib
import json
from dataclasses import replace

import pytest
import yaml

from flowcontrol.epp.builds import table
from flowcontrol.epp.config import loader, redaction, wrappers
from flowcontrol.epp.config.origin import Origin
from flowcontrol.policies.builtin import HOLDBACK, SOFT_REFLECTIVE, STATIC
from flowcontrol.whatif import instant, queues, verdicts
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.export import destination, patches
from flowcontrol.whatif.queues import UNSET, QueueEdit
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from pools.facts import ConfigSource
from tests.lab import configs
from tests.lab.configs import COMMENTED

ROUND_ROBIN = "round-robin-fairness-policy"
NO_GATE = COMMENTED.replace("featureGates:\n- flowControl\n", "")
FRAGMENT = "flowControl:\n  priorityBands:\n  - priority: 20\n    maxRequests: 9\n"


def of_pool(text=COMMENTED, *, flow_control="unknown", build=table.ROUTER_1_0, **scenario):
    baseline = Baseline(text, (), build=build, is_pool=True, flow_control=flow_control)
    return Comparison(baseline, Scenario(**scenario))


def changed(comparison):
    assert not comparison.candidate.config.errors
    diff = difflib.ndiff(comparison.current_text.splitlines(), destination.candidate(comparison).text.splitlines())
    return [line[0] + line[2:] for line in diff if line[0] in "+-"]


def test_switching_the_policy_keeps_the_next_plugins_comment():
    assert changed(of_pool(policy=Choice(SOFT_REFLECTIVE))) == [
        f"-- type: {HOLDBACK}",
        f"+- type: {SOFT_REFLECTIVE}",
        "-  parameters:",
        "-    minCeiling: 0.6",
    ]


@pytest.mark.parametrize(
    ("kept", "lines"),
    [
        ((20, -5), "  # chat\n  - priority: 90\n    maxRequests: 300\n"),
        ((90, -5), '  # reports\n  - priority: 20\n    maxRequests: "1k"  # month end\n'),
        ((90, 20), "  # backfill\n  - priority: -5\n    maxRequests: 30\n"),
    ],
)
def test_a_removed_band_takes_its_own_comment_and_no_other(kept, lines):
    assert lines in COMMENTED
    assert destination.candidate(of_pool(priorities=kept)).text == COMMENTED.replace(lines, "")


@pytest.mark.parametrize("indent", [4, "\t", None])
def test_json_keeps_its_indents(indent):
    text = json.dumps(yaml.safe_load(COMMENTED), indent=indent)
    edited = destination.candidate(of_pool(text, policy=Choice(HOLDBACK, {"minCeiling": 0.7}))).text
    assert edited == text.replace("0.6", "0.7")


@pytest.mark.parametrize(
    ("scenario", "lines"),
    [
        ({"queue": QueueEdit(requests="2k")}, ["+  maxRequests: 2000"]),
        ({"queue": QueueEdit(bytes="1Gi")}, ["+  maxBytes: 1073741824"]),
        ({"queue": QueueEdit(ttl="0s")}, ["-  defaultRequestTTL: 2m", "+  defaultRequestTTL: 0s"]),
        ({"queue": QueueEdit(ttl=UNSET)}, ["-  defaultRequestTTL: 2m"]),
        ({"band_queues": {90: QueueEdit(requests="400")}}, ["-    maxRequests: 300", "+    maxRequests: 400"]),
        (
            {"band_queues": {20: QueueEdit(requests="2k")}},
            ['-    maxRequests: "1k"  # month end', '+    maxRequests: "2k"  # month end'],
        ),
        ({"band_queues": {-5: QueueEdit(ttl="10m")}}, ["+    defaultRequestTTL: 10m"]),
        (
            {"band_queues": {90: QueueEdit(fairness=ROUND_ROBIN)}},
            [f"+- type: {ROUND_ROBIN}", f"+    fairnessPolicyRef: {ROUND_ROBIN}"],
        ),
        # What is in force already, however it is spelled, is no edit.
        ({"queue": QueueEdit("0", UNSET, "120s", "global-strict-fairness-policy")}, []),
        ({"band_queues": {20: QueueEdit("1000", "1G", "2m", UNSET), 0: QueueEdit(requests="5000")}}, []),
    ],
)
def test_a_queue_edit_changes_only_its_own_lines(scenario, lines):
    assert changed(of_pool(**scenario)) == lines


def test_a_band_that_gets_an_entry_keeps_what_the_template_gave_it():
    text = COMMENTED + "  defaultPriorityBand:\n    maxBytes: 5Mi\n"
    edited = destination.candidate(of_pool(text, band_queues={0: QueueEdit(requests="7")})).text
    assert edited == text.replace(
        "  # backfill", "  - priority: 0\n    maxBytes: 5Mi\n    maxRequests: 7\n  # backfill"
    )


def test_the_pools_fairness_reaches_every_band_but_one_with_its_own():
    own = {20: QueueEdit(fairness="global-strict-fairness-policy")}
    config = of_pool(queue=QueueEdit(fairness=ROUND_ROBIN), band_queues=own).candidate.config
    fairness = [config.band_limits(each, table.ROUTER_1_0).fairness for each in (90, 20, 0, -5, -99)]
    assert fairness == [ROUND_ROBIN, "global-strict-fairness-policy", ROUND_ROBIN, ROUND_ROBIN, ROUND_ROBIN]
    assert not config.errors


def test_a_band_can_keep_the_ttl_that_the_pool_gives_up():
    config = of_pool(queue=QueueEdit(ttl="5s"), band_queues={-5: QueueEdit(ttl="2m")}).candidate.config
    assert [config.band_limits(each, table.ROUTER_1_0).ttl.value for each in (90, -5)] == [5, 120]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [(QueueEdit(ttl="30"), "not a duration"), (QueueEdit("lots"), "not a quantity"), (QueueEdit("-1"), "negative")],
)
def test_a_mistyped_queue_setting_is_the_candidates_error(edit, cause):
    assert cause in of_pool(queue=edit).candidate.config.errors[0].message


def test_builds_take_different_queue_settings():
    assert queues.settable(table.GIE_1_3, per_band=True) == []
    assert queues.settable(table.GIE_1_4, per_band=False) == ["bytes", "ttl", "fairness"]
    assert queues.settable(table.ROUTER_0_10, per_band=True) == ["requests", "bytes", "fairness"]
    assert queues.settable(table.ROUTER_1_0, per_band=True) == ["requests", "bytes", "ttl", "fairness"]
    assert queues.fairness_types(table.GIE_1_5) == ["global-strict-fairness-policy", ROUND_ROBIN]
    too_old = of_pool(build=table.ROUTER_0_10, band_queues={90: QueueEdit(ttl="5s")})
    assert "Another EPP build, such as router-0.11" in verdicts.needs(too_old)[0]


def test_a_config_with_no_gate_gets_none_unless_an_edit_needs_it():
    unedited = of_pool(NO_GATE, policy=Choice(HOLDBACK, {"minCeiling": 0.6}))
    assert (changed(unedited), unedited.candidate.config.gate, verdicts.needs(unedited)) == ([], False, [])
    assert "no policy or queue limit in it applies" in instant.remarks_on_config(unedited)[0]
    assert "+featureGates:" not in changed(of_pool(NO_GATE, detector=Choice("concurrency-detector")))

    edited = of_pool(NO_GATE, policy=Choice(STATIC))
    assert loader.load(destination.candidate(edited).text).gate
    assert "the candidate turns it on" in instant.remarks_on_config(edited)[0]
    assert changed(of_pool(NO_GATE, enable=True)) == ["+featureGates:", "+- flowControl"]


def test_a_gate_that_is_set_to_false_is_turned_on_in_its_place():
    text = COMMENTED.replace("- flowControl\n", "- flowControl=false  # for now\n- dataLayer\n")
    assert changed(of_pool(text, enable=True)) == ["-- flowControl=false  # for now", "+- flowControl  # for now"]


def test_a_pasted_config_that_drops_the_pools_gate_says_so():
    comparison = of_pool(config_text=NO_GATE, flow_control="on")
    assert not comparison.candidate.config.gate
    assert "would turn flow control off" in instant.remarks_on_config(comparison)[0]


def test_a_pool_that_has_flow_control_from_a_variable_gets_no_gate():
    comparison = of_pool(NO_GATE, flow_control="on", queue=QueueEdit(requests="9"))
    assert (changed(comparison), comparison.candidate.config.gate) == (["+  maxRequests: 9"], True)
    assert instant.remarks_on_config(comparison) == []


@pytest.mark.parametrize(
    ("fragment", "lines"),
    [
        (FRAGMENT, ['-    maxRequests: "1k"  # month end', "+    maxRequests: 9  # month end"]),
        ("featureGates: [flowControl]\nflowControl:\n", []),
        ("plugins:\n- {name: shares, parameters: {maxCeiling: 0.9}}\n", ["+    maxCeiling: 0.9"]),
        (
            "plugins:\n- {name: shares, parameters: {domain: explicit, ceilings: {0: 0.5}}}\n",
            ["-    minCeiling: 0.6", "+    domain: explicit", "+    ceilings:", "+      '0': 0.5"],
        ),
        (
            f"plugins:\n- type: {STATIC}\nflowControl:\n  usageLimitPolicyPluginRef: {STATIC}\n",
            [f"+- type: {STATIC}", "-  usageLimitPolicyPluginRef: shares", f"+  usageLimitPolicyPluginRef: {STATIC}"],
        ),
    ],
)
def test_a_fragment_is_merged_into_the_pools_config(fragment, lines):
    comparison = of_pool(config_text=fragment)
    assert (changed(comparison), destination.extent(comparison)) == (lines, "whole")
    assert "merged into the pool's config" in instant.remarks_on_config(comparison)[0]


@pytest.mark.parametrize(
    ("comparison", "extent"),
    [
        (Comparison(Baseline(), Scenario(FRAGMENT)), "fragment"),
        (of_pool(None, config_text=FRAGMENT), "fragment"),
        (Comparison(Baseline(), Scenario()), "example"),
        (of_pool(None), "example"),
        (of_pool(redaction.flow_control_only(COMMENTED)), "hidden"),
        (of_pool(redaction.flow_control_only(COMMENTED), config_text=FRAGMENT), "hidden"),
        (Comparison(Baseline(), Scenario(FRAGMENT, origin=Origin(("data", "a"), "ConfigMap", "b"))), "whole"),
    ],
)
def test_only_a_whole_config_may_replace_another(comparison, extent):
    assert destination.extent(comparison) == extent


def files_for(file, source=None):
    loaded = wrappers.select(file)
    target = destination.choose(loaded.origin, source, "red", table.ROUTER_0_9)
    return target, patches.files(loaded.text, loaded.text, target.place, target.values)


@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_config_map_keeps_its_name_and_key(in_a_list):
    listed = json.dumps({"kind": "List", "items": [yaml.safe_load(configs.CONFIG_MAP)]})
    _, (patch, values) = files_for(listed if in_a_list else configs.CONFIG_MAP)
    assert patch.command == "kubectl -n shop patch configmap picker --type=merge --patch-file=patch.yaml"
    assert (yaml.safe_load(patch.text), patch.placeholders) == ({"data": {"ours.yaml": COMMENTED}}, ())
    assert "pluginsConfigFile: ours.yaml" in values.text


def test_helm_values_keep_their_file_name_and_their_place():
    _, (patch, values) = files_for(configs.HELM_VALUES)
    assert values.text == configs.HELM_VALUES.replace("  replicas: 2\n", "")
    assert patch.placeholders == ("NAME", "NAMESPACE")


def test_the_charts_own_file_name_is_kept_with_a_caution():
    _, (_, values) = files_for(configs.CONFIG_MAP.replace("ours.yaml", "default-plugins.yaml"))
    assert "pluginsConfigFile: default-plugins.yaml" in values.text
    assert "that key twice" in values.caution
    assert not files_for(configs.CONFIG_MAP)[1][1].caution


def test_values_inside_a_helm_release_are_exported_without_it():
    head = "kind: HelmRelease\nmetadata: {name: chat, namespace: shop}\nspec:\n  values:\n"
    _, (patch, values) = files_for(configs.inside(head, configs.HELM_VALUES, 4))
    assert values.text.startswith("inferenceExtension:\n")
    assert yaml.safe_load(patch.text)[0]["path"] == "/spec/values/inferenceExtension/pluginsCustomConfig/ours.yaml"


def test_a_pools_own_config_map_wins_over_the_loaded_one():
    target, (patch, _) = files_for(configs.CONFIG_MAP, ConfigSource("configmap", COMMENTED, "qwen-epp", "epp.yaml"))
    assert patch.command.startswith("kubectl -n red patch configmap qwen-epp ")
    assert target.passed_over.label == "ConfigMap/picker: data.ours.yaml"


@pytest.mark.parametrize("name", ["${NAME}", "--all", "a b"])
def test_a_name_that_no_object_can_have_stays_out_of_the_command(name):
    place = replace(wrappers.select(configs.CONFIG_MAP).origin, name=name)
    patch = patches.files(COMMENTED, COMMENTED, place, place)[0]
    assert (patch.command.split()[5], patch.placeholders) == ("NAME", ("NAME",))


@pytest.mark.parametrize(
    ("selector", "remark"),
    [
        ("  pluginsConfigFile: other.yaml\n", "names other.yaml, so the EPP would not load ours.yaml"),
        ("", "is not set, so the EPP loads ours.yaml only if other values name it"),
    ],
)
def test_helm_values_that_do_not_select_their_config_are_remarked_on(selector, remark):
    loaded = wrappers.select(configs.HELM_VALUES.replace("  pluginsConfigFile: ours.yaml\n", selector))
    assert remark in instant.remarks_on_config(Comparison(Baseline(), Scenario(loaded.text, origin=loaded.origin)))[0]
