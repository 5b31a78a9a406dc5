from flowcontrol.whatif import worker
from flowcontrol.whatif.estimate import Changes, Demand, Estimate, Observed
from flowcontrol.whatif.scenario import STARTING_CONFIG, Baseline, Scenario

OBSERVED = {0: Observed(throughput=6, lost_share=0, wait_mean=0, engine_wait_mean=0)}


def perform(scenario, observed=OBSERVED, running=STARTING_CONFIG, rates=None):
    estimate = Estimate(20, {0: Demand([6], 1)}, 4, observed=observed)
    baseline = Baseline(running, endpoints=2, is_pool=True)
    job = worker.ForecastRequest("forecast", baseline, scenario, estimate, Changes(rates or {}))
    return worker.perform(job, lambda share: None)


def test_the_current_pool_keeps_its_own_endpoints():
    as_observed = perform(Scenario())
    smaller = perform(Scenario(endpoints=1))
    assert smaller.current == smaller.check == as_observed.current != smaller.candidate


def test_a_change_of_load_applies_to_both_configs_but_not_to_the_check():
    as_observed = perform(Scenario())
    changed = perform(Scenario(), rates={0: 12})
    assert changed.current == changed.candidate != as_observed.current
    assert changed.check == as_observed.check == as_observed.current


def test_there_is_no_check_without_observations():
    assert perform(Scenario(), observed={}).check is None


def test_the_candidate_is_forecast_even_if_the_current_config_is_refused():
    result = perform(Scenario(config_text=STARTING_CONFIG), running="kind: [")
    assert "would refuse" in result.current
    assert result.candidate.band(0).mean("dispatched_share") == 1


def test_a_job_that_cannot_be_done_says_why():
    assert "0 requests" in perform(Scenario(), rates={0: 0})
