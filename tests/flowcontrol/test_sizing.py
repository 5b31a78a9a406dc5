"""The fewest endpoints that meet some goals."""

import pytest

from flowcontrol.diagnosis import goals
from flowcontrol.forecast import outcomes, scaling
from flowcontrol.forecast.clients import Level
from flowcontrol.forecast.trace import Request, WorkloadError
from flowcontrol.forecast.workload import MAX_ENDPOINTS, Stream, Workload
from flowcontrol.whatif import judging, sizing
from tests.flowcontrol.test_forecast import config


def holdback(min_ceiling):
    policy = f"{{name: p, type: priority-holdback-policy, parameters: {{minCeiling: {min_ceiling}}}}}"
    return config(4, "usageLimitPolicyPluginRef: p, defaultRequestTTL: 5s", policy)


def traffic(endpoints=1, seconds=60, **rates):
    priorities = {"high": 100, "low": -10}
    streams = [Stream(priority=priorities[name], per_second=rate) for name, rate in rates.items()]
    return Workload(endpoints=endpoints, slots=4, service_seconds=1, duration_seconds=seconds, traffic=streams)


def size(chosen, load, stated="", **options):
    return sizing.size(chosen, load, goals.parse_all([stated]), **options)


@pytest.mark.parametrize("answer", [1, 2, 7, 64, 999, MAX_ENDPOINTS, None])
@pytest.mark.parametrize("start", [1, 7, 500, MAX_ENDPOINTS])
def test_the_search_finds_the_edge_in_few_trials(answer, start):
    tried = []

    def meets(endpoints):
        tried.append(endpoints)
        return answer is not None and endpoints >= answer

    found = sizing._fewest(meets, start)
    assert found == answer if answer is None or answer < 100 else answer <= found <= 1.02 * answer
    assert len(tried) <= 20


def test_a_burst_needs_a_slot_for_each_request():
    burst = Workload(endpoints=1, slots=4, trace=[Request(0, 0, 5)] * 21)
    assert size(config(4), burst, "0:wait_p99=100ms").endpoints == 6


@pytest.mark.parametrize("stated", ["100:wait_p99=200ms,-10:lost=100%", "-10:lost=1%", ""])
def test_it_is_the_first_count_whose_forecast_meets_the_goals_wherever_the_pool_stands(stated):
    def meets(endpoints):
        load = traffic(endpoints, high=4, low=8)
        return judging.meets(judging.judge(outcomes.forecast(holdback(0.5), load, judging.seeds(load)), found.goals))

    found = size(holdback(0.5), traffic(40, high=4, low=8), stated)
    assert found.endpoints == next(filter(meets, range(1, 20)))
    assert (found.too_few.endpoints, found.with_one_lost()) == (found.endpoints - 1, found.endpoints + 1)
    assert found.is_default == (not stated)


def test_the_default_goals_are_named_and_leave_no_band_behind():
    found = size(holdback(0.5), traffic(high=4, low=8))
    assert "default goals (priority 100: wait p99 at most 1 s, lost at most 1%; priority -10: wait" in found.summary
    assert judging.measured(found.forecast.band(-10), "lost") <= 0.01
    assert found.remarks == []


def test_a_band_with_no_goal_is_told_of_when_it_suffers():
    found = size(holdback(0.5), traffic(high=4, low=8), "100:wait_p99=1s,7:lost=0")
    assert found.remarks[0] == "Priority 7 has no traffic, so its goals were not tested."
    assert found.remarks[1].startswith("Priority -10 has no goal, and loses")


def test_no_size_is_below_what_holds_the_load_though_the_workload_ends_before_any_is_lost():
    found = size(config(4, "defaultRequestTTL: 0s"), traffic(low=11), "-10:lost=1%")
    assert (found.endpoints, found.summary.endswith("Fewer could not hold the load.")) == (3, True)
    long = Stream(priority=0, per_second=20, service_seconds=60)
    assert size(config(32), Workload(endpoints=1, slots=32, duration_seconds=10, traffic=[long])).endpoints == 38


def test_no_band_of_a_running_pool_is_sized_out_by_its_ceiling():
    running = traffic(high=4, low=8).model_copy(update={"warm_up_seconds": 3})
    found = size(holdback(0.5), running, "100:wait_p99=1s")
    assert judging.measured(found.forecast.band(-10), "lost") <= 0.01
    assert "priority -10: wait p99 at most 10 s, lost at most 1%" in found.summary
    assert size(holdback(0.5), running, "100:wait_p99=1s,-10:lost=100%").endpoints < found.endpoints


def test_a_load_that_no_forecast_can_hold_is_said_to_be_so():
    found = size(config(4), traffic(seconds=1, low=8000))
    assert (found.endpoints, found.summary[:49]) == (None, "Merely holding the load takes 2,000 endpoints, an")


def test_a_goal_that_is_met_only_because_the_workload_ends_is_told_of():
    found = size(config(4, "defaultRequestTTL: 0s"), traffic(low=12), "-10:lost=70%")
    assert found.endpoints == 1
    assert "still has a backlog" in found.remarks[0]


@pytest.mark.parametrize(
    ("chosen", "stated", "said"),
    [
        (holdback(0), "-10:lost=1%", "priority -10 loses 100%"),
        (holdback(0.5), "100:latency_mean=500ms", "priority 100 has a mean latency of"),
    ],
    ids=["a band that never opens", "quicker than an idle server"],
)
def test_no_number_of_endpoints_is_an_answer(chosen, stated, said):
    found = size(chosen, traffic(seconds=10, high=2, low=2), stated)
    assert (found.endpoints, found.with_one_lost(), found.is_cut_short) == (None, None, False)
    assert found.summary.startswith("No number of endpoints meets")
    assert said in found.summary


def test_running_out_of_time_is_not_taken_for_no_number():
    found = size(holdback(0.5), traffic(high=4), seconds=-1)
    assert (found.endpoints, found.is_cut_short) == (None, True)
    assert "reached its limit" in found.summary


def test_callers_that_wait_are_sized_for():
    load = Workload(
        endpoints=1, slots=4, service_seconds=1, duration_seconds=20, clients=[Level(priority=0, open_requests=10)]
    )
    assert size(config(4), load, "0:wait_p99=50ms").endpoints == 3
    assert size(config(4), scaling.scaled(load, 3), "0:wait_p99=50ms").endpoints == 8


@pytest.mark.parametrize("factor", [0.5, 2.5])
def test_scaling_multiplies_streams_and_traces(factor):
    traced = Workload(endpoints=1, slots=1, trace=[Request(second / 10, 0, 1) for second in range(2000)])
    for load in (traffic(high=4, low=8), traced):
        more = scaling.scaled(load, factor)
        assert more.expected_requests == pytest.approx(factor * load.expected_requests, rel=0.05)
        assert more.duration == pytest.approx(load.duration, abs=1)


def test_scaling_keeps_to_the_limits_of_a_workload():
    with pytest.raises(WorkloadError, match="times this traffic: this makes"):
        scaling.scaled(traffic(high=100), 1000)
