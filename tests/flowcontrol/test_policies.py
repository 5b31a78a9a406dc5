import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from flowcontrol import policies
from flowcontrol.epp.gate import gates
from flowcontrol.policies import Limit, PolicyError, registry
from flowcontrol.policies.builtin import HOLDBACK, SOFT_REFLECTIVE, STATIC
from flowcontrol.policies.examples import linear_spacing

EXPLICIT = {"domain": "explicit", "ceilings": {"10": 1, "0": 0.6, "-10": 0.2}}
priority_lists = st.sets(st.integers(-1000, 1000), min_size=1, max_size=9).map(
    lambda found: sorted(found, reverse=True)
)
built_in = st.one_of(
    st.builds(lambda threshold: policies.create(STATIC, {"threshold": threshold}), st.floats(0, 2)),
    st.builds(
        lambda low, domain: policies.create(HOLDBACK, {"minCeiling": low, "domain": domain}),
        st.floats(0, 0.99),
        st.sampled_from(["rank", "value"]),
    ),
    st.just(policies.create(HOLDBACK, EXPLICIT)),
    st.just(policies.create(SOFT_REFLECTIVE)),
)


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    registry._types.cache_clear()


@pytest.mark.parametrize(
    ("parameters", "priorities", "expected"),
    [
        ({"minCeiling": 0.7}, [3, 2, 1, 0], [1, 0.9, 0.7999999999999999, 0.7]),
        ({"minCeiling": 0.2, "maxCeiling": 0.9}, [0], [0.9]),
        ({"MINCEILING": 0.5, "domain": "value"}, [30, 0, -10], [1, 0.625, 0.5]),
        (EXPLICIT, [100, 1, -5, -100], pytest.approx([1, 0.64, 0.4, 0.2])),
    ],
)
def test_holdback_ceilings(parameters, priorities, expected):
    assert policies.create(HOLDBACK, parameters).ceilings(0.3, priorities) == expected


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"minCeiling": "0.5"},
        {"minCeiling": 0.9, "maxCeiling": 0.8},
        EXPLICIT | {"minCeiling": 0.1},
        EXPLICIT | {"ceilings": {"1": 0.1, "0": 0.9}},
    ],
)
def test_holdback_refuses_what_upstream_does(parameters):
    with pytest.raises(ValidationError):
        policies.create(HOLDBACK, parameters)


def test_equality_gates_and_saturation_is_not_clamped():
    assert gates(policies.create(STATIC), [0], 1.0)[0].state == "gated"
    assert gates(policies.create(STATIC, {"threshold": 1.5}), [0], 1.2)[0].state == "open"


def test_soft_reflective_shows_its_onset_and_duty_cycle():
    found = gates(policies.create(SOFT_REFLECTIVE), [100, 0, -10], 0.8)
    assert [(each.ceiling, each.state, each.open_fraction) for each in found] == [
        (1, "open", 1),
        (2 / 3, "throttled", 0.25),
        (0.6, "throttled", 0.25),
    ]


def test_linear_spacing_registers_from_a_setting():
    policies.register_reference("linear=flowcontrol.policies.examples:linear_spacing")
    assert policies.create("linear").ceilings(0, [100, 0, -5]) == linear_spacing(0, [100, 0, -5]) == [1, 0.8, 0.6]
    assert policies.create("linear", {"step": 0.5}).ceilings(0, [0, -5]) == [1, 0.5]


def test_a_policy_registers_through_an_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "team-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: team\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[poolwatch.policies]\nbroken = nowhere:x\nteam = flowcontrol.policies.examples:linear_spacing\n"
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    registry._types.cache_clear()
    assert policies.create("team").ceilings(0, [1, 0]) == [1, 0.8]
    with pytest.raises(PolicyError, match="broken"):
        policies.create("broken")


def test_a_gated_band_holds_those_below_it():
    policies.register("odd", lambda saturation, priorities: [1, 0.2, Limit(1)])
    assert [(each.state, each.held_by) for each in gates(policies.create("odd"), [2, 1, 0], 0.5)] == [
        ("open", None),
        ("gated", None),
        ("gated", 1),
    ]


def test_a_ceiling_that_moves_with_saturation_is_unknown_without_one():
    policies.register("moving", lambda saturation, priorities: [1, 1 - saturation / 2])
    assert [each.ceiling for each in gates(policies.create("moving"), [1, 0], None)] == [1, None]


@pytest.mark.parametrize(
    "function", [lambda s, p: 1 / 0, lambda s, p: [1], lambda s, p: [1, float("nan")], lambda s, p: sys.exit(1)]
)
def test_a_failing_policy_gives_an_error_and_no_number(function):
    policies.register("failing", function)
    with pytest.raises(PolicyError):
        gates(policies.create("failing"), [1, 0], 0.5)


@given(built_in, priority_lists, st.floats(-1, 3), st.floats(0, 1))
def test_lower_bands_and_higher_saturations_are_never_more_open(policy, priorities, saturation, more):
    now, later = (
        [each.open_fraction for each in gates(policy, priorities, level)] for level in (saturation, saturation + more)
    )
    assert now == sorted(now, reverse=True)
    assert all(after <= before for before, after in zip(now, later, strict=True))


@given(built_in, priority_lists, st.floats(0, 2))
def test_a_band_is_fully_open_just_below_its_ceiling(policy, priorities, saturation):
    for each in gates(policy, priorities, saturation):
        assert abs(saturation - each.ceiling) < 1e-6 or (each.state == "open") == (saturation < each.ceiling)
