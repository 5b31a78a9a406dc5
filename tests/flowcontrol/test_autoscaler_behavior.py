"""Pauses and tolerances, wherever an autoscaler is judged."""

import pytest

from flowcontrol.diagnosis.evidence import autoscaling
from tests.flowcontrol.scenes import by_code, judge, window_of
from tests.lab.manifests import Pool, hpa, made_by, marked, scaled_object

EPPS = {
    "full": {"saturation": 1.2, "queued": {100: 40}, "rates": {(100, "Dispatched"): 4, (100, "EvictedTTL"): 4}},
    "held": {"saturation": 0.5, "queued": {-10: 40}, "rates": {(100, "Dispatched"): 4, (-10, "Dispatched"): 4}},
}
PAUSED = "autoscaling.keda.sh/paused"


@pytest.fixture(scope="module")
def scaled_by(tmp_path_factory):
    window = window_of(tmp_path_factory.mktemp("autoscalers"), EPPS)

    def scaled_by(autoscaler):
        pool = Pool(autoscaler["metadata"]["namespace"])
        return judge(window, pool, *(made_by("vllm", pool.model(index)) for index in (0, 1)), autoscaler)

    return scaled_by


def behaving(autoscaler, **behavior):
    if autoscaler["kind"] == "ScaledObject":
        autoscaler["spec"]["advanced"] = {"horizontalPodAutoscalerConfig": {"behavior": behavior}}
    else:
        autoscaler["spec"]["behavior"] = behavior
    return autoscaler


@pytest.mark.parametrize(
    ("annotations", "is_paused"),
    [
        ({f"{PAUSED}-scale-out": "true"}, True),
        ({f"{PAUSED}-scale-out": "yes"}, True),
        ({PAUSED: "1"}, True),
        ({PAUSED: ""}, True),
        ({PAUSED: "false", f"{PAUSED}-replicas": "0"}, True),
        ({PAUSED: "False", f"{PAUSED}-scale-out": "0"}, False),
        ({f"{PAUSED}-scale-in": "true"}, False),
    ],
)
def test_a_pause_counts_unless_it_reads_as_false(scaled_by, annotations, is_paused):
    assessed = scaled_by(marked(scaled_object("full", maxReplicaCount=2), annotations=annotations))
    findings = by_code(assessed)
    assert ("it is paused" in findings["overloaded"].step) is is_paused
    assert ("autoscaler-at-max" not in findings) is is_paused
    assert (autoscaling.targets(assessed.facts) == []) is is_paused


@pytest.mark.parametrize(("owners", "is_paused"), [([{"kind": "ScaledObject", "name": "keda"}], True), ([], False)])
def test_a_pause_on_an_hpa_counts_only_if_keda_copied_it_there(scaled_by, owners, is_paused):
    references = [owner | {"apiVersion": "keda.sh/v1alpha1", "controller": True} for owner in owners]
    assessed = scaled_by(marked(hpa("full"), annotations={PAUSED: "true"}, ownerReferences=references))
    assert ("it is paused" in by_code(assessed)["overloaded"].step) is is_paused


@pytest.mark.parametrize(("direction", "adds_pods"), [("scaleUp", False), ("scaleDown", True)])
def test_an_hpa_that_may_not_scale_up_has_no_target(scaled_by, direction, adds_pods):
    assessed = scaled_by(behaving(hpa("full"), **{direction: {"selectPolicy": "Disabled"}}))
    assert bool(autoscaling.targets(assessed.facts)) is adds_pods
    assert ("scaleUp is Disabled" not in by_code(assessed)["overloaded"].step) is adds_pods


@pytest.mark.parametrize("make", [lambda: hpa("held", target="450m"), lambda: scaled_object("held", threshold="0.45")])
def test_a_wide_tolerance_keeps_a_low_target_out_of_reach(scaled_by, make):
    finding = by_code(scaled_by(behaving(make(), scaleUp={"tolerance": "300m"})))["gated-below-scale-target"]
    assert finding.summary.endswith("above a saturation of 0.45. It acts only from 0.585, which is 30% more.")
    assert finding.step.endswith("lower the target to 0.35.")
    assert list(by_code(scaled_by(behaving(make(), scaleDown={"tolerance": "300m"})))) == ["holdback-active"]


@pytest.mark.parametrize("tolerance", ["10m", 0])
def test_a_narrow_tolerance_brings_a_target_within_reach(scaled_by, tolerance):
    assessed = scaled_by(behaving(hpa("held", target="480m"), scaleUp={"tolerance": tolerance}))
    assert list(by_code(assessed)) == ["holdback-active"]


def test_a_target_that_is_only_just_reached_brings_no_pod(scaled_by):
    assessed = scaled_by(behaving(hpa("held", target="400m"), scaleUp={"tolerance": "0.25"}))
    assert by_code(assessed)["gated-below-scale-target"].step.endswith("lower the target to 0.35.")
