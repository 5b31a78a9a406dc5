"""What holds for every rule, and for one that fails."""

from dataclasses import replace

import pytest

from flowcontrol.captures.capture import read
from flowcontrol.diagnosis import diagnose
from flowcontrol.diagnosis.assess import assess
from flowcontrol.diagnosis.diagnose import RULES
from tests.lab.processes import ROOT


@pytest.mark.parametrize("code", RULES)
def test_a_rule_has_a_runbook_entry_and_runs_after_its_causes(code):
    rule = RULES[code]
    earlier = list(RULES.values())[: list(RULES).index(code)]
    assert f"\n## {rule.code}\n" in (ROOT / "docs/runbook.md").read_text()
    assert rule.caused_by <= {effect for each in earlier for effect in each.effects}


def test_no_two_rules_share_a_code():
    assert sorted(rule.code for rule in diagnose._declared_rules()) == sorted(RULES)


def assess_version_one():
    opened = read(ROOT / "tests/flowcontrol/version-1.capture")
    return assess(opened.timelines[0].latest, opened.fine.cut(opened.end - 300, opened.end), opened.end)


def test_a_rule_that_raises_costs_its_own_finding_and_leaves_a_note(monkeypatch):
    monkeypatch.setitem(RULES, "queue-full", replace(RULES["queue-full"], examine=lambda pool: 1 / 0))
    pool = assess_version_one()
    assert [(band.gate.ceiling, band.queued) for band in pool.status.bands] == [(1, 0), (0.75, 0), (0.5, 40)]
    assert [finding.code for finding in pool.findings] == ["holdback-active"]
    assert pool.failed_rules == ("queue-full",)
    assert "check for queue-full failed" in pool.status.notes[-1]


def test_the_figures_outlast_the_failure_of_every_rule(monkeypatch):
    saturation = assess_version_one().status.saturation
    for code, rule in RULES.items():
        monkeypatch.setitem(RULES, code, replace(rule, examine=lambda pool: 1 / 0))
    pool = assess_version_one()
    that_ran = tuple(code for code, rule in RULES.items() if not rule.only_if_struggling)
    assert (pool.status.saturation, pool.findings, pool.failed_rules) == (saturation, (), that_ran)
