"""The causes in the gateway, the EPP and the pods' objects, each beside a healthy pool that looks alike."""

import pytest

from tests.flowcontrol.stacks import END, facts_with, judge, pool_of, reader_of, roots, serving
from tests.lab import manifests
from tests.lab.manifests import stamp
from tests.lab.stack import EPP, Caller, Stack, changing

LWS = "leaderworkerset.sigs.k8s.io"
COUNTING = """\
featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: 20}}]
flowControl: {saturationDetector: {pluginRef: concurrency-detector}}
"""
SATURATION = (f"{EPP}flow_control_pool_saturation", 'inference_pool="qwen",stage="effective"')
READY = (f"{EPP}ready_endpoints", 'name="qwen"')
LIGHT = {"callers": (Caller("web", 3),), "seconds_before": 200}


def rising(per_second):
    return lambda second, _: per_second * max(0, second)


def after_the_change(value):
    return lambda second, usual: value if second > 0 else usual


def overflowing(upstream):
    return {("envoy_cluster_upstream_rq_pending_overflow", f'envoy_cluster_name="{upstream}"'): rising(2)}


def plugin(seconds):
    name, labels = f"{EPP}plugin_duration_seconds", 'plugin_name="tokenizer"'
    return {(f"{name}_sum", labels): rising(3 * seconds), (f"{name}_count", labels): rising(3)}


def sized(open_requests):
    """A pool whose pods are so busy, without simulating each of their requests."""
    return {
        (f"{EPP}request_running", 'priority="100"'): lambda second, _: open_requests(second),
        (f"{EPP}average_running_requests", 'name="qwen"'): lambda second, _: open_requests(second) / 4,
    }


STACKS = [
    Stack("well", **LIGHT),
    Stack("capped", of_gateway=overflowing("outbound|9002||qwen-epp.capped.svc.cluster.local"), **LIGHT),
    Stack("other-capped", of_gateway=overflowing("outbound|9002||big-qwen-epp.other-capped.svc.local"), **LIGHT),
    Stack("plateau", overrides=sized(lambda _: 2040), callers=(), scrapes_engines=False),
    Stack("near-the-cap", overrides=sized(lambda at: 2040 + at % 30), callers=(), scrapes_engines=False),
    Stack("slow-plugin", overrides=plugin(5), **LIGHT),
    Stack("quick-plugin", overrides=plugin(0.05), **LIGHT),
    Stack("unread", overrides={(f"{EPP}average_kv_cache_utilization", 'name="qwen"'): after_the_change(0)}, **LIGHT),
    Stack("cut", changing(lambda request: request.luck < 0.3, output=2000, gives_up_after=15), **LIGHT),
    Stack("flapping", overrides={READY: lambda second, _: 4 - (second % 100 < 20)}, **LIGHT),
    Stack("leaks", overrides={SATURATION: after_the_change(0.9)}, **LIGHT),
    Stack("stuck", changing(in_gateway=20), overrides={SATURATION: after_the_change(0.9)}, **LIGHT),
    Stack("hung", frozen=(2,), **LIGHT),
]


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("prometheus"), STACKS) as server:
        reader = reader_of(server)
        yield lambda pool, *objects: judge(reader, facts_with(pool, *objects))


def test_a_gateways_refusals_are_losses_of_the_pool_whose_epp_it_calls(judged):
    capped = judged(pool_of("capped"))
    assert (capped.state, roots(capped)) == ("critical", ["gateway-capped"])
    assert capped.status.last_minute.lost == pytest.approx(120)
    assert judged(pool_of("other-capped")).state == "ok"


def test_under_fail_open_they_pass_the_epp_by(judged):
    pool = pool_of("capped")
    reference = {"name": "qwen-epp", "port": {"number": 9002}, "failureMode": "FailOpen"}
    passing = judged(pool, pool.pool(endpointPickerRef=reference))
    assert (passing.state, passing.status.last_minute.lost) == ("warning", 0)
    assert "120 requests past the EPP" in passing.trouble.summary


def test_an_unscraped_cap_shows_as_a_plateau(judged):
    (finding,) = (each for each in judged(pool_of("plateau")).findings if each.code == "gateway-capped")
    assert "at 2,048" in finding.summary and "scrape the gateway" in finding.step
    assert "gateway-capped" not in roots(judged(pool_of("near-the-cap")))


