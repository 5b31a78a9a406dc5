"""Each Kubernetes-side finding against a real API server: raised, cleared, and quiet on a near miss."""

import time

import pytest

from flowcontrol.diagnosis.diagnose import RULES
from tests.lab.manifests import HOLDBACK, OLD_GROUP, condition, pod, stamp
from tests.lab.processes import ROOT, eventually

PLAIN_ARGS = ["--pool-name=qwen", "--config-file=/config/epp.yaml"]
ELECTED = ["--ha-enable-leader-election"]
UNGATED = HOLDBACK.replace("- flowControl", "")


def parent(*conditions):
    return {"parents": [{"parentRef": {"name": "gateway"}, "conditions": list(conditions)}]}


# By name: the code, the objects that raise it, a word in its summary, and objects that come close but must not.
CASES = {
    "not ready": (
        "no-endpoints",
        lambda p: [p.model(n, ready=False, waiting="ErrImagePull") for n in (0, 1)],
        "ErrImagePull",
        lambda p: [p.model(0, ready=False)],
    ),
    "no match": (
        "no-endpoints",
        lambda p: [p.pool(selector={"matchLabels": {"app": "qwen3"}})],
        "2 pods with app=qwen",
        lambda p: [pod(p.namespace, "x", {"app": "qwen3"})],
    ),
    "gate": (
        "flow-control-off",
        lambda p: [p.config_map(UNGATED)],
        "gate",
        lambda p: [p.config_map("flowControl: {saturationDetector: {pluginRef: utilization-detector}}")],
    ),
    "gate flag": (
        "flow-control-off",
        lambda p: [p.epp(more_args=["--feature-gates=flowControl=false"])],
        "gate",
        lambda p: [p.config_map(UNGATED), p.epp(more_args=["--feature-gates=flowControl"])],
    ),
    "inert": (
        "policy-not-referenced",
        lambda p: [p.config_map(HOLDBACK.partition("flowControl:")[0])],
        "ceilings",
        lambda p: [p.config_map("featureGates: [flowControl]\nplugins: [{type: static-usage-limit-policy}]")],
    ),
    "unknown": (
        "policy-unknown",
        lambda p: [p.config_map(HOLDBACK.replace("priority-holdback", "quartic"))],
        "quartic-policy",
        lambda p: [p.config_map(HOLDBACK.replace("queue-scorer", "our-own"))],
    ),
    "invalid": (
        "config-invalid",
        lambda p: [p.config_map(HOLDBACK.replace("0.5", "1.5"))],
        "line 10",
        lambda p: [p.config_map(HOLDBACK + "futureKey: 1\n")],
    ),
    "alpha": (
        "config-invalid",
        lambda p: [p.epp(args=PLAIN_ARGS, image="llm-d/router:v0.10.0")],
        "--allow-experimental-plugins",
        lambda p: [p.epp(args=PLAIN_ARGS, image="llm-d/router:v1.0.0")],
    ),
    "drift": (
        "config-drift",
        lambda p: [p.epp(started=stamp(time.time() - 600))],
        "may have changed",
        lambda p: [p.config_map(other="edited")],
    ),
    "replicas differ": (
        "config-drift",
        lambda p: [p.epp("second", args=["--pool-name=qwen", "--config-file=/config/default.yaml"], ready=False)],
        "different configs",
        lambda p: [p.epp("second")],
    ),
    "dangling": (
        "objective-ignored",
        lambda p: [p.objective(5, poolRef={"name": "typo"})],
        "typo",
        lambda p: [p.objective(5)],
    ),
    "old group": (
        "objective-ignored",
        lambda p: [p.objective(5, group=OLD_GROUP)],
        "reads only llm-d.ai",
        lambda p: [p.objective(100, group=OLD_GROUP)],
    ),
    "no service": (
        "picker-missing",
        lambda p: [p.pool(endpointPickerRef={"name": "typo"})],
        "FailClose",
        lambda p: [p.pool(endpointPickerRef=None)],
    ),
    "crash": (
        "picker-down",
        lambda p: [p.epp(ready=False, waiting="CrashLoopBackOff")],
        "CrashLoopBackOff",
        lambda p: [p.epp(more_args=ELECTED), *(p.epp(n, more_args=ELECTED, ready=False) for n in "ab")],
    ),
    "other pool": (
        "picker-mismatch",
        lambda p: [p.epp(more_args=["--pool-name=llama"])],
        "llama",
        lambda p: [p.epp(more_args=["--pool-name=$(FROM_ELSEWHERE)"])],
    ),
    "refused": (
        "pool-not-accepted",
        lambda p: [p.pool(status=parent(condition("Accepted", False, "NotSupportedByParent")))],
        "NotSupportedByParent",
        lambda p: [p.pool(status=parent(condition("Accepted", "Unknown"), condition("Exported", False)))],
    ),
    "unrouted": (
        "no-route",
        lambda p: [p.route(group="")],
        "HTTPRoute",
        lambda p: [p.route(status=[condition("Accepted", True)])],
    ),
    "route refused": (
        "no-route",
        lambda p: [p.route(status=[condition("Accepted", False)])],
        "in effect",
        lambda p: [p.route(port=1)],
    ),
    "slow refresh": (
        "stale-endpoints",
        lambda p: [p.epp(more_args=["--refresh-metrics-interval=1s"])],
        "refresh",
        lambda p: [p.epp(more_args=["--refresh-metrics-interval=100ms"])],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_raised_and_then_cleared(cluster, watcher, pool, case):
    code, fault, word, _ = CASES[case]
    cluster.apply(*pool.objects(*fault(pool)))
    eventually(lambda: watcher.codes(pool) == [code])
    finding = watcher.pool(pool)["findings"][0]
    assert word in finding["summary"]
    assert finding["severity"] != "info"
    cluster.delete(*fault(pool), pool.epp())
    cluster.apply(*pool.objects())
    eventually(lambda: watcher.codes(pool) == [] and watcher.ceilings(pool) == {100: 1, 0: 0.75, -10: 0.5})


@pytest.mark.parametrize("case", CASES)
def test_a_near_miss_stays_quiet(cluster, watcher, pool, case):
    cluster.apply(*pool.objects(*CASES[case][3](pool)), pool.objective(7, "last"))
    eventually(lambda: any(each["name"] == "last" for each in watcher.pool(pool)["objectives"]))
    # Each kind has a watch of its own, so the others may still be catching up.
    eventually(lambda: watcher.codes(pool) == [])


def test_every_code_has_a_runbook_entry():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert [code for code in RULES if f"\n## {code}\n" not in runbook] == []
