"""The words of a pool's row in the fleet. The search looks through the same ones that the row shows."""

import math
from collections import Counter
from dataclasses import dataclass

from dashboard.display import commands, headline, names
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.status import Status
from flowcontrol.words import UNKNOWN

# A difference this small is an artefact of floating point.
_NOISE = 1e-9


@dataclass(frozen=True, slots=True)
class Wording:
    state: str
    state_note: str
    codes: list[str]
    """Of the pool's findings, the leading one first."""
    impact: str
    reason: str
    action: str
    """The first step, under its heading."""
    saturation: str
    saturation_note: str
    bands: str
    bands_note: str
    policy: str
    first_token: str

    @classmethod
    def from_pool(cls, pool: Assessment) -> "Wording":
        status = pool.status
        leading = headline.leading(pool)
        return cls(
            state=pool.state,
            state_note="last known" if pool.state_known_at else "",
            codes=[finding.code for finding in sorted(pool.findings, key=lambda finding: finding is not leading)],
            reason=headline.with_cause(pool, names.by_name(_reason(pool), status.setup)),
            impact=headline.impact_of(pool),
            action=_action(pool),
            saturation=_saturation(status.saturation),
            saturation_note="stale" if status.sampled_at and not status.fresh else "",
            bands=headline.band_count(status),
            bands_note=_bands_note(status),
            policy=headline.policy_name(status),
            first_token=_at_most(status.first_token_p95),
        )

    def __str__(self) -> str:
        state = [self.state, self.state_note, *self.codes, self.impact, self.reason, self.action]
        return " ".join([*state, self.saturation, self.saturation_note, self.bands, self.bands_note, self.policy])


def _reason(pool: Assessment) -> str:
    """Why the pool is in its state. One that is ok has a reason only if it has a note."""
    if leading := headline.leading(pool):
        return leading.summary
    if pool.state != "unknown":
        return pool.findings[0].summary if pool.findings else ""
    if pool.unknowns:
        return pool.unknowns[0]
    if pool.last_known:
        return f"Poolwatch cannot check now whether {', '.join(pool.last_known)} still holds."
    return headline.gate_sentence(pool.status)


def _action(pool: Assessment) -> str:
    if pool.trouble is None or pool.state_known_at:
        return ""
    heading, action = actions.of(pool, pool.trouble)[0]
    restart = " It needs an EPP restart." if "EPP restart" in action.caution else ""
    return f"{heading}: {names.by_name(commands.runnable(action.text), pool.status.setup)}{restart}"


def _saturation(value: float | None) -> str:
    """The saturation to two decimals, rounded down so that a pool never seems at a ceiling that it is below."""
    if value is None:
        return UNKNOWN
    return f"{math.floor(value * 100 + _NOISE) / 100:.2f}"


def _at_most(bucket: tuple[float, float | None] | None) -> str:
    if bucket is None:
        return UNKNOWN
    low, high = bucket
    return f"> {low:g} s" if high is None else f"≤ {high:g} s"


def _bands_note(status: Status) -> str:
    movements = Counter(band.movement for band in status.bands)
    notes = [f"{movements[movement]} {movement}" for movement in ("starved", "metered") if movements[movement]]
    if status.setup.doubts:
        notes.append("ceilings may be wrong")
    return ", ".join(notes)
