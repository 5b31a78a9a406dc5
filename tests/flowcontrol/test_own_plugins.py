"""With no build named, a type that may be a site's own plugin stops neither a review nor the panel."""

import pytest

from flowcontrol.epp import builds
from flowcontrol.whatif import review, verdicts
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario

ROUTER_0_10 = builds.OFFERED["router-0.10"]


@pytest.mark.parametrize(("type_name", "is_refused"), [("our-scorer", False), ("queue-scorrer", True)])
def test_only_a_slip_is_a_refusal(type_name, is_refused):
    text = f"plugins: [{{type: {type_name}}}]\nfeatureGates: [flowControl]"
    verdict = verdicts.verdict(Comparison(Baseline(text), Scenario()).candidate, ROUTER_0_10)
    assert (bool(verdict.refusal), bool(verdict.doubt)) == (is_refused, not is_refused)
    assert bool(review.File(text).sure_refusal(ROUTER_0_10)) == is_refused


def test_a_sites_own_plugin_hides_no_other_refusal():
    text = "plugins: [{type: our-scorer}, {type: low-queue-filter}]\nfeatureGates: [flowControl]"
    verdict = verdicts.verdict(Comparison(Baseline(text), Scenario()).candidate, ROUTER_0_10)
    assert "low-queue-filter" in verdict.refusal
