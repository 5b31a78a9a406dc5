from dashboard.management import checks
from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus.window import Window
from tests.facts import facts_for, facts_of, without_metrics


def test_a_pool_with_no_picker_fails(pool):
    facts = facts_of([each for each in pool.objects() if each["kind"] != "Service"])[pool.key]
    (check,) = checks._check_pool(without_metrics(facts), prometheus_is_down=False)
    assert check.result == "fail"
    assert "does not exist" in check.detail


def test_missing_series_are_not_blamed_on_a_pool_while_prometheus_is_down(pool):
    no_series = assess(facts_for(pool), Window(), 2e9)
    assert [check.result for check in checks._check_pool(no_series, prometheus_is_down=False)] == ["fail"]
    assert [check.result for check in checks._check_pool(no_series, prometheus_is_down=True)] == ["note"]
