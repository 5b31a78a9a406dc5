"""`poolwatch size` and `poolwatch check`."""

import json
import textwrap

import pytest
from markdown_it import MarkdownIt

from flowcontrol.forecast import workload_files
from tests.lab.poolwatch import run
from tests.lab.processes import free_port

BASE = """\
apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
featureGates: [flowControl]
plugins:
- name: ceilings
  type: priority-holdback-policy
  parameters: {minCeiling: 0.5}
- type: concurrency-detector
  parameters: {maxConcurrency: 8}
flowControl:
  usageLimitPolicyPluginRef: ceilings
  saturationDetector: {pluginRef: concurrency-detector}
  defaultRequestTTL: 8s
"""
NO_GATE = BASE.replace("featureGates: [flowControl]\n", "")
NO_REFERENCE = BASE.replace("  usageLimitPolicyPluginRef: ceilings\n", "")
NEVER_OPEN = BASE.replace("minCeiling: 0.5", "minCeiling: 0")
NO_LIMIT = BASE.replace("maxConcurrency: 8", "maxConcurrency: 800")
LOWER = BASE.replace("minCeiling: 0.5", "minCeiling: 0.3")
MISTYPED = BASE.replace("minCeiling: 0.5", "minCeiling: 5")
POOL = ("--demo", "--pool", "assistant/qwen3-32b")


def traffic(top=2, batch=12, endpoints=2):
    return f"""\
endpoints: {endpoints}
slots: 8
service_seconds: 2
duration_seconds: 60
traffic:
- {{priority: 100, per_second: {top}}}
- {{priority: -10, per_second: {batch}}}
"""


CALM = traffic(top=0.2, batch=0.2, endpoints=4)


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def check(command, file):
    def call(candidate, *flags, base=BASE, load=None):
        files = [file("candidate.yaml", candidate), "--base", file("base.yaml", base)]
        source = [] if "--pool" in flags else ["--workload", file("workload.yaml", load or traffic())]
        return command("check", *files, *source, *flags)

    return call


@pytest.fixture
def failures(check):
    """The kinds of failure, which must agree with the exit status."""

    def call(*arguments, **files):
        done = check(*arguments, "--format=json", **files)
        answer = json.loads(done.stdout)
        assert (done.returncode, answer["passes"]) == ((1, False) if answer["failures"] else (0, True))
        return {failure["kind"] for failure in answer["failures"]}

    return call


@pytest.fixture
def size(command, file):
    def call(*flags, config=BASE, load=None):
        return command("size", file("epp.yaml", config), "--workload", file("load.yaml", load or traffic()), *flags)

    return call


@pytest.mark.parametrize(
    ("candidate", "kind"),
    [
        (NO_GATE, "flow-control-off"),
        (NO_REFERENCE, "policy-unused"),
        (NEVER_OPEN, "band-never-opens"),
        (MISTYPED, "refused"),
        (b"\x1f\x8b\xff\xfe", "refused"),
        (BASE.replace("type: concurrency-detector", "type: my-detector\n  name: concurrency-detector"), "refused"),
    ],
    ids=["gate", "reference", "ceiling", "value", "not text", "unknown detector"],
)
def test_a_new_problem_fails_even_under_light_traffic(failures, candidate, kind):
    assert kind in failures(candidate, "--epp=router-0.10", load=CALM)


@pytest.mark.parametrize("config", [BASE, NO_GATE, NO_REFERENCE, NEVER_OPEN, NO_LIMIT])
def test_what_the_base_has_too_passes(failures, config):
    assert failures(config + "# tidied\n", "--goal=-10:lost=1%", base=config) == set()


def test_moving_the_queue_into_the_model_servers_fails(check):
    done = check(NO_LIMIT)
    assert done.returncode == 1
    assert "Priority 100 has no goal, and gets clearly worse: mean wait" in done.stdout
    assert "It admits 800 requests to an endpoint that runs 8 at once" in done.stdout


def test_a_goal_decides_for_its_band(check, failures):
    assert failures(LOWER) == {"regression"}
    assert failures(LOWER, "--goal=-10:lost=100%") == set()
    lost = json.loads(check(LOWER, "--json").stdout)["bands"][-1]["measures"]["lost"]
    between = 100 * (lost["base"] + lost["candidate"]) / 2
    assert failures(LOWER, f"--goal=-10:lost={between:.1f}%") == {"regression"}