def test_a_plugin_that_waits_is_named(judged):
    slow = judged(pool_of("slow-plugin"))
    assert roots(slow) == ["plugin-slow"] and "tokenizer holds each request for 5 s" in slow.trouble.summary
    assert judged(pool_of("quick-plugin")).state == "ok"


def test_a_gauge_that_the_epp_reads_as_zero_is_held_against_the_engines(judged):
    pool = judged(pool_of("unread"))
    assert roots(pool) == ["gauge-unread"] and "30% of their KV cache" in pool.trouble.summary


@pytest.mark.parametrize(
    ("timeouts", "code"),
    [
        ({"request": "15s"}, "route-timeout"),
        ({"request": "1h", "backendRequest": "14s1000ms"}, "route-timeout"),
        ({"request": "2m"}, "requests-failed"),
        ({"request": "0s"}, "requests-failed"),
    ],
)
def test_cuts_are_put_down_to_a_route_only_if_they_fit_its_timeout(judged, timeouts, code):
    pool = pool_of("cut")
    route = pool.route()
    route["spec"]["rules"][0]["timeouts"] = timeouts
    assert code in (found := roots(judged(pool, route))) and len({"route-timeout", "requests-failed"} & {*found}) == 1


def test_a_restart_is_advised_only_if_the_count_is_really_wrong(judged):
    leaking, stuck = (judged(pool_of(name, config=COUNTING)) for name in ("leaks", "stuck"))
    assert roots(leaking) == ["in-flight-drift"]
    assert roots(stuck) == ["requests-stuck"] and "rollout restart" not in stuck.trouble.command


def crashed(pod, *, ago, ran, restarts, reason="OOMKilled"):
    run = {"reason": reason, "startedAt": stamp(END - ago - ran), "finishedAt": stamp(END - ago)}
    pod["status"]["containerStatuses"][0] |= {"restartCount": restarts, "lastState": {"terminated": run}}
    return pod


@pytest.mark.parametrize(
    ("crash", "recurs"),
    [
        ({"ago": 600, "ran": 400, "restarts": 5}, True),
        ({"ago": 600, "ran": 400, "restarts": 1}, False),
        ({"ago": 600, "ran": 86400, "restarts": 5}, False),
        ({"ago": 600, "ran": 2, "restarts": 5}, False),
        ({"ago": 3600, "ran": 400, "restarts": 5}, False),
    ],
    ids=["a run of crashes", "one crash", "after a day", "at its start", "long ago"],
)
def test_crashes_count_while_they_recur(judged, crash, recurs):
    pool = pool_of("well")
    epp = judged(pool, crashed(pool.epp(started=stamp(END - crash["ago"])), **crash))
    server = judged(pool, crashed(pool.model(1), **crash))
    assert (roots(epp), roots(server)) == ((["picker-restarts"], ["pods-flapping"]) if recurs else ([], []))
    assert not recurs or ("memory" in epp.trouble.step and "qwen-vllm-1" in server.trouble.step)


@pytest.mark.parametrize(("age", "codes"), [(86400, ["pods-flapping"]), (300, [])], ids=["old pod", "rollout"])
def test_an_endpoint_count_that_keeps_falling_is_flapping_only_if_old_pods_return(judged, age, codes):
    pool = pool_of("flapping")
    pod = manifests.marked(pool.model(1), creationTimestamp=stamp(END - age))
    pod["status"]["conditions"][0]["lastTransitionTime"] = stamp(END - 20)
    assert roots(judged(pool, pod)) == codes


@pytest.mark.parametrize(
    ("name", "is_ready", "codes"),
    [("hung", False, ["worker-lost"]), ("hung", True, ["endpoint-failing"]), ("well", False, [])],
)
def test_a_lost_worker_explains_a_leader_that_does_no_work(judged, name, is_ready, codes):
    pool = pool_of(name)
    leader, worker = ({f"{LWS}/group-key": "a", f"{LWS}/worker-index": index} for index in "01")
    group = pool.model(2, leader), manifests.pod(name, "qwen-vllm-2-1", worker, ready=is_ready)
    assert roots(judged(pool, *group)) == codes


def test_prefill_pods_that_serve_are_not_called_unused(judged):
    pool = pool_of("well")
    prefill = {"llm-d.ai/role": "prefill"}
    assert "prefill-unused" not in roots(judged(pool, pool.model(3, prefill)))
