"""No edit gives no diff, and one edit changes only its own lines: from an upload to what kubectl and Helm make."""

import difflib
import json
import re
import shlex
import subprocess

import pytest
import yaml

from flowcontrol.epp.config import loader, wrappers
from flowcontrol.whatif.export import destination
from flowcontrol.whatif.queues import QueueEdit
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from tests.lab import configs, manifests
from tests.lab.processes import tool
from tests.lab.uploads import Upload

OWN_FILES = {
    "bare": configs.COMMENTED,
    "CRLF": configs.COMMENTED.replace("\n", "\r\n"),
    "byte order mark": "\ufeff" + configs.COMMENTED,
    "no final line break": configs.COMMENTED.rstrip(),
    "blank lines around": f"\n{configs.COMMENTED}\n\n",
    "tabs and trailing spaces": configs.COMMENTED.replace("  # month end", "\t# month end  "),
    "no gate": configs.COMMENTED.replace("featureGates:\n- flowControl\n", ""),
    "JSON": json.dumps(yaml.safe_load(configs.COMMENTED), indent="\t"),
    "ConfigMap": configs.CONFIG_MAP,
    "Helm values": configs.HELM_VALUES,
    "KServe": configs.KSERVE,
    "Deployment": configs.DEPLOYMENT,
}
REFUSED = {"bare-placeholder-value.yaml", "bare-wrong-api-group.yaml", "helm-template-unrendered.yaml"}
DEMO_POOL = "assistant/qwen3-32b"
SWITCH_POLICY = {"policy": "soft-reflective-ceiling-policy"}
LOW_THRESHOLD = {"policy": "static-usage-limit-policy", "static-usage-limit-policy.threshold": "0.55"}
UNCHANGED = "The candidate's config is the same as the current one."
GATE_KEYS = {"featureGates", "flowControl"}

CHART_TEMPLATE = """\
{{- $epp := .Values.inferenceExtension }}
{{- if not $epp }}{{ $epp = (.Values.modelservice | default .Values).router.epp }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $epp.pluginsConfigFile }}
data: {{ toYaml $epp.pluginsCustomConfig | nindent 2 }}
"""
"""Takes the values that upstream's charts take, alone or as a subchart."""


@pytest.fixture(scope="module", params=["own files", "corpus"])
def files(request):
    """Texts by their names."""
    if request.param == "own files":
        return OWN_FILES
    shared = request.getfixturevalue("shared")
    paths = [*(shared / "corpus/configs").iterdir(), *(shared / "faults").glob("*.yaml")]
    assert len(paths) > len(REFUSED)
    return {path.name: path.read_text() for path in sorted(paths) if path.name not in REFUSED}


@pytest.fixture(scope="module")
def uploads(demo, files):
    return {name: Upload(demo, text) for name, text in files.items()}


def config_in(text):
    return wrappers.select(text).text


def edited_text(exported):
    return exported.files.get("Whole config") or exported.files["Edited fragment"]


def touched(before, after):
    """The lines that are removed and those that are added. Any other differs in no character."""
    line_end = "\r\n" if "\r\n" in before else "\n"
    diff = list(difflib.ndiff(before.split(line_end), after.split(line_end)))
    return [line[2:] for line in diff if line[0] == "-"], [line[2:] for line in diff if line[0] == "+"]


def keys_on(lines):
    """Each line's first word. A comment's is #, and JSON's brackets have none."""
    return {word[0] for line in lines if (word := re.search(r"#|\w+", line))}


def assert_touches_only(before, after, keys, name):
    assert not loader.load(after).errors, name
    if before.startswith("{"):
        # The entry before an added or removed one gains or loses its comma.
        before, after = (text.replace(",\n", "\n") for text in (before, after))
    removed, added = touched(before, after)
    assert removed or added, name
    assert keys_on(removed + added) <= keys, name


def test_no_edit_gives_no_diff(uploads):
    for name, upload in uploads.items():
        assert upload.export().words.startswith(UNCHANGED), name