def test_a_candidate_without_a_forecast_does_not_pass(failures):
    unknown = BASE.replace("type: concurrency-detector", "type: my-detector\n  name: concurrency-detector")
    assert "no-forecast" in failures(unknown, base=unknown)


def test_mending_a_refused_config_passes_and_says_that_nothing_was_compared(check):
    done = check(BASE, base=MISTYPED)
    assert (done.returncode, "the base has no forecast" in done.stdout) == (0, True)


def test_the_named_build_decides(failures):
    assert failures(BASE, "--epp=gie-1.5") == {"refused"}
    assert failures(BASE, "--epp=router-0.10") == set()


def test_with_no_build_named_one_that_starts_on_the_base_must_start_on_the_candidate(failures):
    removed = BASE + "saturationDetector: {queueDepthThreshold: 3}\n"
    assert "refused" in failures(removed, load=CALM)


@pytest.mark.parametrize("flags", [[], ["--epp=router-1.0"]])
@pytest.mark.parametrize("word", ["defaultRequestTTL", "maxConcurrency", "[flowControl]"])
def test_a_misspelling_fails_on_builds_that_are_not_known_in_full(failures, word, flags):
    base = BASE.replace("v1alpha1", "v1")
    assert "misspelt" in failures(base.replace(word, word[:3] + word[4:]), *flags, base=base, load=CALM)


def test_helm_values_that_stop_selecting_the_config_fail(failures):
    values = "epp:\n  pluginsConfigFile: a.yaml\n  pluginsCustomConfig:\n    a.yaml: |\n"
    values += textwrap.indent(BASE, " " * 6)
    assert failures(values.replace("File: a", "File: b"), base=values, load=CALM) == {"config-unused"}


def test_a_change_to_the_values_around_the_config_is_not_judged(check):
    values = "epp:\n  replicas: 1\n  pluginsConfigFile: a.yaml\n  pluginsCustomConfig:\n    a.yaml: |\n"
    values += textwrap.indent(BASE, " " * 6)

    def not_judged(candidate):
        return json.loads(check(candidate, "--json", base=values, load=CALM).stdout)["not_judged"]

    assert not_judged(values.replace("8s", "9s")) == []
    assert "around the config is changed" in not_judged(values.replace("replicas: 1", "replicas: 3"))[0]


def test_harm_that_a_bands_goals_let_pass_is_a_warning(check):
    done = check(NO_LIMIT, "--goal=100:lost=1%,-10:lost=100%")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "### Poolwatch: the candidate passes, with warnings")
    assert "Warning: Priority 100 newly misses no goal, but gets clearly worse: mean wait" in done.stdout


def test_a_tenant_that_loses_its_turn_is_a_warning(check):
    fair = BASE.replace("plugins:\n", "plugins:\n- type: round-robin-fairness-policy\n")
    fair += "  defaultPriorityBand: {fairnessPolicyRef: round-robin-fairness-policy}\n"
    load = traffic(top=0) + "- {priority: -10, per_second: 0.5, tenant: small}\n"
    warnings = json.loads(check(BASE, "--json", base=fair, load=load).stdout)["warnings"]
    assert any("Tenant small of priority -10 gets clearly worse: lost goes from 0%" in each for each in warnings)


def test_saving_a_workload_overwrites_only_an_earlier_one(command, file, tmp_path):
    mine = file("mine.yaml", CALM)
    calm_pool = ["size", "--demo", "--pool", "search/llama-8b", "--save-workload"]
    assert (command(*calm_pool, mine).returncode, mine.read_text()) == (2, CALM)
    assert [command(*calm_pool, tmp_path / "new.yaml").returncode for _ in range(2)] == [0, 0]


def test_a_pool_in_trouble_is_not_advised_to_shrink(command, demo):
    warning = "Do not scale down on this. The pool has the finding"
    assert warning in json.loads(command("size", "--demo", "--pool", "ads/qwen3-8b", "--json").stdout)["notes"][0]
    size = demo.post("/what-if/run", data={"pool": "ads/qwen3-8b", "job": "size"}).text
    assert (warning in size, "<button" in size) == (True, False)


