"""Findings that the cluster's objects alone can show: each fault, its variants, and near misses that stay quiet."""

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus.window import Window
from tests.facts import facts_for, facts_of
from tests.lab.manifests import GATEWAY_GROUP, OLD_GROUP, POOL_GROUP, Pool, condition, item, stamp

NOW = 2e9
HOUR = 3600
PLAIN = "plugins: [{type: queue-scorer}]"
SPLIT = """\
plugins:
- {type: prefill-filter}
- {type: decode-filter, name: decoders}
- {type: disagg-profile-handler, parameters: {profiles: {prefill: first, decode: second}}}
schedulingProfiles:
- {name: first, plugins: [{pluginRef: prefill-filter}]}
- {name: second, plugins: [{pluginRef: decoders}]}
"""
ARGS = ["--pool-name=qwen", "--pool-namespace=llm", "--config-file=/config/epp.yaml"]
OLD_ARGS = ["-poolName", "qwen", "-poolNamespace", "llm", "-configFile", "/config/epp.yaml"]
ELECTED = [*ARGS, "--ha-enable-leader-election"]
QWEN = Pool("llm", config=PLAIN, priorities=())


def findings(*changes):
    assessed = assess(facts_for(QWEN, epp(), *changes), Window(configured=False), NOW)
    assert not assessed.failed_rules
    return assessed.findings


def only_cause(*changes):
    (cause,) = (finding for finding in findings(*changes) if finding.caused_by is None)
    return cause


def says(finding):
    return f"{finding.summary} {finding.step}"


def gie(version):
    return f"gateway-api-inference-extension/epp:v{version}"


def router(version):
    return f"llm-d/router:v{version}"


def owned(pod, deployment, revision="a", age=HOUR):
    meta = pod["metadata"]
    meta["labels"]["pod-template-hash"] = revision
    meta["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{deployment}-{revision}"}]
    meta["creationTimestamp"] = stamp(NOW - age)
    return pod


def epp(args=ARGS, **changes):
    return QWEN.epp(args=args, **changes)


def crashed(image, args, exit_code=2, name=None):
    pod = epp(args, name=name, image=image, ready=False, waiting="CrashLoopBackOff")
    pod["status"]["containerStatuses"][0] |= {"restartCount": 5, "lastState": {"terminated": {"exitCode": exit_code}}}
    return pod


def in_shell(pod, script):
    pod["spec"]["containers"][0] |= {"command": ["sh", "-c"], "args": [script]}
    return pod


def old_pool():
    spec = {"selector": {"app": "qwen"}, "targetPortNumber": 8000, "extensionRef": {"name": "qwen-epp"}}
    return item(f"{OLD_GROUP}/v1alpha2", "InferencePool", "llm", "qwen", spec=spec)


# The picker's port


def service(*ports):
    found = QWEN.service()
    found["spec"]["ports"] = [{"port": port, "targetPort": target} for port, target in ports]
    return found


def picker_at(port):
    return QWEN.pool(endpointPickerRef={"name": "qwen-epp", "port": {"number": port}})


def with_ports(pod, **ports):
    pod["spec"]["containers"][0]["ports"] = [{"name": name, "containerPort": port} for name, port in ports.items()]
    return pod


def with_sidecar(pod):
    pod["spec"]["containers"].append({"name": "tls", "image": "terminator"})
    return pod


@pytest.mark.parametrize(
    ("changes", "fault", "step"),
    [
        ([picker_at(8000)], "port 8000 of Service qwen-epp", "endpointPickerRef.port.number to 9002"),
        ([service((443, 9002))], "port 9002", "to 443"),
        ([picker_at(9090), service((9002, 9002), (9090, 9090))], "metrics port", "number to 9002"),
        ([service((9002, 9003))], "health port", "targetPort of that port to the EPP's ext-proc port, 9002"),
        ([service((9002, "stats")), with_ports(epp(), stats=9090)], "metrics port", "targetPort"),
        ([service((9002, "grpc"))], "leads to grpc, where the EPP does not listen", "targetPort"),
        ([epp([*ARGS, "--grpc-port", "9004"])], "does not listen", "ext-proc port, 9004"),
        ([service((9090, 9090))], "no such port", "Add that port to the Service"),
    ],
)
def test_a_wrong_picker_port_is_named_with_one_that_works(changes, fault, step):
    cause = only_cause(*changes)
    assert (cause.code, cause.severity) == ("picker-port-wrong", "critical")
    assert fault in cause.summary
    assert step in cause.step


