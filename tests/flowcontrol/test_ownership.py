"""Advice where something else owns an object, and the findings about autoscalers."""

import time
from dataclasses import replace

import pytest

from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.assess import assess
from flowcontrol.diagnosis.kubectl import Write
from flowcontrol.forecast.outcomes import Forecast
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Window
from flowcontrol.whatif import growth
from flowcontrol.whatif.sizing import Sizing, Trial
from flowcontrol.whatif.usage import Usage
from tests.facts import facts_for
from tests.lab import reading
from tests.lab.epp import Epp
from tests.lab.manifests import HOLDBACK, Pool, condition, deployment, hpa, made_by, marked, scaled_object, stamp
from tests.lab.prometheus import Prometheus, recorded
from tests.pools.test_owners import HELM_RELEASE, KSERVE, KUSTOMIZED, RELEASE, tracked

START = time.time() // 60 * 60 - 7200
END = START + 300
QWEN = Pool("llm")
UNGATED = QWEN.config_map(HOLDBACK.replace("- flowControl", ""))
LOADS = {
    "calm": {},
    "full": {"saturation": 1.2, "queued": {100: 40}, "rates": {(100, "Dispatched"): 4, (100, "EvictedTTL"): 4}},
    "held": {"saturation": 0.5, "queued": {-10: 40}, "rates": {(100, "Dispatched"): 4, (-10, "Dispatched"): 4}},
}


def facts_with(pool, *objects):
    pods = [made_by("vllm", pool.model(index)) for index in (0, 1)]
    return facts_for(pool, *pods, made_by("epp", pool.epp(started=stamp(START - 600))), *objects)


def by_code(assessed):
    assert not assessed.failed_rules
    return {finding.code: finding for finding in assessed.findings}


def from_objects(*objects, pool=QWEN):
    return by_code(assess(facts_with(pool, *objects), Window(configured=False), END))


@pytest.fixture(scope="module")
def assessed(tmp_path_factory):
    """A pool under one of the loads, with more objects."""
    server = Prometheus(tmp_path_factory.mktemp("ownership"))
    server.fill([line for name, load in LOADS.items() for line in recorded(Epp(name, **load), START, END - 5)])
    with server:
        window = reading.moment(fetch.Prometheus(client.Client(client.Connection(server.url)), QueryBuilder()), END)
    return lambda load, *objects: assess(facts_with(Pool(load), *objects), window, END)


@pytest.fixture(scope="module")
def under(assessed):
    return lambda load, *objects: by_code(assessed(load, *objects))


def sized(endpoints):
    enough = Trial(endpoints, Forecast([], [], seeds=1), []) if endpoints else None
    return Sizing([], is_default=True, enough=enough, too_few=None, is_cut_short=False)


@pytest.mark.parametrize(
    ("command", "write"),
    [
        ("edit configmap epp", Write("configmap/epp")),
        ("edit inferencepools.inference.networking.k8s.io qwen", Write("inferencepool/qwen")),
        ("patch deployment/epp -p '{}'", Write("deployment/epp")),
        ("scale deployment/vllm --replicas=4", Write("deployment/vllm", scales=True, replicas=4)),
        ("rollout undo deployment/epp", Write("deployment/epp")),
        ("rollout history deployment/epp", None),
        ("rollout restart deployment/epp", None),
        ("delete pod epp-0", None),
        ("get services", None),
    ],
)
def test_what_a_command_changes(command, write):
    assert kubectl.write_of(f"kubectl -n llm {command}") == write


@pytest.mark.parametrize(
    ("marks", "owner", "command"),
    [
        ({}, "", "kubectl -n llm edit configmap qwen-epp"),
        ({"annotations": tracked("prod", "qwen-epp")}, "Argo CD Application prod", "argocd app get prod"),
        ({"annotations": tracked("$(x)", "qwen-epp")}, "An unnamed Argo CD Application", ""),
        ({"annotations": RELEASE}, "Helm release qwen", "helm -n charts get values qwen"),
        (
            {"labels": KUSTOMIZED},
            "Flux Kustomization flux/apps",
            "kubectl -n flux get kustomizations.kustomize.toolkit.fluxcd.io apps -o yaml",
        ),
        (
            {"labels": HELM_RELEASE},
            "Flux HelmRelease flux/qwen",
            "kubectl -n flux get helmreleases.helm.toolkit.fluxcd.io qwen -o yaml",
        ),
        (
            {"ownerReferences": [KSERVE]},
            "LLMInferenceService qwen",
            "kubectl -n llm get LLMInferenceService.serving.kserve.io qwen -o yaml",
        ),
    ],
)
def test_an_edit_of_the_config_goes_to_its_source(marks, owner, command):
    finding = from_objects(marked(UNGATED, **marks))["flow-control-off"]
    assert finding.command == command
    assert finding.step.partition(" manages configmap/qwen-epp: ")[0] == (
        f"Add flowControl to featureGates in the config. {owner}".strip()
    )
    assert "restart" in finding.caution


