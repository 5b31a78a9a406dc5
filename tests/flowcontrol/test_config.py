import contextlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from flowcontrol.epp import builds
from flowcontrol.epp.builds import table
from flowcontrol.epp.config import cache, documents, loader, redaction, schema, units, wrappers
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.policies.builtin import HOLDBACK as HOLDBACK_TYPE
from flowcontrol.policies.builtin import STATIC
from tests.lab.manifests import HOLDBACK

ON = "featureGates: [flowControl]\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 8),
        ("0x10", 16),
        ("1e3", 1000),
        ("7.0", 7),
        ("1_000", 1000),
        ("y", True),
        ("off", False),
        ("1:30", "1:30"),
        ("2026-01-01", "2026-01-01"),
        ('"1"', "1"),
        ("~", None),
    ],
)
def test_scalars_are_typed_as_in_go(text, value):
    read = loader.first_document(f"a: {text}").value["a"]
    assert (read, type(read)) == (value, type(value))


def test_units():
    assert [units.duration(each) for each in ("1m30s", "1.5h", "0", "-5s")] == [90, 5400, 0, -5]
    assert [units.quantity(each) for each in ("1k", "1.5Gi", 2.5, "1e3", "100m")] == [1000, 1.5 * 2**30, 3, 1000, 1]
    for convert, wrong in (
        (units.duration, "1d"),
        (units.duration, 30),
        (units.quantity, "1K"),
        (units.quantity, True),
    ):
        with pytest.raises(ValueError, match="is not a"):
            convert(wrong)


@pytest.mark.parametrize(
    ("text", "flag", "on"),
    [
        ("flowControl: {maxRequests: 5}", "", False),
        (ON, "", True),
        ("featureGates: [flowControl, 'flowControl= F']", "", False),
        (ON, "flowControl=false", False),
        ("", "other,flowControl", True),
        (f"---\n---\n{ON}", "", False),
    ],
)
def test_the_gate(text, flag, on):
    assert loader.load(text, None, flag).gate is on


@pytest.mark.parametrize(
    ("plugin", "ceiling"),
    [
        (f"{{type: {STATIC}, parameters: {{threshold: 0.8}}}}", 0.8),
        (f"{{type: {STATIC}, name: mine, parameters: {{threshold: 0.8}}}}", 1.0),
        (f"{{type: {HOLDBACK_TYPE}, parameters: {{minCeiling: 0.5}}}}", 1.0),
        (f"{{type: {HOLDBACK_TYPE}, name: {STATIC}, parameters: {{minCeiling: 0.5}}}}", 0.5),
    ],
)
def test_with_no_reference_the_plugin_with_the_default_name_applies(plugin, ceiling):
    assert loader.load(f"{ON}plugins: [{plugin}]").policy.ceilings(0, [1, 0])[1] == ceiling


@pytest.mark.parametrize(
    "change", [("priority-holdback-policy", "quartic-policy"), ("minCeiling: 0.5", "minCeiling: 0.5\n    curve: 2")]
)
def test_what_may_be_newer_is_a_note_and_gives_no_ceilings(change):
    text = HOLDBACK.replace(*change)
    config = loader.load(text)
    assert (config.policy, config.errors) == (None, [])
    assert config.problems
    assert loader.load(text, table.ROUTER_0_10).errors


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HOLDBACK.replace("0.5", "1.5"), 10, "less than 1"),
        (HOLDBACK.replace("Ref: ceilings", "Ref: priority-holdback-policy"), 12, "is named ceilings"),
        (HOLDBACK + "plugins: []\n", 13, "twice"),
        (HOLDBACK + "\tx: 1\n", 13, "tab"),
        ("plugins:\n{{- toYaml .Values.x }}\n", 2, "unrendered"),
        ("a: {{ .Values.x }}\n", 1, "unrendered"),
        ('{\n"plugins": [],\n}', 3, "must be JSON"),
        (ON + "flowControl:\n  priorityBands: [{}, {priority: 0}]", 3, "2 bands have priority 0"),
    ],
)
def test_errors_name_the_line_and_the_cause(text, line, cause):
    error = loader.load(text).errors[0]
    assert error.line == line
    assert cause in error.message