@pytest.mark.parametrize(
    "changes",
    [
        [picker_at(443), service((443, 9002))],
        [service((9002, "grpc")), with_ports(epp(), grpc=9002)],
        [service((9002, 9004)), epp([*ARGS, "--grpc-port=9004"])],
        [service((9002, 9004)), epp([*ARGS, "--grpc-port=$(PORT)"])],
        [service((9002, 9004)), with_ports(epp(), grpc=9004)],
        [service((9002, 8443)), with_sidecar(epp())],
        [service()],
    ],
)
def test_a_port_that_may_lead_to_ext_proc_is_no_fault(changes):
    assert findings(*changes) == ()


# Gateways and routes


def gateway(name, *conditions, age=HOUR):
    found = item(f"{GATEWAY_GROUP}/v1", "Gateway", "llm", name, spec={}, status={"conditions": list(conditions)})
    found["metadata"]["creationTimestamp"] = stamp(NOW - age)
    return found


def inner_route(*conditions, **backend):
    route = QWEN.route(**backend)
    route["metadata"]["name"] = "second"
    route["spec"]["parentRefs"] = [{"name": "inner"}]
    route["status"] = {"parents": [{"parentRef": {"name": "inner"}, "conditions": list(conditions)}]}
    return route


def exported(*conditions):
    pool = QWEN.pool(status={"parents": [{"parentRef": {"name": "fleet"}, "conditions": list(conditions)}]})
    pool["metadata"]["annotations"] = {f"{OLD_GROUP}/export": "ClusterSet"}
    return pool


UNPROGRAMMED = condition("Programmed", False, "Invalid")
PENDING = condition("Programmed", "Unknown", "Pending")
UNROUTED = QWEN.route(name="another")


@pytest.mark.parametrize(
    ("changes", "code", "severity", "word"),
    [
        ([inner_route(), gateway("inner", UNPROGRAMMED)], "gateway-broken", "warning", "inner is not programmed"),
        ([inner_route(), gateway("inner", condition("Accepted", False))], "gateway-broken", "warning", "not accepted"),
        ([inner_route(), gateway("inner", PENDING)], "gateway-broken", "warning", "Pending"),
        ([inner_route(condition("Reconciled", False))], "gateway-broken", "warning", "inner refuses HTTPRoute second"),
        ([gateway("gateway", UNPROGRAMMED)], "gateway-broken", "critical", "no other Gateway"),
        ([gateway("gateway", UNPROGRAMMED), exported()], "gateway-broken", "warning", "not programmed"),
        ([UNROUTED, inner_route(condition("Reconciled", False))], "no-route", "critical", "Gateway inner"),
        ([QWEN.route(weight=0)], "no-route", "warning", "weight 0"),
        ([UNROUTED, exported(condition("Exported", False, "NotSupported"))], "no-route", "warning", "No HTTPRoute"),
    ],
)
def test_a_broken_way_in_is_named(changes, code, severity, word):
    cause = only_cause(*changes)
    assert (cause.code, cause.severity) == (code, severity)
    assert word in cause.summary


@pytest.mark.parametrize(
    "changes",
    [
        [gateway("unrelated", UNPROGRAMMED)],
        [inner_route(weight=0), gateway("inner", UNPROGRAMMED)],
        [inner_route(), gateway("inner", PENDING, age=30)],
        [inner_route(condition("PartiallyInvalid", False))],
        [UNROUTED, exported(condition("Exported", True))],
        [UNROUTED, exported()],
    ],
)
def test_a_way_that_nobody_needs_is_no_fault(changes):
    assert findings(*changes) == ()


