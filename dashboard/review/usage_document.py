"""The JSON of usage, for the API and the command. Keys may be added, never renamed; null means not known."""

from django.conf import settings

from dashboard.review import document
from dashboard.review.document import Json
from dashboard.review.usage_scan import Line, UsageReport
from flowcontrol.review.usage.amounts import UNATTRIBUTED, UNOBSERVED, Amounts
from pools.errors import Unavailable

_HOURS_DECIMALS = 6


def of_report(report: UsageReport) -> Json:
    """Raises Unavailable if any part could not be read, since a bill with a hole looks like a small one."""
    if report.problems:
        raise Unavailable(f"usage cannot be added up: {'; '.join(report.problems)}")
    pools = [document.names(key) | {"observed_seconds": round(seen)} for key, seen in report.seen_seconds.items()]
    return {"usage": list(map(row, report.lines)), **document.of_span(report.span), "pools": pools}


def row(line: Line) -> Json:
    named = document.names(line.key) | {"owner": line.owner or None, "tenant": line.user.tenant, "kind": line.user.kind}
    return named | figures(line.total, is_uncounted=is_uncounted(line))


def is_uncounted(line: Line) -> bool:
    """Pods that were busy while the EPP counted no request had callers who went round it."""
    counted = line.total.requests, line.total.lost, line.total.input
    return line.user == UNOBSERVED or (line.user == UNATTRIBUTED and not any(counted))


def figures(total: Amounts, *, is_uncounted: bool) -> Json:
    price = settings.GPU_HOUR_PRICE
    counts = {
        "requests": total.requests,
        "lost": total.lost,
        "input_tokens": total.input_tokens,
        "cached_tokens": total.cached_tokens,
        "output_tokens": total.output_tokens,
        "unmetered_requests": total.unmetered,
    }
    times = {
        "gpu_hours": total.gpu_hours,
        "pod_hours": total.pod_hours,
        "cost": total.cost(price),
        "cost_per_million_tokens": total.cost_per_million_tokens(price),
    }
    has_no_pods = is_uncounted and not total.pod_seconds
    return {name: None if is_uncounted or count is None else round(count) for name, count in counts.items()} | {
        name: None if has_no_pods or figure is None else round(figure, _HOURS_DECIMALS)
        for name, figure in times.items()
    }
