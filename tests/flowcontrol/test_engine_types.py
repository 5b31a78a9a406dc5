"""Steps that depend on which engine a pod runs, on which the EPP takes it for, and on what the EPP passes to it."""

import json

import pytest

from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.names import Signal
from flowcontrol.review import blocks
from flowcontrol.spans import Span
from tests.flowcontrol.scenes import END, START, by_code, judge, window_of
from tests.lab.manifests import HOLDBACK, Pool

LABEL = "llm-d.ai/engine-type"
OLD_LABEL = "inference.networking.k8s.io/engine-type"
TRITON_LLM = "nvcr.io/nvidia/tritonserver:25.06-trtllm-python-py3"
TRITON = "nvcr.io/nvidia/tritonserver:25.06-py3"
SGLANG = "lmsysorg/sglang:v0.5"
VLLM = "vllm/vllm-openai:v0.14"
UNREAD = {"unreachable": 2, "saturation": 1}
CRAMMED = {"build": "newest", "saturation": 0.5, "running": 8, "waiting": 30}
LIMIT_100 = """apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: 100}}]
flowControl: {saturationDetector: {pluginRef: concurrency-detector}}
"""
PROPAGATES = "requestHandler: {propagatePriority: true}\n"
EPPS = {
    "unread": UNREAD,
    "unread-newest": UNREAD | {"build": "newest"},
    "unread-gie": UNREAD | {"build": "gie-1.5"},
    "unreached": UNREAD,
    "one-unread": {"unreachable": 1, "saturation": 0.6},
    "well": {"build": "newest"},
    "crammed": CRAMMED,
    "crammed-and-slow": CRAMMED | {"wait": 2},
    "batches-as-running": {"running": 90_000},
    "none-running": {"running": 0, "saturation": 0.4},
}
SERIES = [
    *(
        (name, "llm_d_epp_datalayer_extract_errors_total", "qwen-epp-0", 20)
        for name in EPPS
        if name.startswith("unread")
    ),
    ("batches-as-running", "llm_d_epp_request_running", "qwen-epp-0", 0),
    ("one-unread", "vllm:num_requests_running", "qwen-vllm-0", 0),
    ("one-unread", "vllm:num_requests_waiting", "qwen-vllm-0", 0),
]


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    lines = [
        f'{metric}{{namespace="{name}",pod="{pod}"}} {2 + growth * second} {START + second:.3f}\n'
        for name, metric, pod, growth in SERIES
        for second in range(0, 295, 10)
    ]
    return window_of(tmp_path_factory.mktemp("engines"), EPPS, lines)


def server(pool, index, image, labels=None):
    pod = pool.model(index, labels)
    pod["spec"]["containers"][0]["image"] = image
    return pod


def running(window, name, image, labels=None, config=HOLDBACK):
    pool = Pool(name, config=config)
    return judge(window, pool, *(server(pool, index, image, labels) for index in (0, 1)))


def extracting(**parameters):
    plugin = json.dumps({"type": "core-metrics-extractor", "parameters": parameters})
    return HOLDBACK.replace("plugins:\n", f"plugins:\n- {plugin}\n")


def unread(window, name, image, labels=None, **parameters):
    return by_code(running(window, name, image, labels, extracting(**parameters)))["stale-endpoints"]


@pytest.mark.parametrize(
    ("name", "image", "labels", "parameters", "advised"),
    [
        ("unread", TRITON_LLM, {}, {}, f"{LABEL}: triton-tensorrt-llm"),
        ("unread", TRITON, {}, {}, f"{LABEL}: triton"),
        ("unread", "nvcr.io/nvidia/tensorrt-llm/release:1.2", {}, {}, f"{LABEL}: trtllm-serve"),
        ("unread-newest", "rocm/atom:latest", {}, {}, f"{LABEL}: atom"),
        ("unread-newest", "lightseek/tokenspeed:1", {}, {}, f"{LABEL}: tokenspeed"),
        ("unread", VLLM, {}, {"defaultEngine": "sglang"}, f"{LABEL}: vllm"),
        ("unread", SGLANG, {LABEL: "SGLang"}, {}, f"{LABEL}: sglang"),
        ("unread", SGLANG, {LABEL: "sglang"}, {"engineLabelKey": "engine"}, "engine: sglang"),
        ("unread-newest", "private/server", {OLD_LABEL: "sglang"}, {}, f"{LABEL}: sglang"),
        ("unread-gie", SGLANG, {LABEL: "sglang"}, {}, f"{OLD_LABEL}: sglang"),
    ],
)
def test_the_label_that_is_advised_is_the_one_that_the_epp_reads(window, name, image, labels, parameters, advised):
    assert f" with {advised}, in their template" in unread(window, name, image, labels, **parameters).step