def test_a_pool_knows_its_rivals_and_whether_they_have_other_traffic():
    route = QWEN.route(weight=1)
    llama = {"group": POOL_GROUP, "kind": "InferencePool", "name": "llama", "weight": 3}
    route["spec"]["rules"][0]["backendRefs"].append(llama)
    (rival,) = facts_for(QWEN, route).routes[0].rivals
    assert (rival.name, rival.share, rival.own_share, rival.has_other_rules) == ("llama", 0.75, 0.25, False)
    assert facts_for(QWEN, route, Pool("llm", "llama").route()).routes[0].rivals[0].has_other_rules


# Stages, ports and models


def role(index, name, **status):
    return QWEN.model(index, {"llm-d.ai/role": name}, **status)


@pytest.mark.parametrize(
    ("changes", "stage", "severity"),
    [
        ([role(0, "prefill", ready=False)], "prefill", "warning"),
        ([QWEN.config_map(SPLIT)], "prefill", "warning"),
        ([role(0, "encode", ready=False)], "encode", "warning"),
        ([QWEN.config_map(SPLIT), role(0, "prefill"), role(1, "decode", ready=False)], "decode", "critical"),
        ([QWEN.config_map(SPLIT), role(0, "prefill"), role(1, "prefill")], "decode", "critical"),
        ([role(0, "prefill"), role(1, "decode", ready=False)], "decode", "warning"),
    ],
)
def test_a_stage_with_no_ready_pod_is_named(changes, stage, severity):
    cause = only_cause(*changes)
    assert (cause.code, cause.severity) == ("stage-down", severity)
    assert f"The {stage} stage" in cause.summary


@pytest.mark.parametrize(
    "changes",
    [
        [QWEN.config_map(SPLIT), role(0, "prefill"), role(2, "prefill", ready=False)],
        [QWEN.config_map(SPLIT), role(0, "prefill", ready=False), role(1, "prefill-decode")],
        [QWEN.config_map("plugins: [{type: prefill-filter}]")],
        [role(0, "prefill"), role(1, "prefill")],
    ],
)
def test_a_stage_that_is_served_or_not_needed_is_no_fault(changes):
    assert findings(*changes) == ()


def active(ports, **status):
    pod = QWEN.model(0, **status)
    pod["metadata"]["annotations"] = {"llm-d.ai/active-ports": ports}
    return pod


def test_a_ready_pod_with_no_active_port_is_named():
    cause = only_cause(active("8001"))
    assert (cause.code, cause.severity) == ("no-active-port", "warning")
    assert "qwen-vllm-0" in cause.summary
    assert findings(active("8000")) == findings(active("", ready=False)) == ()


def server(index, deployment, *args, label=None):
    pod = owned(QWEN.model(index, {"llm-d.ai/model": label} if label else {}), deployment)
    pod["spec"]["containers"][0] |= {"image": "vllm", "args": list(args)}
    return pod


def twin(name):
    return Pool("llm", name).pool(selector={"matchLabels": {"app": "qwen"}})


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ([server(0, "a", label="chat"), server(1, "b", label="code")], "chat and code"),
        ([server(0, "a", "--model", "org/x"), server(1, "b", "serve", "org/y")], "org/x and org/y"),
        ([server(0, "a", "--model=/m", label="x"), server(1, "b", "--model=/m", label="y")], "x and y"),
        ([server(0, "a", label="x"), server(1, "b", label="y"), twin("llama")], "shares pods with pool llama"),
        ([server(0, "qwen-vllm"), server(1, "llama-vllm"), twin("llama")], "deployment/llama-vllm"),
    ],
)
def test_a_selector_that_mixes_models_is_named(changes, word):
    cause = only_cause(*changes)
    assert (cause.code, cause.severity) == ("selector-mixes-models", "warning")
    assert word in cause.summary


@pytest.mark.parametrize(
    "changes",
    [
        [server(0, "qwen-vllm"), server(1, "qwen-vllm"), twin("qwen-v2")],
        [server(0, "qwen", label="x"), server(1, "qwen-v2", label="x"), twin("qwen-v2")],
        [server(0, "a", label="x"), server(1, "a", label="y")],
        [server(0, "a", label="x"), server(1, "b", "--model", "org/X")],
        [server(n, name, "--served-model-name=x", "--model", name, label=name) for n, name in enumerate("ab")],
        [server(0, "a", "--model=x"), server(1, "b", "--model=$(MODEL)")],
    ],
)
def test_pods_of_one_model_or_in_an_update_are_no_fault(changes):
    assert findings(*changes) == ()


