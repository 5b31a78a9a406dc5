"""Learns from one query how a site's EPPs are scraped, so that the other queries can be written to fit.

A label on an EPP's series is either its own, to be summed over, or tells apart two scrapes of the same pod, as
those of paired Prometheus servers. PromQL cannot tell which, but `up` carries only the second kind.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.client import Result
from flowcontrol.prometheus.expressions import EPP_MARKERS, together
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.promql import RATE_SECONDS, SIGNAL_LABEL, QueryBuilder

_SCRAPES = "scrapes"
_ONLY_OLD_NAMES = "only_old_names"
_MOST_SCRAPES = "most_scrapes"
_NEVER_OF_A_SCRAPE = {"__name__", SIGNAL_LABEL, *metrics.OWN_LABELS}


def query(builder: QueryBuilder, seconds: int, *, with_pace: bool = False) -> str:
    """A series for each scrape of an EPP in the last `seconds`, and a count of the EPPs with only the old names.

    `with_pace` adds the most scrapes that any had within the span of a rate.
    """
    on_pod = f"on({builder.target})"

    def first_of(names: Iterable[str]) -> str:
        lately = [f"last_over_time({builder.series(metric)}[{seconds}s])" for metric in names]
        return f"({builder.either(*lately)})"

    epps = first_of(EPP_MARKERS)
    # Where a back end keeps no `up`, a marker stands in for it.
    scrapes = builder.either(f"({first_of(['up'])} and {on_pod} {epps})", epps)
    with_old_names = first_of([OLD.info, OLD.saturation])
    with_new_names = first_of([NEW.info, NEW.saturation])
    # A StatefulSet's pod keeps its name when it is upgraded, and then had only the old names for a part of the time.
    old, new = (builder.by("max", f"count_over_time({builder.series(each.info)}[{seconds}s])") for each in (OLD, NEW))
    only_old_names = f"count({with_old_names} unless {on_pod} {with_new_names} or {old}>{new})"
    parts = {_SCRAPES: scrapes, _ONLY_OLD_NAMES: only_old_names}
    if with_pace:
        counts = " or ".join(
            f"count_over_time({builder.series(each.saturation)}[{RATE_SECONDS}s])" for each in GENERATIONS
        )
        parts[_MOST_SCRAPES] = f"max(max_over_time(({counts})[{seconds}s:{RATE_SECONDS}s]))"
    return together(parts)


def applied(result: Result, builder: QueryBuilder) -> QueryBuilder:
    """The builder, knowing how the EPPs are scraped, and whether the old names are needed."""
    scrapes_of_pod = defaultdict(list)
    for series in result:
        if series["metric"].get(SIGNAL_LABEL) == _SCRAPES:
            scrapes_of_pod[builder.target_of(series["metric"])].append(series["metric"])
    names = {name for scrapes in scrapes_of_pod.values() for name in _differing(scrapes)}
    old_names = any(series["metric"].get(SIGNAL_LABEL) == _ONLY_OLD_NAMES for series in result)
    look_seconds = builder.look_seconds
    for series in result:
        if series["metric"].get(SIGNAL_LABEL) == _MOST_SCRAPES:
            look_seconds = max(look_seconds, RATE_SECONDS // (int(float(series["value"][1])) + 1))
    scrape_labels = frozenset(names - _NEVER_OF_A_SCRAPE)
    return replace(builder, scrape_labels=scrape_labels, old_names=old_names, look_seconds=look_seconds)


def _differing(scrapes: Sequence[dict[str, str]]) -> set[str]:
    """The names of the labels that some scrape lacks, or has with another value."""
    first, *others = scrapes
    return {name for other in others for name, _value in first.items() ^ other.items()}