def test_a_parameter_changes_only_its_own_line(files, uploads):
    parameters = {"utilization-detector": "queueDepthThreshold", "concurrency-detector": "maxConcurrency"}
    for name, text in files.items():
        before = config_in(text)
        detector = loader.load(before).detector.type
        if detector not in parameters:
            continue
        key = parameters[detector]
        after = edited_text(uploads[name].export({f"{detector}.{key}": "17"}))
        assert_touches_only(before, after, {key} if key in before else {key, "plugins", "type", "parameters"}, name)


def test_another_policy_changes_only_its_own_entry(files, uploads):
    for name, text in files.items():
        before = config_in(text)
        old = loader.load(before).policy_plugin
        if old.type == SWITCH_POLICY["policy"]:
            continue
        after = edited_text(uploads[name].export(SWITCH_POLICY))
        parameters = keys_on(yaml.safe_dump(old.written).splitlines())
        own = {"plugins", "type", "parameters", "usageLimitPolicyPluginRef", *parameters, *GATE_KEYS}
        assert_touches_only(before, after, own, name)
        assert loader.load(after).policy_plugin.type == SWITCH_POLICY["policy"], name


def test_a_removed_band_is_one_run_of_lines(files, uploads):
    for name, text in files.items():
        before = config_in(text)
        listed = loader.load(before).listed_priorities
        for priority in {*listed[:2], *listed[-1:]} - {0}:
            kept = [each for each in listed if each != priority]
            after = edited_text(uploads[name].export({"priorities": ", ".join(map(str, kept))}))
            lines = (each.replace(",\n", "\n").splitlines() for each in (before, after))
            changes = [each[0] for each in difflib.SequenceMatcher(None, *lines).get_opcodes() if each[0] != "equal"]
            assert (changes, loader.load(after).listed_priorities) == (["delete"], kept), name


@pytest.mark.parametrize(
    ("edit", "keys"),
    [
        (QueueEdit(requests="77"), {"maxRequests"}),
        (QueueEdit(ttl="77s"), {"defaultRequestTTL"}),
        (QueueEdit(fairness="program-aware-fairness"), {"fairnessPolicyRef", "defaultPriorityBand", "plugins", "type"}),
    ],
)
def test_a_queue_setting_changes_only_its_own_lines(files, edit, keys):
    for name, text in files.items():
        before = config_in(text)
        scenarios = [Scenario(before, queue=edit)]
        scenarios += [Scenario(before, band_queues={each: edit}) for each in loader.load(before).listed_priorities]
        for scenario in scenarios:
            after = destination.candidate(Comparison(Baseline(), scenario)).text
            assert_touches_only(before, after, keys | GATE_KEYS, name)


