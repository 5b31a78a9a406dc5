"""How figures, bands and links are written on the pages."""

from types import SimpleNamespace

import pytest

from dashboard import link_templates
from dashboard.display import figures, names
from dashboard.pool import moment
from flowcontrol.epp.setup.bands import Band
from flowcontrol.spans import Span

T = 1_800_000_000
SETUP = SimpleNamespace(
    bands=(Band(100, (), ("interactive",)), Band(10, (), ("a", "b")), Band(0, ()), Band(-10, (), ("batch",)))
)


@pytest.mark.parametrize(
    ("format_", "column", "written"),
    [
        (figures.rate_column, [24, 0.5, 0.02, 0, None], ["24.0/s", "0.5/s", "<0.1/s", "0.0/s", "–"]),
        (figures.rate_column, [1200, 0.2], ["1,200/s", "<1/s"]),
        (figures.duration_column, [0.035, 0.0002], ["35 ms", "<1 ms"]),
        (figures.duration_column, [6.5, 0.035], ["6.50 s", "0.04 s"]),
        (figures.duration_column, [150, 2], ["150.0 s", "2.0 s"]),
        (figures.level_column, [1, 0.75], ["1.00", "0.75"]),
        (figures.level_column, [1, 2 / 3, None], ["1.000", "0.667", "–"]),
    ],
)
def test_a_column_has_one_format_and_shows_no_little_as_none(format_, column, written):
    assert format_(column) == written


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Band 100's queue holds band -10.", "Band interactive's queue holds band batch."),
        ("the top band, 100, at its ceiling", "the top band, interactive, at its ceiling"),
        ("bands 100, 10, 0 and -10 got 429", "bands interactive, 10, 0 and batch got 429"),
        ("in band -10, 100 requests", "in band batch, 100 requests"),
        ("band 1000 and 100 requests", "band 1000 and 100 requests"),
    ],
)
def test_a_band_goes_by_its_one_objective_and_no_other_number_changes(text, named):
    assert names.by_name(text, SETUP) == named


def test_advice_keeps_the_priority_that_the_config_needs():
    assert names.by_name_and_priority("Cap band -10.", SETUP) == "Cap band batch (priority -10)."


def test_a_link_encodes_its_values_and_leaves_other_braces():
    template = 'https://logs.test/explore?left={"expr":"{namespace="{namespace}"}"}&to={to}'
    assert link_templates.problem(template) == ""
    url = link_templates.expand(template, {"namespace": "a&b/c", "to": "2026-03-01T14:05:00Z"})
    assert url == 'https://logs.test/explore?left={"expr":"{namespace="a%26b%2Fc"}"}&to=2026-03-01T14:05:00Z'


@pytest.mark.parametrize(
    ("query", "start", "end"),
    [
        ({"range": "1h", "at": T}, T - 3600, T),
        ({"from": T, "to": T + 600}, T, T + 600),
        ({"from": T, "to": T + 600, "at": T + 200}, T, T + 200),
        ({"from": T, "to": T + 600, "at": T + 5000}, T + 4400, T + 5000),
        ({"from": T, "to": T + 600, "at": T}, T - 600, T),
    ],
)
def test_a_capture_ends_at_the_moment_on_screen(query, start, end):
    assert moment.range_to_capture(query, T + 9000) == Span(start, end)
