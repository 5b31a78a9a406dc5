"""Who is blamed when there are no samples from an EPP."""

import pytest

from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.window import LOADING, Window
from tests.facts import facts_for
from tests.lab import manifests
from tests.lab.processes import ROOT

NOW = 2e9
POOL = manifests.Pool("red")


def missing(window, *replacements):
    findings = assess(facts_for(POOL, *replacements), window, NOW).findings
    return next(finding for finding in findings if finding.code == "metrics-missing")


@pytest.mark.parametrize(
    ("window", "replacements", "cause", "entry"),
    [
        (Window.failed("Prometheus answered 404"), [], "Prometheus answered 404", "prometheus-unreadable"),
        (Window(unread={TableName.POOL: "too many samples"}), [], "too many samples", "prometheus-unreadable"),
        (Window(), [], "likely the wrong one", "prometheus-empty"),
        (Window(), [POOL.epp(ready=False, waiting="CrashLoopBackOff")], "it is not running", "picker-down"),
    ],
)
def test_the_scrape_is_not_blamed_for_another_cause(window, replacements, cause, entry):
    finding = missing(window, *replacements)
    assert cause in finding.summary
    assert (finding.runbook, finding.command) == (entry, "")
    assert not any(advice in finding.step for advice in ("ServiceMonitor", "bearer"))


def test_nothing_is_blamed_while_prometheus_is_still_being_read():
    pool = assess(facts_for(POOL), Window(unread={TableName.FAILING: LOADING}), NOW)
    assert (pool.state, pool.findings) == ("unknown", ())


@pytest.mark.parametrize("entry", ["prometheus-unreadable", "prometheus-empty", "scrape-absent", "no-data", "database"])
def test_the_runbook_has_the_entries_that_no_rule_declares(entry):
    assert f"\n## {entry}\n" in (ROOT / "docs/runbook.md").read_text()
