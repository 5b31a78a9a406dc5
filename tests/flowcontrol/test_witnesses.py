"""The EPP's view held against the engines, pods and routes: each kind of contradiction, and near misses."""

import time
from dataclasses import dataclass, field

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from tests.facts import facts_of
from tests.lab import manifests, reading
from tests.lab.epp import NEW, Epp
from tests.lab.prometheus import Prometheus, recorded

START = time.time() // 60 * 60 - 7200 + 1.7
SECONDS = 300
LIMIT_32 = """featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: 32}}]
flowControl: {saturationDetector: {pluginRef: concurrency-detector}}
"""
OFF = "plugins: [{type: queue-scorer}]"
FILTERED = """featureGates: [flowControl]
plugins: [{type: by-label, name: only-h100}]
schedulingProfiles: [{name: default, plugins: [{pluginRef: only-h100}]}]
"""
TWO_PROFILES = """plugins: [{type: single-profile-handler}]
schedulingProfiles: [{name: one, plugins: []}, {name: two, plugins: []}]
"""
STALLED = {"queued": {100: 40}, "rates": {(100, "EvictedTTL"): 2}}


def gauge(name, pod, value, **labels):
    return name, pod, labels, lambda second: value


def counter(name, pod, per_second, **labels):
    return name, pod, labels, lambda second: per_second * second


def engine(index, running, waiting=0, port=8000, kind="vllm", **labels):
    names = {
        "vllm": ("vllm:num_requests_running", "vllm:num_requests_waiting"),
        "sglang": ("sglang:num_running_reqs", "sglang:num_queue_reqs"),
    }[kind]
    labels["instance"] = f"10.0.0.{index}:{port}"
    return [
        gauge(name, f"qwen-vllm-{index}", value, **labels)
        for name, value in zip(names, (running, waiting), strict=True)
    ]


def picks(*per_second):
    name = f"{NEW}scheduler_attempts_total"
    return [
        counter(name, "qwen-epp-0", rate, status="success", endpoint_name=f"qwen-vllm-{index}-rank-0", port="8000")
        for index, rate in enumerate(per_second)
    ]


def in_flight(requests):
    return [gauge(f"{NEW}request_running", "qwen-epp-0", requests)]


@dataclass
class Scene:
    """A pool that has been in one state for five minutes."""

    epp: dict = field(default_factory=dict)
    series: list = field(default_factory=list)
    config: str = manifests.HOLDBACK
    pods: int = 2
    priorities: tuple = (100, -10)
    second_epp: dict | None = None
    objects: object = lambda pool: []


def on_port(pod, port):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": port}]
    return pod


def of_deployment(pod, name):
    pod["metadata"]["labels"]["pod-template-hash"] = "a"
    pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{name}-a"}]
    return pod


def split_route(pool, own_weight=50):
    rival = manifests.Pool(pool.namespace, "rival")
    route = pool.route(weight=own_weight)
    route["spec"]["rules"][0]["backendRefs"] += rival.route(weight=100 - own_weight)["spec"]["rules"][0]["backendRefs"]
    return [rival.pool(), route]


def two_replicas(pool):
    return [pool.epp("second", started=manifests.stamp(START - 600))]


RIVAL = {"pool": "rival", "pod": "rival-epp-0", "rates": {(100, "Dispatched"): 5}}
SILENT = {"rates": {}, "running": 0, "saturation": 0}
CRAMMED = {"saturation": 0.9, "running": 32, "waiting": 26, "rates": {(100, "Dispatched"): 15}}
UNREAD = {"unreachable": 1, "saturation": 0.6}

