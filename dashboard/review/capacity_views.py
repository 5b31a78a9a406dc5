"""Each pool's use, accelerators and size over a range, as a page, a CSV and JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode

from django.http import HttpResponse, JsonResponse
from django.urls import reverse
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.display import drawing
from dashboard.display.figures import or_unknown
from dashboard.review import capacity, document, pages, running, spreadsheet
from dashboard.review.capacity import PoolCapacity
from dashboard.review.spreadsheet import Cell
from dashboard.whatif.runner import forecasts_of
from flowcontrol import spans, words
from flowcontrol.review.capacity import VERDICTS, Verdict, accelerators, members
from flowcontrol.review.usage.gpu_time import is_gpu
from flowcontrol.spans import Span

_TONES: dict[Verdict, str] = {"must grow": "critical", "could shrink": "info", "keep": "ok", "not sized": "unknown"}
_COLUMNS = (
    *("cluster", "namespace", "name", "observed_seconds", "saturation_mean", "saturation_peak", "share_of_time_gated"),
    *("pods", "gpus", "accelerators", "verdict", "pods_advised", "reason", "busiest_from", "busiest_to"),
    "headroom",
)


@dataclass(frozen=True, slots=True)
class CapacityRow:
    capacity: PoolCapacity
    span: Span

    @property
    def url(self) -> str:
        return pages.pool_url(self.capacity.pool.facts.key, self.span)

    @property
    def is_partly_seen(self) -> bool:
        seen = self.capacity.used.seen_seconds
        return bool(seen) and not spans.is_most_of_its_life(self.span, self.capacity.pool.facts.created, seen)

    @property
    def mean(self) -> str:
        return or_unknown("{:.2f}".format, self.capacity.used.mean)

    @property
    def peak(self) -> str:
        return or_unknown("{:.2f}".format, self.capacity.used.peak)

    @property
    def gated(self) -> list[tuple[str, float]]:
        """Each band's name, and the share of the time that it was gated."""
        names = {
            band.priority: band.name for band in self.capacity.pool.status.setup.bands if len(band.objectives) == 1
        }
        shares = self.capacity.used.gated or {}
        return [(names.get(priority, f"priority {priority}"), share) for priority, share in shares.items()]

    @property
    def pods(self) -> int | None:
        facts = self.capacity.pool.facts
        return None if facts.pods is None else len(members(facts))

    @property
    def gpus(self) -> int | None:
        """Whole ones. None if the pods' specs ask for no accelerator, since they may get theirs in another way."""
        asked = accelerators(self.capacity.pool.facts)
        return sum(count for name, count in asked.items() if is_gpu(name)) if asked else None

    @property
    def other_accelerators(self) -> str:
        asked = accelerators(self.capacity.pool.facts) or {}
        return _listed({name: count for name, count in asked.items() if not is_gpu(name)})

    @property
    def gpu_change(self) -> int | None:
        """What the advice would add or free, if the pods are all alike."""
        advice = self.capacity.advice
        kinds = {pod.accelerators for pod in members(self.capacity.pool.facts)}
        if advice is None or advice.pods is None or not self.gpus or not self.pods or len(kinds) != 1:
            return None
        return (advice.pods - self.pods) * self.gpus // self.pods

    @property
    def headroom(self) -> float | None:
        advice = self.capacity.advice
        return advice.headroom.times if advice and advice.headroom else None

    @property
    def drawing(self) -> SafeString:
        return drawing.load(self.capacity.used.load, self.headroom)

    @property
    def tone(self) -> str:
        return _TONES[self.capacity.advice.verdict] if self.capacity.advice else "unknown"

    @property
    def panel_url(self) -> str:
        """On the same traffic, the what-if panel gives the same size."""
        busiest = self.capacity.used.busiest
        if busiest is None:
            return ""
        query = {
            "pool": str(self.capacity.pool.facts.key),
            "from": times.iso(busiest.start),
            "to": times.iso(busiest.end),
        }
        return f"{reverse('what-if')}?{urlencode(query, safe=':/')}"


def _listed(counts: Mapping[str, int]) -> str:
    return words.listing(f"{count} {name}" for name, count in counts.items())


def _attention_first(row: CapacityRow) -> tuple[int, int]:
    verdict = VERDICTS.index(row.capacity.advice.verdict) if row.capacity.advice else len(VERDICTS)
    return verdict, -abs(row.gpu_change or 0)


@require_safe
def page(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    state = pages.so_far(viewer, ("capacity", question), partial(capacity.work, question, forecasts_of(request)))
    context: dict[str, object] = {}
    if report := state.result:
        rows = [CapacityRow(each, report.span) for each in report.pools]
        counts = Counter(each.advice.verdict for each in report.pools if each.advice)
        changes = [row.gpu_change or 0 for row in rows]
        context = {
            # Rows stay put while they are being sized.
            "rows": sorted(rows, key=_attention_first) if state.is_done else rows,
            "counts": [(each, _TONES[each], counts[each]) for each in VERDICTS if counts[each]],
            "gpus_to_add": sum(change for change in changes if change > 0),
            "gpus_to_free": -sum(change for change in changes if change < 0),
        }
    return pages.show(request, "capacity", question, state, context)


@require_safe
def csv(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("capacity", question), partial(capacity.work, question, forecasts_of(request)))
    spreadsheet.check_whole(report.problems)
    rows = (_csv_row(CapacityRow(each, report.span)) for each in report.pools)
    return spreadsheet.download(viewer, "capacity", report.span, _COLUMNS, rows)


@require_safe
def api(request: Request) -> JsonResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("capacity", question), partial(capacity.work, question, forecasts_of(request)))
    rows = (_csv_row(CapacityRow(each, report.span)) for each in report.pools)
    table = document.of_table("capacity", _COLUMNS, rows)
    return JsonResponse(table | document.of_span(report.span, report.problems))


def _csv_row(row: CapacityRow) -> list[Cell]:
    facts, used, advice = row.capacity.pool.facts, row.capacity.used, row.capacity.advice
    return [
        facts.cluster,
        facts.namespace,
        facts.name,
        round(used.seen_seconds),
        *(None if level is None else round(level, 4) for level in (used.mean, used.peak)),
        ", ".join(f"priority {priority}: {share:.4f}" for priority, share in (used.gated or {}).items()),
        row.pods,
        row.gpus,
        _listed(accelerators(facts) or {}),
        *((advice.verdict, advice.pods, " ".join([advice.sentence, *advice.remarks])) if advice else (None,) * 3),
        *(map(times.iso, used.busiest) if used.busiest else (None, None)),
        row.headroom,
    ]
