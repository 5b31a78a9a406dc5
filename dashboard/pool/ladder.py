"""The pool page's ceiling ladder: a rung for each band, and the traffic that belongs to none."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.utils.safestring import SafeString

from dashboard.display import drawing, figures
from flowcontrol import words
from flowcontrol.diagnosis.evidence import autoscaling
from flowcontrol.diagnosis.status import BandStatus, Status
from flowcontrol.history.charts import OUTCOME_WORDS

# Outcomes are counts over the last minute, and are shown as rates.
_COUNTED_SECONDS = 60
_MOVEMENT_WORDS = {"metered": "gated, moving", "starved": "gated, stopped"}
_REASON_WORDS = {
    "implicit": "always there",
    "configured": "in the config",
    "objective": "has an objective",
    "recent requests": "had requests lately",
}


@dataclass(frozen=True, slots=True)
class Rung:
    """One band's row. The notes stand under its state and its losses."""

    band: BandStatus
    state: str
    """The gate's state, or for a gated band with a backlog, whether it is metered or starved."""
    tone: str
    drawing: SafeString
    figures: Mapping[str, str]
    """By column, each formatted as the rest of its column is."""
    state_note: str
    outcomes: list[str]
    """How its requests were lost, the commonest way first."""
    reasons: list[str]
    """Why the band exists."""


@dataclass(frozen=True, slots=True)
class UnbandedTraffic:
    """Traffic that no rung shows: all of it with flow control off, and errors that carry no priority."""

    label: str
    served_per_second: float
    losses: list[str]


def context(status: Status) -> dict[str, object]:
    """What pool/ladder.html needs besides the status."""
    scale = drawing.Scale.fitting(band.gate for band in status.bands)
    rows = zip(status.bands, _figures(status.bands), strict=True)
    return {
        "ruler": drawing.ruler(scale, status.saturation, words.level(status.saturation or 0), status.fresh),
        "rungs": [_rung(band, figures, scale, status) for band, figures in rows],
        "scale_targets": autoscaling.targets(status.facts),
        "unbanded": _unbanded(status),
    }


def _figures(bands: tuple[BandStatus, ...]) -> list[dict[str, str]]:
    by_column = {
        "ceiling": figures.level_column([band.gate.ceiling for band in bands]),
        "room": figures.level_column([band.gate.room for band in bands]),
        "dispatched": figures.rate_column([band.dispatch_rate for band in bands]),
        "lost": figures.rate_column([None if band.lost is None else band.lost / _COUNTED_SECONDS for band in bands]),
        "wait": figures.duration_column([band.wait_mean for band in bands]),
        "latency": figures.duration_column([band.latency_mean for band in bands]),
    }
    return figures.by_row(by_column)


def _rung(band: BandStatus, figures: Mapping[str, str], scale: drawing.Scale, status: Status) -> Rung:
    targets = [target.level for target in autoscaling.targets(status.facts)]
    return Rung(
        band=band,
        state=band.movement or band.gate.state,
        tone="idle" if band.is_gated_idly else band.movement or band.gate.state,
        drawing=drawing.rung(band.gate, scale, status.saturation, status.fresh, targets, status.idle_priorities),
        figures=figures,
        state_note=_state_note(band, status),
        outcomes=[OUTCOME_WORDS.get(outcome, outcome) for outcome in band.last_minute.losses],
        reasons=[_REASON_WORDS.get(reason, reason) for reason in band.band.reasons],
    )


def _state_note(band: BandStatus, status: Status) -> str:
    if band.gate.state == "throttled":
        return f"1 cycle in {band.gate.period}"
    if band.gate.held_by is not None:
        holder = next(each.band for each in status.bands if each.priority == band.gate.held_by)
        return f"gated by {holder.name}"
    if band.movement:
        return _MOVEMENT_WORDS[band.movement]
    return "nothing waits" if band.gate.state == "gated" and band.queued == 0 else ""


def _unbanded(status: Status) -> list[UnbandedTraffic]:
    rows = []
    for priority in status.last_minute.priorities:
        if priority in status.setup.priorities:
            continue
        band = status.last_minute.band(priority)
        label = "All priorities together" if priority is None else f"Priority {priority}"
        losses = [
            f"{words.rate(count / _COUNTED_SECONDS)} {OUTCOME_WORDS.get(outcome, outcome)}"
            for outcome, count in band.losses.items()
        ]
        rows.append(UnbandedTraffic(label, band.dispatched / _COUNTED_SECONDS, losses))
    return rows