SCENES = {
    "knows-some": Scene({"endpoints": 2}, pods=4),
    "leaked": Scene({"saturation": 1, "running": 0, **STALLED}, config=LIMIT_32),
    "partly-leaked": Scene({"saturation": 0.8, "running": 8}, config=LIMIT_32),
    "count-agrees": Scene({"saturation": 0.8, "running": 25}, config=LIMIT_32),
    "undercount": Scene({"saturation": 0.05, "running": 30}, in_flight(60), LIMIT_32),
    "two-active": Scene(CRAMMED, config=LIMIT_32, second_epp=CRAMMED | {"pod": "second"}, objects=two_replicas),
    "second-unscraped": Scene(CRAMMED, config=LIMIT_32, objects=two_replicas),
    "two-active-light": Scene(
        {"running": 6}, config=LIMIT_32, second_epp={"pod": "second", "running": 6}, objects=two_replicas
    ),
    "limit-fits": Scene(CRAMMED, config=LIMIT_32),
    "hidden-engine": Scene(
        {}, [each for pod in (0, 1) for each in engine(pod, 2, engine="0") + engine(pod, 16, 25, engine="1")]
    ),
    "hidden-unscraped": Scene({}, in_flight(90)),
    "two-engines-even": Scene({}, [each for pod in (0, 1) for rank in "01" for each in engine(pod, 2, engine=rank)]),
    "bypassed": Scene({"rates": {}, "running": 12}),
    "mostly-bypassed": Scene({"running": 30}, in_flight(2)),
    "idle": Scene(SILENT),
    "no-share": Scene(SILENT, second_epp=RIVAL, objects=split_route),
    "its-share": Scene({}, second_epp=RIVAL, objects=split_route),
    "tiny-share": Scene(SILENT, second_epp=RIVAL, objects=lambda pool: split_route(pool, 1)),
    "hot-pod": Scene(
        {"endpoints": 3, "running": 14}, [*engine(0, 1), *engine(1, 40), *engine(2, 1), *picks(0.1, 3, 0.1)], pods=3
    ),
    "hot-pod-by-picks": Scene({"endpoints": 3, "running": 14}, [*in_flight(42), *picks(0, 0, 3)], pods=3),
    "even": Scene({"endpoints": 3, "running": 20}, [*engine(0, 16), *engine(1, 24), *engine(2, 20)], pods=3),
    "other-port": Scene(UNREAD, objects=lambda pool: [on_port(pool.model(0), 8000), on_port(pool.model(1), 8200)]),
    "unlabelled": Scene(UNREAD, [*engine(0, 2), *engine(1, 0, kind="sglang")]),
    "extraction": Scene(UNREAD, [counter(f"{NEW}datalayer_extract_errors_total", "qwen-epp-0", 20)]),
    "network": Scene(
        UNREAD, [*engine(0, 2), *engine(1, 0), counter(f"{NEW}datalayer_poll_errors_total", "qwen-epp-0", 20)]
    ),
    "two-models": Scene(
        {},
        [*engine(0, 2, model_name="chat"), *engine(1, 2, model_name="code")],
        objects=lambda pool: [of_deployment(pool.model(0), "a"), of_deployment(pool.model(1), "b")],
    ),
    "undispatched": Scene({"flow_control": False, **SILENT, "errors": {(100, "Internal"): 2}}, config=OFF),
    "refused-idle": Scene(
        {"flow_control": False, **SILENT, "kv_cache": 0, "errors": {(-10, "ResourceExhausted"): 2}}, config=OFF
    ),
    "refused-high": Scene({"flow_control": False, "errors": {(100, "ResourceExhausted"): 2}}, config=OFF),
    "shed": Scene(
        {"flow_control": False, "waiting": 4, "kv_cache": 0.9, "errors": {(-10, "ResourceExhausted"): 2}}, config=OFF
    ),
    "filtered-out": Scene(
        {"running": 0, "saturation": 0, "errors": {(100, "ServiceUnavailable"): 2}},
        [counter(f"{NEW}scheduler_attempts_total", "qwen-epp-0", 2, status="failure")],
        FILTERED,
    ),
    "two-profiles": Scene(
        {"flow_control": False, **SILENT, "errors": {(0, "Internal"): 2}}, config=TWO_PROFILES, priorities=()
    ),
    "idle-and-expiring": Scene(
        {
            "saturation": 0.5,
            "running": 0,
            "queued": {-10: 9},
            "rates": {(100, "Dispatched"): 0.1, (-10, "EvictedTTL"): 2},
        }
    ),
    "waits-unexplained": Scene({"saturation": 0.3, "queued": {100: 20}, "wait": 9}),
}


def lines(name, scene):
    for changes in (scene.epp, scene.second_epp):
        if changes is not None:
            yield from recorded(Epp(name, **changes), START, START + SECONDS, 15)
    for metric, pod, labels, value in scene.series:
        labels = {"namespace": name, "pod": pod, "instance": f"{name}.{pod}:9090"} | labels
        written = ",".join(f'{label}="{text}"' for label, text in labels.items())
        for second in range(0, SECONDS + 1, 15):
            yield f"{metric}{{{written}}} {value(second)} {START + second:.3f}\n"


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    server = Prometheus(tmp_path_factory.mktemp("witnesses"))
    server.fill([line for name, scene in SCENES.items() for line in lines(name, scene)])
    at = START + SECONDS + 5
    with server:
        window = reading.moment(fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder()), at)

    def findings(name):
        scene = SCENES[name]
        pool = manifests.Pool(name, config=scene.config, pods=scene.pods, priorities=scene.priorities)
        objects = pool.objects(pool.epp(started=manifests.stamp(START - 600)), *scene.objects(pool))
        assessed = assess(facts_of(objects)[pool.key], window, at)
        assert not assessed.failed_rules
        return [finding for finding in assessed.findings if finding.severity != "info"]

    return findings