def test_a_pool_whose_saturation_misleads_gets_no_answer_anywhere(command, check, demo, tmp_path):
    why = "The pool has the finding stale-endpoints, which no forecast models"
    pool = ["--demo", "--pool", "code/coder-30b", "--save-workload", tmp_path / "saved.yaml"]
    for done in (command("size", *pool), check(BASE, *pool)):
        assert (done.returncode, why in done.stderr) == (3, True)
    assert not (tmp_path / "saved.yaml").exists()
    for job in ("size", "forecast"):
        assert why in demo.post("/what-if/run", data={"pool": "code/coder-30b", "job": job}).text


def test_a_run_that_ends_before_the_pool_fills_is_told_of(check):
    load = traffic(top=1, batch=0, endpoints=8).replace("service_seconds: 2", "service_seconds: 60")
    assert "it takes 15 endpoints to hold this load" in check(BASE.replace("y: 8", "y: 4"), load=load).stdout


def test_a_type_in_the_wrong_case_is_a_slip(failures):
    assert "misspelt" in failures(BASE.replace("plugins:\n", "plugins:\n- type: QueueScorer\n"), load=CALM)


def test_names_stay_text_in_the_markdown(check):
    name = "<img src=x> [a](https://example.test) @all | **b**"
    done = check(NO_REFERENCE.replace("name: ceilings", f"name: '{name}'"), "--goal=100:wait_p99=1s")
    html = MarkdownIt("commonmark").enable("table").render(done.stdout)
    assert html.count("<table>") == 2
    assert "&lt;img src=x&gt; [a](https:\u2060//example.test) @\u2060all | **b**" in html


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        (["--goal=100:ttft=1s"], {}, "'ttft' is not a measure"),
        (["--goal=10:lost=1%"], {}, "has no traffic of priority 10"),
        (["--since=1h"], {}, "--since goes with --pool"),
        ([], {"base": "kind: ["}, "the base is not a config"),
        ([], {"base": "# moved\n"}, "the base is empty"),
        ([], {"load": "endpoints: 0"}, "workload.yaml: line 1"),
        (["--demo", "--pool", "assistant/gone"], {}, "there is no pool assistant/gone"),
        (["--demo", "--pool", "qwen"], {}, "NAMESPACE/NAME"),
    ],
)
def test_a_wrong_call_is_told_from_a_failure(check, flags, files, message):
    done = check(BASE, *flags, **files)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_made_up_traffic_never_judges_a_candidate(check):
    done = check(BASE, *POOL, "--since=20s")
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "### Poolwatch: cannot tell")
    assert "too little traffic" in done.stderr