# Rollouts


def old_leader(args=ELECTED, **changes):
    return owned(epp(args, **changes), "qwen-epp", "old", age=9 * HOUR)


def unready(name, revision, age=HOUR, args=ELECTED, **status):
    return owned(epp(args, name=name, ready=False, **status), "qwen-epp", revision, age)


def test_a_rollout_that_waits_for_the_lease_is_ended_by_recreate():
    cause = only_cause(old_leader(), unready("new", "new"), unready("replaced", "old", age=60))
    assert (cause.code, cause.severity) == ("rollout-stuck", "warning")
    assert "leader election" in cause.summary
    assert "Recreate" in cause.step


@pytest.mark.parametrize(
    "changes",
    [
        [old_leader(), unready("new", "new", waiting="ImagePullBackOff")],
        [old_leader(ARGS), unready("new", "new", args=ARGS)],
        [old_leader(), unready("new", "new"), QWEN.config_map("plugins: [{}]")],
        [old_leader(), unready("new", "new", args=[*ELECTED, "--pool-name=llama"])],
    ],
)
def test_the_old_pods_are_kept_if_the_new_could_not_serve(changes):
    (stuck,) = (finding for finding in findings(*changes) if finding.code == "rollout-stuck")
    assert stuck.step.startswith("Keep the old pods")
    assert "Recreate" not in stuck.command


@pytest.mark.parametrize("other", [unready("standby", "old"), unready("new", "new", age=90)])
def test_a_standby_or_a_young_rollout_is_no_fault(other):
    assert findings(old_leader(), other) == ()


# An EPP that does not come up


@pytest.mark.parametrize(
    ("pod", "step"),
    [
        (crashed(gie("1.1.0"), OLD_ARGS), "write --pool-name for -poolName"),
        (crashed(router("0.4.0"), [*ARGS, "--grpcPort=9002"]), "write --grpc-port for --grpcPort"),
        (crashed(gie("1.0.2"), [*ARGS, "--tracing=false"]), "remove --tracing"),
        (crashed(gie("1.3.1"), [*ARGS, "-secure-serving"]), "write --secure-serving for -secure-serving"),
        (crashed(gie("1.4.0"), [*ARGS, "--lora-info-metric", ""], 1), "move --lora-info-metric to engineConfigs"),
        (crashed(gie("1.0.2"), [*ARGS, "--cache-info-metric", ""]), "remove --cache-info-metric"),
        (crashed(router("0.9.0"), [*ARGS, "--allow-experimental-plugins"]), "remove --allow-experimental-plugins"),
        (crashed(router("0.10.0"), [*ARGS, "--model-server-metrics-path=/m"]), "metrics-data-source"),
        (crashed(router("0.10.0"), [*ARGS, "--drain-timout=1s"]), "write --drain-timeout"),
        (in_shell(crashed(gie("1.5.0"), ARGS), "set -e\nexec /epp --pool-name qwen \\\n --nope"), ", remove --nope."),
    ],
)
def test_a_flag_that_the_image_lacks_is_the_cause_of_the_crash(pod, step):
    cause = only_cause(pod)
    assert (cause.code, cause.severity) == ("flag-unknown", "critical")
    assert step in cause.step


@pytest.mark.parametrize(
    "pod",
    [
        crashed(gie("1.5.0"), [*ARGS, "-v=4", "-v4", "--zap-encoder", "json", "--grpc-port", "9002"]),
        crashed(gie("1.2.0"), [*ARGS, "-secure-serving"]),
        crashed(gie("1.5.0"), [*ARGS, "--nope"], 137),
        crashed(gie("1.6.0"), [*ARGS, "--nope"]),
        crashed(router("0.11.0"), [*ARGS, "--nope"]),
        crashed("llm-d/router:main", [*ARGS, "--nope"]),
        crashed(gie("1.5.0"), ["tini", "-g", "--", "/epp", *ARGS]),
        in_shell(crashed(gie("1.5.0"), ARGS), "ls -l /config && exec /epp --pool-name qwen | tee -a log"),
    ],
)
def test_no_flag_is_blamed_without_proof(pod):
    assert only_cause(pod).code == "picker-down"