def test_hidden_limits_depend_on_the_build_and_listed_bands_do_not_inherit():
    config = loader.load(
        ON + "flowControl: {defaultPriorityBand: {maxRequests: 7}, priorityBands: [{priority: 5, maxRequests: 0}]}"
    )
    old, new = (config.band_limits(5, build) for build in (table.ROUTER_0_9, table.ROUTER_0_10))
    assert (old.requests.value, old.ttl.value, new.requests.value, new.ttl.value) == (None, None, 5000, 60)
    assert config.band_limits(-1, table.ROUTER_0_10).requests.value == 7


def test_the_detector_has_three_shapes():
    plugin = "plugins: [{type: concurrency-detector}]\n"
    texts = [
        "saturationDetector: {queueDepthThreshold: 3, kvCacheUtilThreshold: 7}",
        plugin + "saturationDetector: {pluginRef: concurrency-detector}",
        plugin,
    ]
    inline, referenced, unreferenced = (loader.load(text).detector for text in texts)
    assert (inline.utilization.queue_depth_threshold, inline.utilization.kv_cache_util_threshold) == (3, 0.8)
    assert (referenced.slots(2), unreferenced.slots(2)) == (200, None)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (documents.MAX_BYTES + 1), "1 MiB"),
        ("a: " + "[" * 50_000, "64 levels"),
        ('{"a":' * 50_000, "64 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
            "100,000 values",
        ),
    ],
    ids=["size", "nesting", "json nesting", "aliases"],
)
def test_input_past_a_limit_is_refused(text, limit):
    assert limit in loader.load(text).errors[0].message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    text = documents.decode(HOLDBACK.replace("\n", "\r\n").encode(encoding))
    assert loader.load(text) == loader.load(HOLDBACK)


