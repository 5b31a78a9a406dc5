"""What the tables of the Latency and Endpoints tabs show, with each column formatted alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from dashboard.display.figures import by_row, duration_column, rate_column
from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history.latency import figures, tables
from flowcontrol.history.latency.series import Instant
from flowcontrol.history.latency.tables import BandRow
from flowcontrol.measures.outcomes import FAILED, MISTAKEN

_STAGES = ("wait", "queue", "prefill")
_BAR_WIDTH = 100
_MINUTE = 60


@dataclass(frozen=True, slots=True)
class Segment:
    """One stage's part of a band's bar."""

    stage: str
    x: float
    width: float


@dataclass(frozen=True, slots=True)
class Band:
    name: str
    row: BandRow
    texts: Mapping[str, str]
    bar: list[Segment]


def of_bands(pool: Assessment, instant: Instant) -> dict[str, object]:
    setup = pool.status.setup
    has_queue = setup.flow_control != "off"
    rows = tables.bands(instant, setup.priorities, pool.status.bands, has_queue=has_queue)
    by_column = {stage: duration_column([row.stages[place] for row in rows]) for place, stage in enumerate(_STAGES)}
    by_column |= {
        "total": duration_column([row.total for row in rows]),
        "first_token": duration_column([row.times.first_token.mean for row in rows]),
        "duration": duration_column([row.times.duration.mean for row in rows]),
        "chunk_gap": duration_column([row.times.chunk_gap.mean for row in rows]),
    }
    names = {band.priority: band.name for band in setup.bands}
    longest = max((row.total or 0 for row in rows), default=0)
    bands = [
        Band(_band_name(row.priority, names), row, texts, _bar(row, longest))
        for row, texts in zip(rows, by_row(by_column), strict=True)
    ]
    engines = figures.of_pool(instant)
    return {
        "bands": bands,
        # Some builds give the wait for each band, and the whole request only for all together.
        "staged": [band for band in bands if band.row.priority is not None or band.row.stages[0] is not None],
        "engines": engines,
        "has_queue": has_queue,
        "has_errors": pool.status.last_minute.count((FAILED, MISTAKEN)) >= 1,
        "has_chunks": any(row.times.chunk_gap.mean for row in rows),
        "has_bars": longest > 0,
        "engines_report": bool(instant.servers),
        "unreported": _unreported(pool, instant),
        "is_disaggregated": any(not server.answers for server in instant.servers),
    }


def of_pods(pool: Assessment, instant: Instant) -> dict[str, object]:
    rows = tables.pods(instant, pool.facts.pods or (), pool.token_seconds)
    times = [row.times for row in rows]
    by_column = {
        "queue": duration_column([each.queue for each in times]),
        "prefill": duration_column([each.prefill for each in times]),
        "first_token": duration_column([each.first_token.mean for each in times]),
        "token_gap": duration_column([each.token_gap.mean for each in times]),
        "prompt_tokens": rate_column([each.prompt_tokens for each in times]),
        "output_tokens": rate_column([each.output_tokens for each in times]),
        "preemptions": [_each_minute(each.preemptions) for each in times],
        "transfer": duration_column([each.transfer for each in times]),
    }
    return {
        "roles": figures.of_roles(instant),
        "split_share": figures.split_share(instant),
        "cache_hit_share": figures.of_pool(instant).cache_hit_share,
        "has_transfers": any(each.transfer or each.failed_transfers for each in times),
        "pods": list(zip(rows, by_row(by_column), strict=True)),
        "engines_report": bool(instant.servers),
        "has_percentiles": any(each.first_token.p95 or each.token_gap.p95 for each in times),
        "has_derived_prefill": any(each.prefill_is_derived for each in times),
        "lacks_first_token": any(each.lacks_first_token for each in times),
        "has_multi_token_steps": any(each.has_multi_token_steps for each in times),
    }


def _band_name(priority: int | None, names: Mapping[int, str]) -> str:
    if priority is None:
        return "All bands together"
    return names.get(priority, f"priority {priority}")


def _bar(row: BandRow, longest: float) -> list[Segment]:
    """A band's bar. It is empty unless every stage is known, as a part would pass for the whole."""
    if not row.total:
        return []
    segments = []
    x = 0.0
    for stage, seconds in zip(_STAGES, row.stages, strict=True):
        width = _BAR_WIDTH * (seconds or 0) / longest
        segments.append(Segment(stage, round(x, 2), round(width, 2)))
        x += width
    return segments


def _unreported(pool: Assessment, instant: Instant) -> int:
    """How many Ready pods the engines' figures leave out."""
    reporting = {server.name for server in instant.servers}
    return sum(1 for pod in pool.facts.pods or () if pod.ready and pod.name not in reporting)


def _each_minute(per_second: float | None) -> str:
    return words.UNKNOWN if per_second is None else f"{per_second * _MINUTE:,.1f}/min"