def test_a_custom_build_that_runs_may_have_any_flag():
    assert findings(epp([*ARGS, "--ours"], image=gie("1.5.0"))) == ()


def test_an_untagged_image_gets_only_a_hint():
    cause = only_cause(crashed("llm-d/router:main", OLD_ARGS))
    assert cause.code == "picker-down"
    assert "-poolName (now --pool-name)" in cause.step


def test_a_wrong_flag_in_a_rollout_is_a_warning_that_names_both():
    new = owned(crashed(gie("1.1.0"), OLD_ARGS, name="new"), "qwen-epp", "new")
    cause = only_cause(old_leader(ARGS), new)
    assert (cause.code, cause.severity) == ("flag-unknown", "warning")
    assert "rollout is stuck" in cause.summary


def test_the_value_of_a_flag_is_not_recorded_with_its_name():
    facts = facts_for(QWEN, epp([*ARGS, "--api-key=hunter2", "--token", "hunter2"]))
    assert facts.replicas[0].flag_names[-2:] == ("--api-key", "--token")
    assert "hunter2" not in repr(facts)


def with_old_pool(pod):
    """The findings of a pool that exists only as v1alpha2."""
    manifests = QWEN.objects(pod, QWEN.route(group=OLD_GROUP), old_pool())
    manifests.remove(QWEN.pool())
    return assess(facts_of(manifests)[QWEN.key], Window(configured=False), NOW).findings


OLD_GROUP_ARGS = [*ARGS, f"--pool-group={OLD_GROUP}"]


@pytest.mark.parametrize(
    ("pod", "code", "words"),
    [
        (epp(OLD_GROUP_ARGS, image=gie("1.5.0"), ready=False), "pool-version-unreadable", "cannot read a v1alpha2"),
        (epp(image=router("0.9.0"), ready=False), "pool-version-unreadable", "cannot read a v1alpha2"),
        (crashed(router("0.8.0"), OLD_GROUP_ARGS, 1), "pool-version-unreadable", "cannot read a v1alpha2"),
        (epp(image=gie("1.2.0"), ready=False), "picker-mismatch", f"with --pool-group {OLD_GROUP}."),
        (crashed(gie("0.5.1"), ARGS), "flag-unknown", "write --poolName for --pool-name"),
        (epp(OLD_GROUP_ARGS, ready=False), "picker-down", "v1alpha2"),
    ],
)
def test_an_epp_that_cannot_find_an_old_pool_gets_its_real_cause(pod, code, words):
    (cause,) = (finding for finding in with_old_pool(pod) if finding.caused_by is None)
    assert (cause.code, cause.severity) == (code, "critical")
    assert words in says(cause)


@pytest.mark.parametrize("pod", [epp(OLD_GROUP_ARGS, image=gie("1.4.0")), epp(OLD_ARGS, image=gie("0.5.1"))])
def test_an_old_pool_under_a_build_that_reads_it_is_no_fault(pod):
    assert with_old_pool(pod) == ()


def test_an_old_build_cannot_read_a_v1_pool():
    cause = only_cause(epp(OLD_ARGS, image=gie("0.5.1"), ready=False))
    assert (cause.code, cause.severity) == ("pool-version-unreadable", "critical")
    assert "cannot read a v1 " in cause.summary


@pytest.mark.parametrize(
    ("pod", "severity", "right_flag"),
    [
        (epp(OLD_GROUP_ARGS, image=gie("1.3.0"), ready=False), "critical", f"--pool-group {POOL_GROUP}"),
        (epp(OLD_GROUP_ARGS, image=gie("1.5.0")), "warning", f"--pool-group {POOL_GROUP}"),
        (epp([*ARGS, "--pool-namespace=other"], ready=False), "critical", "--pool-namespace llm"),
        (epp(["--pool-name=qwen"], ready=False), "critical", "--pool-namespace llm"),
    ],
)
def test_the_step_names_the_flag_that_is_wrong_and_no_other(pod, severity, right_flag):
    cause = only_cause(pod)
    assert cause.severity == severity
    assert right_flag in cause.step
    assert "--pool-name " not in cause.step