def test_a_source_that_cannot_be_read_is_neither_a_pass_nor_a_failure(check, cluster, pool):
    cluster.apply(*pool.objects())
    source = ["--kubeconfig", cluster.kubeconfig(), f"--prometheus-url=http://127.0.0.1:{free_port()}"]
    done = check(BASE, "--pool", f"{pool.namespace}/{pool.name}", *source, "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["verdict"], answer["passes"], answer["failures"]) == (3, "cannot tell", False, [])


def test_a_limit_above_what_the_pods_were_seen_to_run_is_not_judged_even_once_saved(check, command, file, tmp_path):
    saved = tmp_path / "saved.yaml"
    from_pool = check(NO_LIMIT, *POOL, "--save-workload", saved)
    from_file = check(NO_LIMIT, load=saved.read_text())
    sized = command("size", file("epp.yaml", NO_LIMIT), *POOL, "--json")
    sized_from_file = command("size", file("epp.yaml", NO_LIMIT), "--workload", saved, "--json")
    for done in (from_pool, from_file, sized, sized_from_file):
        assert (done.returncode, "Load-test one pod" in done.stdout) == (3, True)
    assert json.loads(sized.stdout)["endpoints"] is None


def test_a_failure_counts_even_where_the_forecast_cannot_tell(check):
    assert check(NO_LIMIT.replace("minCeiling: 0.5", "minCeiling: 0"), *POOL).returncode == 1


def test_the_panel_says_what_to_measure_in_place_of_a_verdict(demo):
    fields = {"detector": "concurrency-detector", "concurrency-detector.maxConcurrency": "100"}
    page = demo.post("/what-if/run", data={"pool": "search/llama-8b", **fields}).text
    assert ("Cannot tell." in page, "Load-test one pod" in page, "meets" in page) == (True, True, False)


SCORERS = """\
- type: queue-scorer
- type: prefix-cache-scorer
schedulingProfiles:
- name: default
  plugins:
  - pluginRef: queue-scorer
  - {pluginRef: prefix-cache-scorer, weight: 2}
flowControl:
"""
SCORED = BASE.replace("flowControl:\n", SCORERS)


@pytest.mark.parametrize(
    ("candidate", "changes"),
    [
        (SCORED.replace("minCeiling: 0.5", "minCeiling: 0.6").replace("8s", "9s").replace("y: 8", "y: 7"), []),
        (SCORED + "  priorityBands: [{priority: 100, maxRequests: 50}]\n", []),
        (
            "\n".join(line for line in SCORED.splitlines() if "prefix" not in line),
            [
                "plugins[prefix-cache-scorer] is removed.",
                "schedulingProfiles[default].plugins[prefix-cache-scorer] is removed.",
            ],
        ),
        (
            SCORED.replace("weight: 2", "weight: 9"),
            ["schedulingProfiles[default].plugins[prefix-cache-scorer].weight is changed."],
        ),
        (
            SCORED.replace("y: 8", "y: 8, headroom: 0.5"),
            ["plugins[concurrency-detector].parameters.headroom is added."],
        ),
        (
            SCORED + "  maxBytes: 1k\n  priorityBands: [{priority: 100, orderingPolicyRef: fcfs-ordering-policy}]\n",
            ["flowControl.maxBytes is added.", "flowControl.priorityBands[100].orderingPolicyRef is added."],
        ),
    ],
    ids=["simulated", "a band's cap", "scorer", "weight", "headroom", "bytes and order"],
)
def test_each_change_that_the_forecast_does_not_see_is_listed(check, candidate, changes):
    assert json.loads(check(candidate, "--json", base=SCORED, load=CALM).stdout)["not_judged"] == changes
    headline = check(candidate, base=SCORED, load=CALM).stdout.splitlines()[0]
    assert headline.endswith("not judged") == bool(changes)


def test_a_pools_traffic_gives_the_same_figures_once_it_is_saved(check, tmp_path):
    saved = tmp_path / "saved.yaml"
    from_pool = json.loads(check(LOWER, *POOL, "--since=2h", "--save-workload", saved, "--json").stdout)
    from_file = json.loads(check(LOWER, "--json", load=saved.read_text()).stdout)
    assert [band["priority"] for band in from_pool["bands"]] == [100, 0, -10]
    assert from_pool["bands"] == from_file["bands"]
    assert workload_files.read(saved).endpoints == 6


def test_with_no_candidate_it_checks_the_settings(tmp_path):
    assert "no issues" in run(tmp_path, "check", "dashboard").stdout
    forgotten = run(tmp_path, "check", "epp.yaml")
    assert (forgotten.returncode, "--base" in forgotten.stderr) == (2, True)


def test_size_gives_the_fewest_endpoints_that_pass_a_forecast(size, command, file):
    answer = json.loads(size("--goal=-10:lost=1%", "--json").stdout)
    assert answer["with_one_pod_lost"] == answer["endpoints"] + 1

    def expired(endpoints):
        load = file("sized.yaml", traffic(endpoints=endpoints))
        bands = json.loads(command("forecast", file("epp.yaml", BASE), "--workload", load, "--json").stdout)["bands"]
        return bands[-1]["expired_share"]

    assert expired(answer["endpoints"]) <= 0.01 < expired(answer["endpoints"] - 1)


def test_size_names_its_goals_and_follows_the_scale(size):
    usual, doubled = (size("--goal=-10:lost=1%", f"--scale={scale}").stdout.splitlines() for scale in (1, 2))
    assert "priority -10: lost at most 1%" in usual[1]
    assert int(doubled[0].removeprefix("endpoints: ")) >= 1.7 * int(usual[0].removeprefix("endpoints: "))


def test_size_fails_if_no_number_will_do(size):
    done = size("--goal=-10:lost=1%", "--json", config=NEVER_OPEN)
    assert (done.returncode, json.loads(done.stdout)["endpoints"]) == (1, None)


def test_size_refuses_what_the_epp_would(size):
    done = size(config=MISTYPED)
    assert (done.returncode, "would refuse" in done.stderr) == (1, True)