@pytest.mark.parametrize(
    "wrapper",
    [
        {"kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"epp.yaml": HOLDBACK, "envoy.yaml": "admin: {}"}},
        {"router": {"epp": {"pluginsCustomConfig": {"a.yaml": HOLDBACK}}}},
        {"kind": "LLMInferenceService", "spec": {"config": {"inline": yaml.safe_load(HOLDBACK)}}},
        {"kind": "Pod", "spec": {"args": ["--v=2", f"--config-text={HOLDBACK}"]}},
    ],
)
@pytest.mark.parametrize("dump", [json.dumps, lambda value: "kind: Service\n---\n" + yaml.safe_dump(value)])
def test_it_finds_a_config_inside_its_wrapper(wrapper, dump):
    assert loader.load(wrappers.select(dump(wrapper)).text) == loader.load(HOLDBACK)


def test_several_configs_need_a_choice():
    text = yaml.safe_dump({"kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"a.yaml": ON, "b.yaml": HOLDBACK}})
    with pytest.raises(wrappers.ChoiceNeeded, match=r"2\. ConfigMap/x: data\.b\.yaml"):
        wrappers.select(text)
    assert wrappers.select(text, "2").text == wrappers.select(text, "b.yaml").text == HOLDBACK


def test_a_redacted_config_keeps_its_ceilings_and_drops_other_plugins_parameters():
    cut = redaction.flow_control_only(
        HOLDBACK.replace("  # kept in exports", "\n  parameters: {password: hush}  # hush")
    )
    assert "hush" not in cut
    assert loader.load(cut).policy == loader.load(HOLDBACK).policy


MIXED = """\
featureGates: [flowControl, prepareDataPlugins]
plugins:
- {type: queue-scorer}
- {type: acme-billing, name: billing}
- {type: inflight-load-producer, name: counted, parameters: {password: hush}}
- {type: inflight-load-producer, name: spare}
- {type: concurrency-detector, name: slots, parameters: {maxConcurrency: 7, inFlightLoadProducerName: counted}}
- {type: acme-turns, name: turns}
- {type: edf-ordering-policy}
flowControl:
  saturationDetector: {pluginRef: slots}
  priorityBands: [{priority: 5, fairnessPolicyRef: turns}]
"""


def test_a_redacted_config_names_only_what_flow_control_uses():
    cut = redaction.flow_control_only(MIXED)
    written = yaml.safe_load(cut)
    names = [each.get("name", each["type"]) for each in written["plugins"]]
    assert names == ["counted", "slots", "turns", "edf-ordering-policy"]
    assert written["featureGates"] == ["flowControl"]
    assert "hush" not in cut
    config = loader.load(cut)
    assert not config.errors
    assert config.detector.slots(1) == 7


KEYS = st.sampled_from(
    [
        *schema.DOCUMENT,
        "type",
        "name",
        "parameters",
        "priorityBands",
        "priority",
        "maxRequests",
        "pluginRef",
        "minCeiling",
        "ceilings",
        "domain",
        "detectors",
        "defaultRequestTTL",
        "discovery",
        "<<",
    ]
)
WORDS = st.sampled_from(
    [STATIC, HOLDBACK_TYPE, "max-saturation-detector", "concurrency-detector", "flowControl", "explicit", "5s", "1k"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)
PLUGINS = st.lists(
    st.fixed_dictionaries({"type": WORDS, "parameters": st.dictionaries(KEYS, VALUES, max_size=3)}), max_size=3
)
SPLICES = st.tuples(
    st.integers(0, len(HOLDBACK)), st.text("{}[]&*!|>:-,#\"'\t\n <x1.?%\0", max_size=8) | st.text(max_size=3)
)


def read_or_explain(text, build):
    with contextlib.suppress(UnreadableText):
        assert wrappers.find(text)
    config = loader.load(text, build)
    assert config.errors or config.readable
    assert all(problem.message for problem in config.problems)
    json.dumps(config.policy_document, allow_nan=False)
    assert (
        loader.load(redaction.flow_control_only(text)).gate == config.gate or config.errors or loader.load(text).errors
    )


@given(
    st.dictionaries(KEYS, VALUES),
    PLUGINS,
    st.sampled_from([yaml.safe_dump, json.dumps]),
    st.sampled_from([None, *table.ALL]),
)
def test_any_document_is_read_or_explained(document, plugins, dump, build):
    read_or_explain(dump({"featureGates": ["flowControl"], "plugins": plugins} | document), build)


@given(st.lists(SPLICES, max_size=4))
def test_any_damaged_text_is_read_or_explained(splices):
    text = HOLDBACK
    for place, inserted in splices:
        text = text[:place] + inserted + text[place:]
    read_or_explain(text, None)


@given(st.floats(0, 0.99), st.sets(st.integers(-999, 999)))
def test_yaml_and_json_give_the_same_config(low, priorities):
    document = yaml.safe_load(HOLDBACK)
    document["plugins"][1]["parameters"]["minCeiling"] = low
    document["flowControl"]["priorityBands"] = [{"priority": each} for each in priorities]
    as_yaml, as_json = (loader.load(dump(document)) for dump in (yaml.safe_dump, json.dumps))
    assert as_yaml == as_json
    assert (as_yaml.policy.min_ceiling, set(as_yaml.listed_priorities)) == (low, priorities)


@pytest.mark.slow
def test_the_configs_of_2000_pools_are_each_read_once():
    texts = [f"# pool {number}{'.' * 1500}\n{MIXED}" for number in range(2000)]

    def read_all():
        return [loader.load(text, build, "") for text in texts for build in (None, builds.DEFAULT)]

    assert all(first is second for first, second in zip(read_all(), read_all(), strict=True))


def test_long_texts_do_not_stay_in_memory():
    length_of = cache.by_text(lambda text: [len(text)])
    first = length_of("a" * 10**6)
    assert length_of("a" * 10**6) is first
    for number in range(20):
        length_of(f"{number}" + "a" * 10**6)
    assert length_of("a" * 10**6) is not first
