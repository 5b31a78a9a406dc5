"""What the templates show of tenants."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.http import QueryDict

from dashboard.display import addresses
from dashboard.tenant.asking import Tenant, not_covered
from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history.charts import OUTCOME_WORDS
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.tenants import standing
from flowcontrol.tenants.report import Report, Selection
from flowcontrol.tenants.standing import Standing
from flowcontrol.tenants.usage import Usage

# From here on, a multiple needs no decimal.
_LARGE_MULTIPLE = 10
# More would push the table off the first screen.
_MOST_EXPLAINED = 5


@dataclass(frozen=True, slots=True)
class Column:
    """A heading, and the name by which the table is sorted on it."""

    title: str
    meaning: str
    sort: str


FIGURES = (
    Column("Rate", "Requests that arrived each second: served, lost, or still queued.", "rate"),
    Column("Usual", "Its median rate over the stretch named below. It sorts by the rise above that.", "rise"),
    Column("Queued", "Requests in the EPP's queue at the last scrape.", "queued"),
    Column("Lost, 1 min", "Requests that were refused, dropped, failed or cut, of all that had an outcome.", "lost"),
    Column("Queue wait", "Time in the EPP's queue, of requests that were dispatched. It sorts by p95.", "wait"),
    Column("First token", "Time to the first token, with the queue wait. It sorts by p95.", "first_token"),
    Column(
        "Tokens in",
        "The mean length of a prompt, the tokens each second, and the share found in the prefix cache.",
        "input_tokens",
    ),
    Column("Tokens out", "The mean length of an answer, and the tokens each second.", "output_tokens"),
)
_TENANT = Column("Tenant", "The fairness ID that its requests carry.", "tenant")


@dataclass(frozen=True, slots=True)
class Heading:
    column: Column
    sort: str = ""
    """The order that its link leads to."""
    link: str = ""
    sorted: str = ""
    """As aria-sort has it."""


@dataclass(frozen=True, slots=True)
class TenantRow:
    """One tenant in one pool."""

    pool: Assessment
    usage: Usage
    at: float | None

    @property
    def pool_url(self) -> str:
        return addresses.pool_url(self.pool.facts.key, self.at)

    @property
    def bands(self) -> str:
        names = {band.priority: band.band.name for band in self.pool.status.bands}
        return ", ".join(names.get(priority, f"priority {priority}") for priority in self.usage.priorities)

    @property
    def change(self) -> str:
        """How its rate compares with the usual one, if the difference is marked."""
        multiple = self.usage.times_usual
        if self.usage.trend is None:
            return ""
        if multiple is None:
            return "new"
        if self.usage.trend == "down":
            return f"{words.share(multiple)} of usual"
        return f"{multiple:,.0f}× usual" if multiple >= _LARGE_MULTIPLE else f"{multiple:.1f}× usual"

    @property
    def losses(self) -> list[str]:
        return losses_in_words(self.usage.outcomes)

    @property
    def standing(self) -> Standing:
        return standing.judge(self.usage, self.pool)

    @property
    def known_at(self) -> float | None:
        """When its finding was last seen to hold; None if it is current."""
        finding = self.standing.finding
        return self.pool.last_known.get(finding.code) if finding else None


def losses_in_words(outcomes: Outcomes) -> list[str]:
    """A share of the answers is taken for errors, so a count may be a fraction."""
    losses = outcomes.losses.items()
    return [f"{count:,.0f} {OUTCOME_WORDS.get(outcome, outcome)}" for outcome, count in losses if round(count)]


def pool_table(report: Report, selection: Selection, query: QueryDict, at: float | None) -> dict[str, object]:
    """The context of a pool's table. Its links keep the rest of the page's query."""
    page = selection.page_among(report.total)
    pages = selection.pages(report.total)
    return {
        "report": report,
        "rows": [TenantRow(report.pool, usage, at) for usage in report.usages],
        "headings": [_heading(column, selection, query) for column in (_TENANT, *FIGURES)],
        "problems": _problems([report]),
        "search": selection.search,
        "page": page,
        "pages": pages,
        "previous": _link(query, page=str(page - 1)) if page > 1 else "",
        "next": _link(query, page=str(page + 1)) if page < pages else "",
        "at": at,
    }


def tenant_page(tenant: Tenant, at: float | None) -> dict[str, object]:
    rows = [TenantRow(report.pool, usage, at) for report in tenant.reports for usage in report.usages]
    uncounted = [report.pool.facts.key for report in tenant.reports if not report.usages]
    periods = {(report.usual.start, report.usual.end) for report in tenant.reports if report.usual}
    return {
        "rows": rows,
        "troubled": _troubled(rows),
        "headings": [Heading(column) for column in FIGURES],
        "problems": _problems(tenant.reports),
        "unseen": not_covered([*uncounted, *tenant.unseen], tenant.unseen_clusters),
        "is_found": bool(tenant.reports),
        "is_active": any(row.usage.is_active for row in rows),
        "until": max((report.until for report in tenant.reports if report.until), default=None),
        "stretch": next(iter(periods)) if len(periods) == 1 else None,
        "has_usual": bool(periods),
    }


def _troubled(rows: Sequence[TenantRow]) -> list[TenantRow]:
    """Every pool with a crowding, and the few others where it is worst off. The table has them all."""
    crowding = [row for row in rows if row.standing.part]
    hurt = [row for row in rows if row.standing.is_hurt and not row.standing.part]
    return [*crowding, *hurt[:_MOST_EXPLAINED]]


def _heading(column: Column, selection: Selection, query: QueryDict) -> Heading:
    order = selection.order
    sort = str(order.after_choosing(column.sort))
    link = _link(query, sort=sort, page="")
    if order.column != column.sort:
        return Heading(column, sort, link)
    return Heading(column, sort, link, "descending" if order.descending else "ascending")


def _link(query: QueryDict, **changes: str) -> str:
    """The query with some parameters changed. An empty value removes one."""
    changed = query.copy()
    for name, value in changes.items():
        changed.setlist(name, [value] if value else [])
    return f"?{changed.urlencode(safe=':')}"


def _problems(reports: Sequence[Report]) -> list[str]:
    return list(dict.fromkeys(words.sentence(problem) for report in reports for problem in report.problems))
