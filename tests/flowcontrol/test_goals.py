"""Goals: how they are written, where they come from, and how forecasts are held against them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.forecast import outcomes, tally
from flowcontrol.forecast.outcomes import BandForecast, Forecast, Spread
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import judging
from pools.errors import BadInput
from tests.facts import facts_for, without_metrics
from tests.flowcontrol.test_forecast import config
from tests.lab.manifests import OLD_GROUP, Pool


@pytest.mark.parametrize(
    ("text", "goal"),
    [
        ("100:ttft_p95=1s", Goal(100, "ttft_p95", 1)),
        ("100:wait_p99=500ms", Goal(100, "wait_p99", 0.5)),
        ("-10:lost=1%", Goal(-10, "lost", 0.01)),
        (" +5 : lost = 0.1 % ", Goal(5, "lost", 0.001)),
        ("0:lost=0", Goal(0, "lost", 0)),
        ("0:latency_mean=1m30s", Goal(0, "latency_mean", 90)),
        ("0:wait_mean=250 ms", Goal(0, "wait_mean", 0.25)),
    ],
)
def test_a_goal_is_read(text, goal):
    assert goals.parse_all([text]) == (goal,)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ttft_p95=1s", "start with the band's priority"),
        ("high:lost=1%", "start with the band's priority"),
        ("100:ttft_p95", "MEASURE=LIMIT"),
        ("100:ttft=1s", "use one of ttft_p95"),
        ("100:wait_p99=500", "with its unit"),
        ("100:wait_p99=-1s", "with its unit"),
        ("100:wait_p99=0,5s", "not '0,5s'"),
        ("100:wait_p99=1 5s", "not '1 5s'"),
        ("100:wait_p99=1%", "takes a time"),
        ("100:lost=0.01", "takes a percentage"),
        ("100:lost=101%", "takes a percentage"),
        ("100:lost=nan%", "takes a percentage"),
        ("100:lost=1%,100:lost=2%", "two limits, 1% and 2%"),
    ],
)
def test_a_wrong_goal_says_how_to_write_it(text, said):
    with pytest.raises(BadInput, match=said):
        goals.parse_all([text])


@given(st.integers(-1000, 1000), st.sampled_from(list(goals.MEASURES)), st.integers(0, 100_000))
def test_a_goal_reads_back_as_it_is_written(priority, measure, thousandths):
    unit = "%" if measure == "lost" else "s"
    goal = goals.parse(f"{priority}:{measure}={thousandths / 1000:.3f}{unit}")
    assert goals.parse(str(goal)) == goal


def test_a_typed_goal_replaces_only_its_own_measure():
    standing = goals.parse_all(["1:lost=0,1:wait_p99=1s", "0:lost=1%"])
    merged = goals.overridden(standing, goals.parse_all(["1:lost=5%"]))
    assert [str(goal) for goal in merged] == ["1:wait_p99=1s", "1:lost=5%", "0:lost=1%"]


def annotated(*annotations):
    pool = Pool("llm", priorities=())
    objectives = []
    for index, (priority, text, *group) in enumerate(annotations):
        objectives.append(pool.objective(priority, f"o{index}", *group))
        objectives[-1]["metadata"]["annotations"] = {"poolwatch/goals": text}
    return without_metrics(facts_for(pool, *objectives))


def goals_of(pool):
    return [str(goal) for goal in pool.goals.goals]


def test_the_strictest_annotation_of_a_band_counts_if_the_epp_reads_its_objective():
    pool = annotated((100, "ttft_p95=2s, lost=1%"), (100, "ttft_p95=1s\n"), (-10, ""), (5, "lost=0", OLD_GROUP))
    assert goals_of(pool) == ["100:ttft_p95=1s", "100:lost=1%"]
    assert "goals-unreadable" not in [finding.code for finding in pool.findings]


def test_a_bad_annotation_gives_a_note_and_leaves_the_band_and_other_goals_alone():
    pool = annotated((100, "lost=1%,ttft_p95=fast"), (-10, "lost=5%"))
    (note,) = (finding for finding in pool.findings if finding.code == "goals-unreadable")
    assert (note.severity, note.objectives) == ("info", ("o0",))
    assert "not 'fast'" in note.summary
    assert goals_of(pool) == ["-10:lost=5%"]
    assert [band.priority for band in pool.status.bands] == [100, 0, -10]


def forecast(wait=0.0, lost=0.0):
    """Of one band, with priority 1."""
    figures = dict.fromkeys(tally.FIGURE_NAMES)
    figures["lost_share"] = Spread.exactly(lost)
    if wait is not None:
        figures["total_wait_p99"] = figures["total_wait_mean"] = Spread.exactly(wait)
    return Forecast([BandForecast(1, figures, [])], [], 1)


@pytest.mark.parametrize(
    ("stated", "result", "states"),
    [
        ("1:wait_p99=1s", forecast(1.0), ["met", "met"]),
        ("1:wait_p99=1s", forecast(1.1), ["missed", "met"]),
        ("1:wait_p99=1s", forecast(0.1, lost=0.5), ["met", "missed"]),
        ("1:wait_p99=1s,1:lost=60%", forecast(0.1, lost=0.5), ["met", "met"]),
        ("1:wait_p99=1s,1:lost=100%", forecast(None, lost=1), ["missed", "met"]),
        ("2:lost=1%", forecast(), ["untested"]),
    ],
    ids=["at the limit", "over it", "quick by losing", "losses accepted", "never served", "no traffic"],
)
def test_a_forecast_is_judged(stated, result, states):
    assert [each.state for each in judging.judge(result, goals.parse_all([stated]))] == states


def test_a_wait_inside_the_pod_counts_against_a_goal():
    load = Workload(endpoints=1, slots=1, trace=[Request(0, 0, 2), Request(0, 0, 2)])
    wait, _ = judging.judge(outcomes.forecast(config(limit=9), load, [0]), goals.parse_all(["0:wait_p99=1s"]))
    assert (wait.state, wait.value) == ("missed", 2)


@pytest.mark.parametrize(
    ("stated", "base", "candidate", "said"),
    [
        ("", forecast(0.01), forecast(0.08), ""),
        ("", forecast(10), forecast(11), ""),
        ("", forecast(1), forecast(2), "mean wait goes from 1 s to 2 s"),
        ("", forecast(lost=0.8), forecast(lost=0.82), ""),
        ("", forecast(), forecast(lost=0.025), "lost goes from 0% to 2.5%"),
        ("", forecast(5, lost=0.5), forecast(), ""),
        ("1:wait_p99=5s", forecast(1), forecast(4), ""),
        ("1:wait_p99=5s", forecast(1), forecast(6), "misses its goal of wait p99 at most 5 s: 6 s, from 1 s"),
        ("1:wait_p99=5s", forecast(6), forecast(9), ""),
        ("1:wait_p99=5s", forecast(1, lost=0.1), forecast(6, lost=0.1), "misses its goal of wait p99"),
        ("1:wait_p99=5s", forecast(1), forecast(1, lost=0.1), "has no goal for losses, and lost goes from 0% to 10%"),
        ("1:wait_p99=5s", forecast(1, lost=0.0095), forecast(1, lost=0.0105), None),
        ("1:lost=1%", forecast(1, lost=0.0095), forecast(1, lost=0.0102), "just over 1%, from 0.95%"),
        ("1:wait_p99=5s", forecast(1, lost=0.1), forecast(1, lost=0.9), "lost goes from 10% to 90%"),
        ("1:lost=95%", forecast(1, lost=0.1), forecast(9, lost=0.9), ""),
        ("1:wait_p99=5s", None, forecast(6), "at most 5 s: 6 s."),
        ("", None, forecast(6), ""),
    ],
)
def test_what_speaks_against_a_candidate(stated, base, candidate, said):
    regressions = judging.compare(base, candidate, goals.parse_all([stated])).regressions
    assert [said in sentence for sentence in regressions] == ([True] if said else [])


def test_a_band_can_gain_and_lose_at_once():
    (band,) = judging.compare(forecast(1, lost=0.4), forecast(8), ()).bands
    assert [shift.measure for shift in band.gains] == ["lost"]
    assert [shift.measure for shift in band.losses] == ["wait_mean", "wait_p99"]
