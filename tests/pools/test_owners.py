"""What the marks on a pool's objects prove about who manages them, and what is read of autoscalers."""

import pytest

from flowcontrol.diagnosis.evidence import autoscaling
from pools import kinds
from pools.facts import Manager
from tests.facts import facts_for
from tests.lab.manifests import Pool, deployment, hpa, made_by, marked, scaled_object

QWEN = Pool("llm")
SERVERS = [made_by("vllm", QWEN.model(index)) for index in (0, 1)]
EPP = made_by("epp", QWEN.epp())
CHART = {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "qwen"}
RELEASE = {"meta.helm.sh/release-name": "qwen", "meta.helm.sh/release-namespace": "charts"}
KUSTOMIZED = {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux"}
HELM_RELEASE = {"helm.toolkit.fluxcd.io/name": "qwen", "helm.toolkit.fluxcd.io/namespace": "flux"}
KSERVE = {"apiVersion": "serving.kserve.io/v1alpha1", "kind": "LLMInferenceService", "name": "qwen", "controller": True}
GAUGE = "llm_d_epp_flow_control_pool_saturation"


def tracked(application, name="vllm"):
    return {"argocd.argoproj.io/tracking-id": f"{application}:apps/Deployment:llm/{name}"}


MARKS = {
    "none": ({}, None),
    "argo": ({"labels": CHART, "annotations": tracked("prod")}, Manager("argocd", "prod")),
    "argo in any namespace": ({"annotations": tracked("team_prod")}, Manager("argocd", "prod", "team")),
    "argo by label": (
        {"labels": CHART, "managedFields": [{"manager": "argocd-controller"}]},
        Manager("argocd", "qwen"),
    ),
    "argo's mark, copied": ({"annotations": tracked("prod", "another")}, None),
    "a name that is a flag": ({"annotations": tracked("--server=x")}, Manager("argocd")),
    "an instance label alone": ({"labels": {"app.kubernetes.io/instance": "qwen"}}, None),
    "kustomization": ({"labels": KUSTOMIZED}, Manager("flux-kustomization", "apps", "flux")),
    "flux turned off": (
        {"labels": KUSTOMIZED, "annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}},
        None,
    ),
    "helmrelease": (
        {"labels": CHART | HELM_RELEASE, "annotations": RELEASE},
        Manager("flux-helmrelease", "qwen", "flux"),
    ),
    "helm": ({"labels": CHART, "annotations": RELEASE}, Manager("helm", "qwen", "charts")),
    "rendered chart": ({"labels": CHART}, Manager("chart", "qwen")),
    "controller": (
        {"labels": KUSTOMIZED, "ownerReferences": [KSERVE]},
        Manager("controller", "qwen", "llm", "LLMInferenceService.serving.kserve.io"),
    ),
}


@pytest.mark.parametrize(("marks", "manager"), MARKS.values(), ids=MARKS)
def test_marks_name_the_manager(marks, manager):
    facts = facts_for(QWEN, *SERVERS, marked(deployment("llm", "vllm"), **marks))
    assert facts.managers.get("deployment/vllm") == manager


def test_a_workload_that_cannot_be_read_is_judged_by_its_pods_and_neighbours():
    objects = [EPP, *SERVERS, marked(QWEN.config_map(), annotations=RELEASE), marked(QWEN.pool(), KUSTOMIZED)]
    managers = facts_for(QWEN, *objects, forbidden=kinds.OPTIONAL).managers
    assert managers["deployment/epp"] == Manager("helm", "qwen", "charts", presumed_from="configmap/qwen-epp")
    assert managers["deployment/vllm"].presumed_from == "inferencepool/qwen"

    managers = facts_for(QWEN, marked(SERVERS[0], CHART), forbidden=kinds.OPTIONAL).managers
    assert managers == {"deployment/vllm": Manager("chart", "qwen", presumed_from="its pods")}


def test_a_pools_helm_release_says_nothing_of_its_model_servers():
    managers = facts_for(QWEN, *SERVERS, marked(QWEN.pool(), annotations=RELEASE)).managers
    assert list(managers) == ["inferencepool/qwen"]


def test_a_workload_without_marks_outweighs_any_hint():
    objects = [marked(SERVERS[0], CHART), marked(QWEN.pool(), KUSTOMIZED), deployment("llm", "vllm")]
    assert "deployment/vllm" not in facts_for(QWEN, *objects).managers


TARGETS = {
    "hpa": (hpa("llm"), [0.7]),
    "hpa on another metric": (hpa("llm", metric="requests"), []),
    "hpa of another workload": (hpa("llm", workload="other"), []),
    "hpa of the epp": (hpa("llm", workload="epp"), []),
    "keda": (scaled_object("llm"), [0.7]),
    "keda's default type": (scaled_object("llm", metric_type=None), [1.4]),
    "smoothed": (scaled_object("llm", f"max by (a) (avg_over_time({GAUGE}[1m]))\n or vector(0)"), [0.7]),
    "in percent": (scaled_object("llm", f"100 * max({GAUGE})", threshold="70"), []),
    "another pool's": (scaled_object("llm", f'max({GAUGE}{{inference_pool="other"}})'), []),
    "no number": (scaled_object("llm", threshold="high"), []),
    "not a number": (scaled_object("llm", threshold="NaN"), []),
    "formula": (scaled_object("llm", advanced={"scalingModifiers": {"formula": "a + b"}}), []),
    "paused": (marked(scaled_object("llm"), annotations={"autoscaling.keda.sh/paused-replicas": "2"}), []),
    "malformed": (scaled_object("llm", maxReplicaCount="many"), []),
}


@pytest.mark.parametrize(("autoscaler", "levels"), TARGETS.values(), ids=TARGETS)
def test_the_saturation_target(autoscaler, levels):
    assert [target.level for target in autoscaling.targets(facts_for(QWEN, EPP, *SERVERS, autoscaler))] == levels


@pytest.mark.parametrize(("forbidden", "most"), [((), 100), ((kinds.SCALED_OBJECTS,), 10)])
def test_kedas_own_hpa_is_shown_as_its_scaled_object(forbidden, most):
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "keda", "controller": True}
    objects = [scaled_object("llm"), marked(hpa("llm", metric="s0-prometheus"), ownerReferences=[owner])]
    (found,) = facts_for(QWEN, *SERVERS, *objects, forbidden=forbidden).autoscalers
    assert (found.reference, found.max_replicas, found.replicas) == ("scaledobject/keda", most, 2)


def test_a_group_of_pods_is_one_replica_of_one_revision():
    prefix = "leaderworkerset.sigs.k8s.io"
    labels = {f"{prefix}/name": "vllm", f"{prefix}/template-revision-hash": "r"}
    pods = [
        QWEN.model(index, labels | {f"{prefix}/worker-index": str(index), "controller-revision-hash": str(index)})
        for index in (0, 1)
    ]
    facts = facts_for(QWEN, *pods, scaled_object("llm", scaleTargetRef={"kind": "LeaderWorkerSet", "name": "vllm"}))
    assert (facts.autoscalers[0].replicas, {pod.revision for pod in facts.pods}) == (1, {"r"})


def test_an_argo_rollout_is_one_workload_across_its_replica_sets():
    owner = {"kind": "ReplicaSet", "name": "vllm-b"}
    pod = marked(QWEN.model(0), {"rollouts-pod-template-hash": "b"}, ownerReferences=[owner])
    first = facts_for(QWEN, pod).pods[0]
    assert (first.workload, first.revision) == ("rollout/vllm", "b")


def test_an_autoscaler_that_names_the_pool_but_scales_other_pods_is_not_its_own():
    stranger = made_by("other", Pool("llm", "other").model(0))
    assert facts_for(QWEN, stranger, scaled_object("llm", scaleTargetRef={"name": "other"})).autoscalers == ()
