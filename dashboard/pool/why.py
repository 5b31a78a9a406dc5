"""Why a pool got worse, as sentences and a picture of before and now."""

from dataclasses import dataclass

from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import Cause, Figure

# A bar of nothing would look like a missing figure.
_THINNEST_PERCENT = 2


@dataclass(frozen=True, slots=True)
class Bars:
    """One figure, with the lengths of its two bars in percent of the longer."""

    figure: Figure
    before_percent: float
    now_percent: float


def context(pool: Assessment) -> dict[str, object]:
    # With no past to compare it with, a slow pod's cause says only what its finding does.
    causes = pool.why.causes if pool.why.calm else ()
    return {
        "why": pool.why,
        "causes": [(cause, _tenant(cause)) for cause in causes],
        "bars": [_bars(figure) for figure in pool.why.figures if figure.has_moved],
    }


def _tenant(cause: Cause) -> str | None:
    return cause.subject if cause.kind in ("more-requests", "longer-requests", "cache-missed") else None


def _bars(figure: Figure) -> Bars:
    longer = max(figure.before, figure.now) or 1
    return Bars(
        figure,
        before_percent=round(max(_THINNEST_PERCENT, 100 * figure.before / longer)),
        now_percent=round(max(_THINNEST_PERCENT, 100 * figure.now / longer)),
    )
