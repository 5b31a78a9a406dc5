"""How requests ended, as every part of the API gives it."""

from flowcontrol.measures.outcomes import Outcomes


def counts(last_minute: Outcomes) -> dict[str, object]:
    """The counts are null if nothing is known."""
    known = {
        "ended_last_minute": round(last_minute.ended),
        "served_last_minute": round(last_minute.served),
        "lost_last_minute": round(last_minute.lost),
        "lost_share": last_minute.lost_share,
        "outcomes_last_minute": {name: round(count) for name, count in last_minute.by_outcome.items() if round(count)},
    }
    return dict(known) if last_minute.seconds else dict.fromkeys(known)