@pytest.mark.parametrize(
    ("name", "code", "severity", "says"),
    [
        ("knows-some", "endpoints-unknown", "warning", "only 2 of the pool's 4 Ready endpoints"),
        ("leaked", "in-flight-drift", "critical", "counts 64 requests in flight, but the model servers hold 0"),
        ("partly-leaked", "in-flight-drift", "warning", "counts 51 requests in flight, but the model servers hold 16"),
        ("undercount", "saturation-suspect", "warning", "counts 3 requests while the model servers hold 60"),
        ("two-active", "replicas-overadmit", "warning", "maxConcurrency 16"),
        ("second-unscraped", "replicas-overadmit", "critical", "Each of 2 active EPP replicas"),
        ("limit-fits", "backlog-in-engine", "critical", "The limit already fits"),
        ("hidden-engine", "engines-unseen", "warning", "does not see the 50 requests"),
        ("hidden-unscraped", "engines-unseen", "warning", "90 requests in flight but sees only 4"),
        ("bypassed", "picker-bypassed", "warning", "hold 24 requests while the EPP counts none"),
        ("mostly-bypassed", "picker-bypassed", "warning", "only 2 in flight"),
        ("no-share", "route-share-missing", "warning", "50% of a rule's weight"),
        ("hot-pod", "load-uneven", "warning", "on pod qwen-vllm-1"),
        ("hot-pod-by-picks", "load-uneven", "warning", "on pod qwen-vllm-2"),
        ("other-port", "stale-endpoints", "warning", "Pod qwen-vllm-1 serves on port 8200"),
        ("unlabelled", "stale-endpoints", "warning", "llm-d.ai/engine-type: sglang"),
        ("extraction", "stale-endpoints", "warning", "extraction fails"),
        ("network", "stale-endpoints", "warning", "network policy"),
        ("two-models", "selector-mixes-models", "warning", "2 models (chat and code)"),
        ("undispatched", "requests-failed", "critical", "failed in the EPP, which dispatched none"),
        ("refused-idle", "scheduling-fails", "critical", "found no endpoint"),
        ("refused-high", "scheduling-fails", "critical", "found no endpoint"),
        ("shed", "requests-failed", "warning", "shed at saturation 1"),
        ("filtered-out", "scheduling-fails", "critical", "a filter (only-h100)"),
        ("two-profiles", "scheduling-fails", "critical", "single-profile-handler takes only one"),
        ("waits-unexplained", "top-band-waits", "critical", "wait 9 s on average"),
    ],
)
def test_the_one_cause_is_named(judge, name, code, severity, says):
    (cause,) = (finding for finding in judge(name) if finding.caused_by is None)
    assert (cause.code, cause.severity) == (code, severity)
    assert says in f"{cause.summary} {cause.step}"


@pytest.mark.parametrize(
    "name", ["count-agrees", "two-active-light", "two-engines-even", "idle", "its-share", "tiny-share", "even"]
)
def test_a_near_miss_is_quiet(judge, name):
    assert judge(name) == []


@pytest.mark.parametrize("name", ["leaked", "idle-and-expiring", "refused-idle"])
def test_nobody_is_told_to_add_pods_to_an_idle_pool(judge, name):
    steps = [finding.step.lower() for finding in judge(name)]
    assert steps
    assert not [step for step in steps if "add endpoints" in step or "add capacity" in step or "scale" in step]


@pytest.mark.parametrize("name", ["two-active", "second-unscraped", "limit-fits"])
def test_nobody_is_told_to_set_the_limit_that_is_set(judge, name):
    assert not [finding.step for finding in judge(name) if "about 32" in finding.step]


@pytest.mark.parametrize("name", ["undispatched", "refused-idle", "refused-high", "filtered-out", "two-profiles"])
def test_requests_that_reached_no_pod_were_neither_shed_nor_dispatched(judge, name):
    said = " ".join(text for finding in judge(name) for text in (finding.summary, finding.step, *finding.evidence))
    assert "shed" not in said
    assert "after dispatch" not in said