@pytest.fixture
def kubectl(cluster, tmp_path):
    kubeconfig = cluster.kubeconfig("admin")

    def run(*arguments, stdin=None):
        command = [tool("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={tmp_path}/cache", *arguments]
        return subprocess.run(command, input=stdin, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def patched(kubectl, folder, exported, **names):
    """Runs the export's own command, with `names` in place of its placeholders."""
    patch = next(text for title, text in exported.files.items() if title.endswith(" patch"))
    (folder / "patch.yaml").write_bytes(patch.encode())
    arguments = [names.get(word, word) for word in shlex.split(exported.command)[1:]]
    return kubectl(*arguments, "--output=json")


def holder_of(text, namespace):
    """The object that holds a file's config, or a ConfigMap that could."""
    origin = wrappers.select(text).origin
    if origin is None or not origin.kind:
        return manifests.item("v1", "ConfigMap", namespace, "stand-in", data={"other.yaml": "untouched"})
    holder = next(each for each in yaml.safe_load_all(text) if each["kind"] == origin.kind)
    holder["apiVersion"] = holder["apiVersion"].replace("kserve.io/v1alpha2", "kserve.io/v1alpha1")
    if not re.fullmatch(r"[a-z-]+", origin.namespace):
        holder["metadata"]["namespace"] = namespace
    return holder


def test_kubectl_applies_the_patch_and_changes_nothing_else(files, uploads, cluster, kubectl, pool, tmp_path):
    cluster.apply(manifests.crd("serving.kserve.io", "LLMInferenceService", "v1alpha1"))
    for name, text in files.items():
        exported = uploads[name].export(LOW_THRESHOLD)
        if "Edited fragment" in exported.files:
            continue
        holder = holder_of(text, pool.namespace)
        cluster.apply(manifests.namespace(holder["metadata"]["namespace"]), holder)
        result = patched(kubectl, tmp_path, exported, NAME="stand-in", NAMESPACE=pool.namespace)
        assert result.returncode == 0, (name, result.stderr)

        live = json.loads(result.stdout)
        stored = wrappers.select(yaml.safe_dump(live))
        if stored.origin.is_text:
            assert stored.text == exported.files["Whole config"], name
        else:
            assert yaml.safe_load(stored.text) == yaml.safe_load(exported.files["Whole config"]), name
        assert live["metadata"]["name"] == holder["metadata"]["name"], name
        if holder["metadata"]["name"] != "stand-in":
            assert stored.origin.path == wrappers.select(text).origin.path, name
        assert holder.get("data", {}).keys() <= live.get("data", {}).keys(), name


def test_a_patch_leaves_a_list_alone_that_is_not_as_in_the_file(demo, cluster, kubectl, tmp_path):
    live = yaml.safe_load(configs.DEPLOYMENT)
    live["spec"]["template"]["spec"]["containers"][0]["args"].reverse()
    cluster.apply(manifests.namespace("shop"), live)
    assert patched(kubectl, tmp_path, Upload(demo, configs.DEPLOYMENT).export(SWITCH_POLICY)).returncode == 1
    assert "--pool-name=chat" in kubectl("-n", "shop", "get", "deployment/picker", "--output=json").stdout


def test_helm_renders_the_values_under_the_files_own_name(files, uploads, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/config.yaml").write_text(CHART_TEMPLATE)
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: epp\nversion: 1.0.0\n")
    for name, text in files.items():
        exported = uploads[name].export(LOW_THRESHOLD)
        if "Edited fragment" in exported.files:
            continue
        command = [tool("helm"), "template", tmp_path, "--values=-"]
        result = subprocess.run(command, input=exported.files["Helm values"].encode(), capture_output=True, check=True)
        rendered = yaml.safe_load(result.stdout)
        origin = wrappers.select(text).origin
        file_name = (origin and origin.file_name) or "flow-control.yaml"
        assert (rendered["metadata"]["name"], list(rendered["data"])) == (file_name, [file_name]), name
        # Helm itself drops line breaks at the end of what it renders.
        assert rendered["data"][file_name].rstrip() == exported.files["Whole config"].rstrip(), name


def test_a_fragment_gets_a_patch_only_with_a_pool(demo):
    fragment = "flowControl:\n  saturationDetector: {pluginRef: utilization-detector}\n  maxRequests: 77\n"
    alone = Upload(demo, fragment).export(SWITCH_POLICY)
    assert (list(alone.files), alone.command) == (["Edited fragment"], "")
    assert "There is no patch" in alone.words

    running = demo.get(f"/api/v1/pools/{DEMO_POOL}").json()["config_text"]
    merged = Upload(demo, fragment, DEMO_POOL).export()
    assert_touches_only(running, merged.files["Whole config"], {"pluginRef", "maxRequests"}, "merged")
    assert merged.command.startswith("kubectl -n assistant patch configmap ")


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (OWN_FILES["no gate"], "The flowControl feature gate is off in this config"),
        (configs.HELM_VALUES.replace("File: ours", "File: other"), "names other.yaml, so the EPP would not load ours"),
    ],
    ids=["no gate", "another file selected"],
)
def test_the_panel_says_when_a_loaded_config_would_not_apply(demo, text, remark):
    assert remark in Upload(demo, text).page.find(id="answer").text


def test_the_gate_is_added_when_asked_for(demo):
    upload = Upload(demo, OWN_FILES["no gate"])
    assert upload.page.find("input", attrs={"name": "enable"})
    after = edited_text(upload.export({"enable": "on"}))
    assert touched(OWN_FILES["no gate"], after) == ([], ["featureGates:", "- flowControl"])
