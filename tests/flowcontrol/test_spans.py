from hypothesis import given
from hypothesis import strategies as st

from flowcontrol import spans
from flowcontrol.spans import DAY, HOUR, Span

TIMES = st.integers(0, 9 * DAY) | st.integers(0, 9 * 24).map(lambda hours: hours * HOUR)
SPANS = st.sets(TIMES, min_size=2, max_size=2).map(lambda edges: Span(*sorted(edges)))


@given(SPANS, st.lists(SPANS, max_size=5))
def test_what_is_kept_and_the_slices_of_the_rest_cover_a_range_once(whole, kept):
    used = spans.tiling(spans.within(kept, whole))
    parts = [*used, *(part for gap in spans.without(whole, used) for part in spans.slices(gap))]
    assert (spans.joined(parts), spans.seconds(parts)) == ([whole], whole.seconds)


def test_a_week_is_cut_finely_only_where_its_edges_move():
    parts = spans.slices(Span(9.5 * HOUR, 3 * DAY + 9.5 * HOUR))
    assert [part.end / HOUR for part in parts] == [10, 12, 18, 24, 48, 72, 81, 81.5]