def test_an_object_that_nobody_manages_is_still_edited_beside_one_that_is_managed():
    finding = from_objects(UNGATED, marked(QWEN.pool(), KUSTOMIZED))["flow-control-off"]
    assert (finding.command, "Flux" in finding.step) == ("kubectl -n llm edit configmap qwen-epp", False)


@pytest.mark.parametrize(
    ("marks", "command"),
    [
        ({"annotations": RELEASE}, "rollout restart deployment/epp"),
        ({"labels": KUSTOMIZED}, "rollout restart deployment/epp --field-manager=flux-client-side-apply"),
        ({"ownerReferences": [KSERVE]}, "delete pod qwen-epp-0"),
    ],
)
def test_a_restart_is_made_in_a_way_that_lasts(marks, command):
    edited = marked(QWEN.config_map(), creationTimestamp=stamp(START))
    finding = from_objects(edited, marked(deployment("llm", "epp"), **marks))["config-drift"]
    assert finding.command == f"kubectl -n llm {command}"


def test_a_step_with_no_command_of_its_own_names_the_manager_too():
    refused = QWEN.route([condition("Accepted", False)])
    (step,) = (each.step for each in from_objects(marked(refused, KUSTOMIZED)).values() if "HTTPRoute" in each.step)
    assert "Flux Kustomization flux/apps manages httproute/qwen" in step


def test_an_objective_that_leads_nowhere_is_mended_at_its_source():
    stray = marked(QWEN.objective(5, "stray", poolRef={"name": "gone"}), annotations=RELEASE)
    assert "Helm release qwen manages inferenceobjective/stray" in from_objects(stray)["objective-ignored"].step


def test_a_pool_at_zero_is_scaled_through_the_autoscaler_that_names_it():
    facts = facts_for(Pool("llm", pods=0), scaled_object("llm"))
    step = by_code(assess(facts, Window(configured=False), END))["no-endpoints"].step
    assert "ScaledObject keda sets the replicas of deployment/vllm: change its minReplicaCount (0)" in step


SCALING = {
    "by hand": ([], "4 pods", "kubectl -n full scale deployment/vllm --replicas=4"),
    "through git": (
        [marked(deployment("full", "vllm"), annotations=tracked("prod"))],
        "Argo CD Application prod manages deployment/vllm",
        "argocd app get prod",
    ),
    "within the limit": (
        [hpa("full"), marked(deployment("full", "vllm"), KUSTOMIZED)],
        "raise its minReplicas to 4",
        """kubectl -n full patch horizontalpodautoscaler/scaler --type=merge -p '{"spec": {"minReplicas": 4}}'""",
    ),
    "beyond the limit": (
        [scaled_object("full", maxReplicaCount=3)],
        "raise its minReplicaCount and maxReplicaCount to 4",
        "kubectl -n full patch scaledobject/keda --type=merge -p "
        """'{"spec": {"minReplicaCount": 4, "maxReplicaCount": 4}}'""",
    ),
    "never downwards": (
        [scaled_object("full", minReplicaCount=6)],
        "minReplicaCount is 6 already",
        "kubectl -n full describe scaledobject/keda",
    ),
    "a managed autoscaler": (
        [marked(hpa("full"), annotations=RELEASE)],
        "Helm release qwen manages horizontalpodautoscaler/scaler",
        "helm -n charts get values qwen",
    ),
}


@pytest.mark.parametrize(("objects", "words", "command"), SCALING.values(), ids=SCALING)
def test_scaling_goes_through_whatever_sets_the_replicas(assessed, objects, words, command):
    step = growth.step(assessed("full", *objects), sized(4))
    assert step.command == command
    assert step.sentence.count(words) == 1


