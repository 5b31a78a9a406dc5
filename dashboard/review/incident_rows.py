"""Incidents as the rows of a table, of the timeline and of a CSV."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dashboard import times
from dashboard.display import addresses
from dashboard.review import wording
from dashboard.review.incident_scan import IncidentReport
from dashboard.review.spreadsheet import Cell
from flowcontrol import spans, tenant_ids, words
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS
from flowcontrol.review.incidents import Incident
from flowcontrol.spans import Span
from pools.facts import PoolKey

CSV_COLUMNS = (
    *(
        "cluster",
        "namespace",
        "name",
        "start",
        "end",
        "seconds",
        "began_earlier",
        "severity",
        "cause",
        "summary",
        "why",
    ),
    *("lost", "has_gaps", "lost_by_band", "lost_by_tenant", "change_time", "change"),
)

# An incident's charts show some calm on either side.
_LEAST_MARGIN_SECONDS = 300
_MARGIN_SHARE = 0.2
# A bar must be wide enough to see and to point at, however short its incident.
_NARROWEST_PERCENT = 0.5
_TICKS = 4
_MOST_TENANTS_IN_A_CELL = 50


@dataclass(frozen=True, slots=True)
class IncidentRow:
    incident: Incident

    @property
    def url(self) -> str:
        return self.url_of("incident", int(self.incident.worst_at))

    def url_of(self, route: str, *more: object) -> str:
        """Of one of the pool's routes, on the incident's range."""
        return addresses.of_pool(self.incident.key, route, *more, query=self.range)

    @property
    def range(self) -> dict[str, str]:
        """The incident with its margins. One that is not over is shown up to now."""
        incident = self.incident
        margin = max(_LEAST_MARGIN_SECONDS, _MARGIN_SHARE * incident.period.seconds)
        start = max(incident.start - margin, incident.last_seen + margin - times.LONGEST_RANGE_SECONDS + 1)
        query = {"from": times.iso(start)}
        if not incident.lasts:
            query["to"] = times.iso(incident.last_seen + margin)
        return query

    @property
    def length(self) -> str:
        return wording.length(self.incident)

    @property
    def lost(self) -> str:
        return wording.lost(self.incident)

    @property
    def impact(self) -> str:
        return wording.impact(self.incident)

    @property
    def at_its_worst(self) -> str:
        return wording.at_its_worst(self.incident)

    @property
    def reason(self) -> str:
        return wording.reason(self.incident)

    @property
    def losers(self) -> str:
        """Such as "team-ocr (412), web (30) and 2 more"."""
        lost = self.incident.lost_by_tenant or {}
        if list(lost) == [tenant_ids.NO_ID]:
            return ""
        return words.listing((f"{tenant_ids.name(tenant)} ({amount:,.0f})" for tenant, amount in lost.items()), most=3)

    @property
    def bands(self) -> list[tuple[str, float]]:
        return [(wording.band(priority), lost) for priority, lost in (self.incident.lost_by_band or {}).items()]


@dataclass(frozen=True, slots=True)
class Bar:
    """Places are percentages of the range."""

    left: str
    width: str
    row: IncidentRow | None = None


@dataclass(frozen=True, slots=True)
class Lane:
    """One pool on the timeline."""

    key: PoolKey
    seen: Sequence[Bar]
    incidents: Sequence[Bar]
    harmed_seconds: float
    lost: float | None
    is_seen: bool
    unborn: Bar | None
    """The time before the pool was created."""


def lanes(report: IncidentReport) -> list[Lane]:
    """Those that lost most first, then those that were harmed for longest."""
    by_pool = defaultdict(list)
    for incident in report.incidents:
        by_pool[incident.key].append(incident)
    found = []
    for key, seen in report.seen.items():
        # Critical ones are drawn last, so that they lie on top.
        own = sorted(by_pool[key], key=lambda each: each.severity == "critical")
        before = Span(report.span.start, report.lifetime(key).start)
        lane = Lane(
            key,
            seen=[_bar(each, report.span) for each in seen],
            incidents=[_bar(_drawn(each, report.span), report.span, IncidentRow(each)) for each in own],
            harmed_seconds=round(spans.seconds(each.period for each in own)),
            lost=sum(each.lost or 0 for each in own) or (None if any(each.lost is None for each in own) else 0),
            is_seen=bool(seen),
            unborn=_bar(before, report.span) if before.seconds else None,
        )
        found.append(lane)
    return sorted(found, key=lambda lane: (-(lane.lost or 0), -lane.harmed_seconds, lane.is_seen, lane.key))


def _drawn(incident: Incident, span: Span) -> Span:
    """One that goes on reaches the end of the range, and not only its last scrape."""
    goes_on = incident.lasts and span.end - incident.period.end <= LONGEST_INTERVAL_SECONDS
    return Span(incident.start, span.end) if goes_on else incident.period


def _bar(period: Span, span: Span, row: IncidentRow | None = None) -> Bar:
    length = span.seconds
    width = max(_NARROWEST_PERCENT, 100 * period.seconds / length)
    left = min(100 * (period.start - span.start) / length, 100 - width)
    return Bar(f"{left:.2f}", f"{width:.2f}", row)


def ticks(span: Span) -> list[float]:
    return [span.start + (span.seconds) * index / _TICKS for index in range(_TICKS + 1)]


def for_csv(report: IncidentReport) -> Iterator[list[Cell]]:
    for each in report.incidents:
        cause, change = each.cause, each.change
        tenants = (f"{tenant_ids.name(name)}: {lost:.0f}" for name, lost in (each.lost_by_tenant or {}).items())
        yield [
            each.key.cluster,
            each.key.namespace,
            each.key.name,
            times.iso(each.start),
            times.iso(each.end) if each.end else None,
            round(each.period.seconds),
            "yes" if each.began_earlier else "no",
            each.severity,
            cause.code if cause else None,
            cause.summary if cause else None,
            " ".join(moved.summary for moved in each.why.causes),
            each.lost,
            "yes" if each.has_gaps else "no",
            ", ".join(f"{band}: {lost:.0f}" for band, lost in IncidentRow(each).bands),
            words.listing(tenants, most=_MOST_TENANTS_IN_A_CELL),
            times.iso(change.time) if change else None,
            change.text if change else None,
        ]
