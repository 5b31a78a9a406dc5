import json
from types import SimpleNamespace

import pytest
import yaml

from flowcontrol.captures import capture
from flowcontrol.epp.builds import table
from flowcontrol.epp.config import loader
from flowcontrol.history import changes
from flowcontrol.history.cells import Axis
from flowcontrol.history.pool import PoolHistory
from flowcontrol.policies.builtin import HOLDBACK as HOLDBACK_TYPE
from flowcontrol.policies.builtin import SOFT_REFLECTIVE, STATIC
from flowcontrol.whatif import estimator, instant, replay, usage, verdicts
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.export import destination, patches
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from tests.lab.manifests import HOLDBACK
from tests.lab.processes import ROOT

EIGHT_EACH = Choice("concurrency-detector", {"maxConcurrency": 8})
COUNTED = destination.candidate(Comparison(Baseline(HOLDBACK), Scenario(detector=EIGHT_EACH))).text


def comparison(text=COUNTED, build=table.AFTER_0_10, **scenario):
    return Comparison(Baseline(text, (100, -10), 4, build, saturation=0.75, is_pool=True), Scenario(**scenario))


def changed_lines(asked):
    diff = changes.diff(asked.base_text, destination.candidate(asked).text).splitlines()[2:]
    return [line for line in diff if line[0] in "+-"]


def test_it_gives_the_reserve_and_reopens_a_band_on_more_endpoints():
    rungs = instant.answer(comparison()).current.rungs
    assert [rung.reserve for rung in rungs.values()] == [0, 8, 16]
    assert rungs[-10].ranges == [(0, 0.5, "open"), (0.5, 1.2, "gated")]
    assert instant.answer(comparison(endpoints=7)).candidate.rungs[-10].gate.state == "open"


def test_a_larger_limit_lowers_the_saturation_of_the_same_load():
    assert (
        instant.answer(comparison(detector=Choice("concurrency-detector", {"maxConcurrency": 12}))).candidate.saturation
        == 0.5
    )


def test_another_detector_needs_a_known_load():
    assert instant.answer(comparison(detector=Choice("utilization-detector"))).candidate.saturation is None


def test_an_export_changes_only_the_lines_that_it_must():
    odd_style = "---\n# ours\n" + HOLDBACK.replace("kind: Endpoint", "kind:     Endpoint").replace(
        "\n- flowControl", ' [ "flowControl" ]'
    )
    asked = comparison(odd_style, policy=Choice(HOLDBACK_TYPE, {"minCeiling": 0.7}))
    assert changed_lines(asked) == ["-    minCeiling: 0.5", "+    minCeiling: 0.7"]
    assert changed_lines(comparison(odd_style, policy=Choice(HOLDBACK_TYPE, {"minCeiling": 0.5}))) == []


@pytest.mark.parametrize(
    "text", [HOLDBACK, "", "plugins:\n  - type: queue-scorer\nflowControl:\n", json.dumps(yaml.safe_load(HOLDBACK))]
)
@pytest.mark.parametrize(
    "policy",
    [
        Choice(SOFT_REFLECTIVE),
        Choice(STATIC, {"threshold": 0.8}),
        Choice(HOLDBACK_TYPE, {"domain": "explicit", "ceilings": {"0": 0.5}}),
    ],
)
def test_every_export_reads_back_as_the_candidate(text, policy):
    exported = destination.candidate(comparison(text, policy=policy, detector=EIGHT_EACH)).text
    patched = yaml.safe_load(patches.config_map_patch("a.yaml", exported))["data"]["a.yaml"]
    helm = yaml.safe_load(patches.helm_values("a.yaml", exported, ("router", "epp")))["router"]["epp"]
    assert exported == patched == helm["pluginsCustomConfig"][helm["pluginsConfigFile"]]
    config = loader.load(exported)
    assert (config.gate, config.problems, config.idle_policies, config.detector.slots(1)) == (True, (), [], 8)
    assert config.policy_document == {"type": policy.type, "parameters": policy.parameters}
    assert ("# kept" in exported) == ("# kept" in text)


def test_it_lists_what_else_a_candidate_needs():
    asked = comparison(
        "plugins: []", table.ROUTER_0_9, policy=Choice(SOFT_REFLECTIVE), priorities=(100, 5), endpoints=6
    )
    needs = " ".join(verdicts.needs(asked))
    for need in (
        "feature gate",
        "router-0.10",
        "--allow-experimental-plugins",
        "priority 5",
        "priority -10",
        "6 endpoints",
        "restart",
    ):
        assert need in needs
    assert [bool(each.refusal) for each in verdicts.by_build(asked.candidate)] == [True, True, False, False, False]


@pytest.fixture(scope="module")
def incident():
    demo = capture.read(ROOT / "dashboard/demo.capture")
    timeline = next(each for each in demo.timelines if each.latest.namespace == "assistant")
    return PoolHistory(timeline, demo.fine, demo.start, demo.end), Baseline(
        timeline.latest.replicas[0].config.text, (100, -10), 6, is_pool=True
    )


def test_a_higher_ceiling_would_have_gated_batch_less(incident):
    past, baseline = incident
    was = replay.as_it_was(past)
    same, higher = (
        replay.under(past, Comparison(baseline, Scenario(policy=each)).candidate, 1) for each in (None, Choice(STATIC))
    )
    assert same == was
    assert was[100] == higher[100]
    assert higher[-10].gated_share < was[-10].gated_share - 0.2
    assert was[-10].longest_seconds == pytest.approx(310, abs=15)


def test_the_estimate_recovers_the_benchs_settings(incident):
    found = estimator.from_history(incident[0], Comparison(incident[1], Scenario()).current)
    assert (found.slots, found.kv_cache_when_full) == (8, pytest.approx(0.6, abs=0.02))
    assert [each.service_seconds for each in found.demands.values()] == pytest.approx([2, 2, 2], rel=0.1)


def test_of_a_long_range_the_busiest_half_hour_is_used():
    axis = Axis(start=0, step=600, count=12)
    rates = [1, 1, 9, 1, 5, 5, 5, None, 1, 1, 1, 1]
    past = SimpleNamespace(axis=axis, end=7200, arrivals={0: rates, 100: [0] * 12}, dispatched={0: rates})
    past.saturation_means, past.gauge = axis.blank(), lambda signal: [4] * 12
    assert usage.find_busiest(past) == (4200, 0)
    past.saturation_means = [0.1] * 8 + [0.75] * 3 + [0.1]
    assert usage.find_busiest(past) == (6600, pytest.approx(3))
    past.arrivals = past.dispatched = {0: [2] * 12}
    past.saturation_means = [0.5] * 12
    assert usage.find_busiest(past).end == 7200
    past.arrivals = {}
    assert usage.find_busiest(past).end == 7200


def test_a_band_that_can_never_open_and_a_misspelling_are_named():
    shut = comparison(policy=Choice(HOLDBACK_TYPE, {"minCeiling": 0}))
    assert verdicts.hazards(shut) == ["Priority -10 can never open: it is gated in an idle pool."]
    needs = " ".join(verdicts.needs(comparison(config_text=COUNTED + "  defaultRequestTLL: 9s\n")))
    assert ("did you mean defaultRequestTTL?" in needs, "Another EPP build" in needs) == (True, False)
