"""A forecast as the commands print it."""

from collections.abc import Callable, Mapping

from rich.console import Console

from flowcontrol import words
from flowcontrol.forecast.outcomes import BandForecast, Forecast, Spread
from flowcontrol.forecast.simulator import NOT_MODELLED
from flowcontrol.management import terminal
from pools.management.base import plain

_Columns = Mapping[str, tuple[str, Callable[[float], str]]]
_Figures = Mapping[str, Spread | None]
_QUEUE_COLUMNS: _Columns = {
    "Sent": ("sent", "{:,.0f}".format),
    "Throughput": ("throughput", words.rate),
    "Refused": ("refused_share", words.share),
    "Expired": ("expired_share", words.share),
    "Lost": ("lost_share", words.share),
    "Wait p50": ("wait_p50", words.duration),
    "Wait p99": ("wait_p99", words.duration),
    "Engine wait": ("engine_wait_mean", words.duration),
}
_CALLER_COLUMNS: _Columns = {
    "Served": ("served_per_second", words.rate),
    "TTFT mean": ("ttft_mean", words.duration),
    "TTFT p95": ("ttft_p95", words.duration),
    "Latency mean": ("latency_mean", words.duration),
}


def as_json(result: Forecast) -> dict[str, object]:
    return {
        "bands": [_band_as_json(band) for band in result.bands],
        "seeds": result.seeds,
        "engine": result.caveats.engine,
        "beyond_measured": result.caveats.beyond_measured,
        "assumptions": result.caveats.assumptions,
        "not_modelled": NOT_MODELLED,
    }


def _band_as_json(band: BandForecast) -> dict[str, object]:
    tenants = [{"tenant": tenant, **_figures_as_json(figures)} for tenant, figures in band.tenants.items()]
    return {"priority": band.priority, **_figures_as_json(band.figures), "tenants": tenants}


def _figures_as_json(figures: _Figures) -> dict[str, object]:
    spread = {name: [each.low, each.high] for name, each in figures.items() if each}
    ranges = {name: [each.least, each.most] for name, each in figures.items() if each}
    means = {name: each.mean if each else None for name, each in figures.items()}
    return {**means, "sent": round(means["sent"] or 0), "spread": spread, "range": ranges}


def show(result: Forecast, out: Console) -> None:
    queue_rows = [[band.priority, *_cells(band.figures, _QUEUE_COLUMNS)] for band in result.bands]
    out.print(terminal.table(["Priority", *_QUEUE_COLUMNS], queue_rows))
    out.print()
    caller_rows = [row for band in result.bands for row in _caller_rows(band)]
    out.print(terminal.table(["Priority", "Tenant", *_CALLER_COLUMNS], caller_rows))
    out.print()
    for band in result.bands:
        if stranded := band.mean("stranded_share"):
            out.print(
                f"{words.share(stranded)} of priority {band.priority} would wait for ever: "
                "it has no TTL and is never released."
            )
    out.print(f"Simulated: the mean of {words.count(result.seeds, 'run')}, and its range from chance and doubt.")
    caveats = result.caveats
    out.print(caveats.engine_summary)
    for sentence in caveats.beyond_measured:
        out.print(sentence, style="yellow")
    for sentence in caveats.assumptions:
        out.print(plain(sentence))


def _caller_rows(band: BandForecast) -> list[list[object]]:
    """The whole band, and then its tenants if it has several."""
    rows: list[list[object]] = [[band.priority, "all", *_cells(band.figures, _CALLER_COLUMNS)]]
    if len(band.tenants) > 1:
        for tenant, figures in band.tenants.items():
            rows.append(["", tenant or "(none)", *_cells(figures, _CALLER_COLUMNS)])
    return rows


def _cells(figures: _Figures, columns: _Columns) -> list[str | None]:
    return [_cell(figures[name], format_) for name, format_ in columns.values()]


def _cell(spread: Spread | None, format_: Callable[[float], str]) -> str | None:
    """The mean, with its range below it where that shows."""
    if spread is None:
        return None
    if format_(spread.least) == format_(spread.most):
        return format_(spread.mean)
    return f"{format_(spread.mean)}\n{format_(spread.least)} to {format_(spread.most)}"