@pytest.mark.parametrize(
    ("image", "labels", "parameters"),
    [
        (TRITON_LLM, {LABEL: "triton-tensorrt-llm"}, {}),
        (TRITON_LLM, {LABEL: "triton"}, {}),
        (TRITON_LLM, {}, {"defaultEngine": "triton-tensorrt-llm"}),
        (SGLANG, {}, {"defaultEngine": "sglang"}),
        (SGLANG, {LABEL: "unheard-of"}, {"defaultEngine": "sglang"}),
        (SGLANG, {"engine": "sglang"}, {"engineLabelKey": "engine"}),
        (SGLANG, {OLD_LABEL: "sglang"}, {}),
        (SGLANG, {LABEL: "ours"}, {"engineConfigs": [{"name": "ours"}]}),
        (SGLANG, {"engine": "ours"}, {"engineLabelKey": "engine", "engineConfigs": [{"name": "ours"}]}),
        ("registry/atomic-server", {}, {}),
    ],
)
def test_pods_that_the_epp_takes_for_what_they_may_be_are_not_relabelled(window, image, labels, parameters):
    step = unread(window, "unread", image, labels, **parameters).step
    assert step.startswith(f"Check that the pods' {parameters.get('engineLabelKey', LABEL)} label")


def test_the_old_label_is_named_as_the_cause_on_the_newest_routers(window):
    summary = unread(window, "unread-newest", SGLANG, {OLD_LABEL: "sglang"}).summary
    assert f"have only the label {OLD_LABEL}, which the newest routers ignore" in summary
    assert running(window, "well", SGLANG, {OLD_LABEL: "sglang"}).state == "ok"


@pytest.mark.parametrize(("engine", "may_lack"), [("atom", True), ("triton", False)])
def test_an_engine_that_came_late_may_need_a_mapping(window, engine, may_lack):
    assert ("engineConfigs" in unread(window, "unread", "private/server", {LABEL: engine}).step) is may_lack


@pytest.mark.parametrize(("image", "is_named"), [(TRITON_LLM, True), (VLLM, False)])
def test_tritons_own_port_for_metrics_is_named(window, image, is_named):
    step = unread(window, "unreached", image, {LABEL: "triton-tensorrt-llm" if is_named else "vllm"}).step
    assert ("8002" in step) is is_named


@pytest.mark.parametrize(
    ("image", "labels", "step"),
    [(TRITON_LLM, {LABEL: "triton-tensorrt-llm"}, "Check that the EPP can reach"), ("redis", {}, "Narrow the pool's")],
)
def test_a_triton_pod_beside_vllm_is_a_model_server(window, image, labels, step):
    pool = Pool("one-unread")
    assessed = judge(window, pool, server(pool, 0, VLLM), server(pool, 1, image, labels))
    assert by_code(assessed)["stale-endpoints"].step.startswith(step)


@pytest.mark.parametrize(
    ("name", "code"), [("batches-as-running", "picker-bypassed"), ("none-running", "in-flight-drift")]
)
def test_plain_triton_has_no_count_of_running_requests(window, name, code):
    config = LIMIT_100 if name == "none-running" else HOLDBACK
    triton = running(window, name, TRITON, {LABEL: "triton"}, config)
    assert (triton.findings, triton.status.engine.running, triton.status.engine.kv_cache) == ((), None, None)
    assert set(PoolHistory(Timeline(triton.facts), window, START, END).engine_mean(Signal.ENGINE_RUNNING)) == {None}
    assert code in by_code(running(window, name, TRITON_LLM, {LABEL: "triton-tensorrt-llm"}, config))


@pytest.mark.parametrize(
    ("name", "config", "says", "severity"),
    [
        ("crammed", LIMIT_100, "priority has no effect", "critical"),
        ("crammed", LIMIT_100 + PROPAGATES, "priority counts only if the engine schedules by it", "warning"),
        ("crammed-and-slow", LIMIT_100 + PROPAGATES, "priority counts only if the engine schedules by it", "critical"),
    ],
)
def test_a_priority_that_is_passed_on_may_count_in_the_engine(window, name, config, says, severity):
    finding = by_code(running(window, name, VLLM, {LABEL: "vllm"}, config))["backlog-in-engine"]
    assert (finding.summary, finding.severity) == (
        f"60 requests wait inside the model servers, where {says}.",
        severity,
    )


@pytest.mark.parametrize(("config", "is_top_bands"), [(LIMIT_100, True), (LIMIT_100 + PROPAGATES, False)])
def test_a_past_wait_in_the_engines_is_not_the_top_bands_if_priority_was_passed_on(window, config, is_top_bands):
    facts = running(window, "crammed", VLLM, config=config).facts
    block = blocks.read_block(lambda request: window, Timeline(facts), (), Span(END - 40, END - 20), END)
    harms = {(episode.code, episode.severity) for episode in block.episodes}
    assert harms == {("backlog-in-engine", "critical" if is_top_bands else "warning")}


@pytest.mark.parametrize(
    ("image", "labels", "config", "codes"),
    [
        (VLLM, {}, HOLDBACK + PROPAGATES, ["priority-reversed"]),
        ("private/server", {}, HOLDBACK + PROPAGATES, ["priority-reversed"]),
        (VLLM, {"engine": "vllm"}, extracting(engineLabelKey="engine") + PROPAGATES, ["priority-reversed"]),
        (VLLM, {LABEL: "vllm"}, HOLDBACK + PROPAGATES, []),
        (VLLM, {OLD_LABEL: "VLLM"}, HOLDBACK + PROPAGATES, []),
        ("private/server", {}, extracting(defaultEngine="sglang") + PROPAGATES, []),
        (VLLM, {}, HOLDBACK, []),
    ],
)
def test_unlabelled_vllm_is_passed_its_priorities_in_reverse(window, image, labels, config, codes):
    assert list(by_code(running(window, "well", image, labels, config))) == codes