@pytest.mark.parametrize(
    ("needed", "words"),
    [(None, "More pods alone may not"), (1, "misses this trouble"), (3, "why only 2 of them serve")],
)
def test_a_size_that_the_pool_has_already_is_no_reason_to_scale(assessed, needed, words):
    pending = made_by("vllm", Pool("full").model(2, ready=False))
    step = growth.step(assessed("full", pending), sized(needed))
    assert (words in step.sentence, step.command) == (True, "")


@pytest.mark.parametrize(("needed", "warns"), [(2, True), (3, False)])
def test_pods_that_are_not_ready_count_when_a_size_would_scale_down(assessed, needed, warns):
    pool = assessed("full", made_by("vllm", Pool("full").model(2, ready=False)))
    assert growth.warning(pool, Usage(), sized(needed), now=0).startswith("Do not scale down") is warns


def test_only_a_pool_in_want_of_endpoints_is_sized(assessed):
    assert growth.is_called_for(assessed("full"))
    assert not growth.is_called_for(assessed("calm"))


def test_a_call_for_more_endpoints_names_the_autoscaler(under):
    assert "HPA scaler sets the replicas" in under("full", hpa("full"))["ttl-expired"].step


def test_a_struggling_pool_at_its_most_replicas(under):
    finding = under("full", hpa("full", most=2))["autoscaler-at-max"]
    assert finding.summary == "HPA scaler has deployment/vllm at its maxReplicas of 2, so no more pods will come."
    assert (finding.severity, finding.command) == ("warning", "kubectl -n full edit horizontalpodautoscaler/scaler")


def test_pods_that_cannot_serve_come_before_a_higher_limit(under):
    pending = made_by("vllm", Pool("full").model(2, ready=False))
    finding = under("full", hpa("full", most=3), pending)["autoscaler-at-max"]
    assert finding.command == "kubectl -n full describe pod qwen-vllm-2"


@pytest.mark.parametrize(("load", "most"), [("full", 3), ("calm", 2), ("held", 2)])
def test_it_takes_both_the_limit_and_a_struggle(under, load, most):
    assert "autoscaler-at-max" not in under(load, hpa(load, most=most))


def test_a_band_that_waits_below_the_target(under):
    findings = under("held", scaled_object("held"))
    assert "ceiling-below-scale-target" not in findings
    finding = findings["gated-below-scale-target"]
    assert (finding.severity, finding.bands) == ("warning", (-10,))
    assert finding.summary == (
        "Band -10 is gated at 0.50, too low for that backlog to bring pods. "
        "ScaledObject keda adds pods above a saturation of 0.70."
    )
    assert finding.step.endswith("or lower the target to 0.45.")


def test_it_is_info_until_the_band_waits(under):
    finding = under("calm", scaled_object("calm"))["ceiling-below-scale-target"]
    assert (finding.severity, finding.bands) == ("info", (0, -10))
    assert finding.summary.startswith("Bands 0 and -10 would be gated at 0.75 and 0.50")
    assert finding.summary.endswith("It acts only from 0.77, which is 10% more.")


def test_a_target_for_each_replica_is_out_of_reach_even_of_the_top_band(under):
    finding = under("full", scaled_object("full", metric_type=None))["gated-below-scale-target"]
    assert (finding.severity, finding.bands) == ("warning", (100,))
    assert "only above a saturation of 1.40" in finding.summary
    assert finding.step.endswith("or make its target a Value.")


@pytest.mark.parametrize(
    "autoscaler",
    [
        scaled_object("held", threshold="0.45"),
        scaled_object("held", "max(epp_pool_saturation)", "sum(llm_d_epp_flow_control_queue_size)"),
        hpa("held", metric="requests"),
    ],
    ids=["a low target", "follows the queue", "no target"],
)
def test_an_autoscaler_that_may_see_the_backlog_is_left_alone(under, autoscaler):
    assert list(under("held", autoscaler)) == ["holdback-active"]


def test_an_autoscaler_that_came_later_is_no_part_of_the_past():
    facts = replace(facts_with(QWEN, marked(hpa("llm"), creationTimestamp=stamp(END + 60))), created=START)
    assert assess(facts, Window(configured=False), END, standing_in=True).facts.autoscalers == ()
    assert assess(facts, Window(configured=False), END + 61, standing_in=True).facts.autoscalers
