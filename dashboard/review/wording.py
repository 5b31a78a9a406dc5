"""Incidents in words, for the pages, the postmortem and the command."""

from dashboard.review.incident_scan import IncidentReport
from flowcontrol import spans, words
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.review.incidents import Incident


def tally(report: IncidentReport) -> str:
    """Such as "3 incidents in 2 of 40 pools"."""
    pools = words.count(len(report.seen), "pool")
    if not report.incidents and report.problems:
        return "Whether there were incidents is not known"
    if not report.incidents and not report.seen:
        return "There is no pool to review here"
    if not report.incidents:
        return f"No incident was found in {pools}"
    harmed = len({incident.key for incident in report.incidents})
    return f"{words.count(len(report.incidents), 'incident')} in {harmed} of {pools}"


def blind_spots(report: IncidentReport) -> str:
    """Where a lack of incidents says nothing. Empty if every pool was seen throughout."""
    unseen = [key for key, seen in report.seen.items() if not seen]
    partly = [
        key
        for key, seen in report.seen.items()
        if seen and not spans.is_most_of(spans.seconds(seen), report.lifetime(key).seconds)
    ]
    clauses = []
    if unseen:
        clauses.append(f"no series of {words.listing(unseen)}")
    if partly:
        clauses.append(f"only a part of this range for {words.listing(partly)}")
    return f"Prometheus gave {', and '.join(clauses)}, so incidents may be missing there." if clauses else ""


def none_found(report: IncidentReport) -> str:
    """For one pool that has no incident."""
    seconds = sum(map(spans.seconds, report.seen.values()))
    if not seconds:
        return "Not known: Prometheus holds no series of this pool."
    unseen = sum(report.lifetime(key).seconds for key in report.seen) - seconds
    if spans.is_most_of(seconds, seconds + unseen):
        return "None was found."
    return f"None was found, but Prometheus has no series for {words.duration(unseen)} of that time."


def length(incident: Incident) -> str:
    seconds = words.duration(round(incident.period.seconds))
    text = f"over {seconds}" if incident.began_earlier else seconds
    if incident.is_out_of_sight:
        return f"{text}, then not seen"
    return f"{text}, not over" if incident.lasts else text


def lost(incident: Incident) -> str:
    if incident.lost is None:
        return words.UNKNOWN
    return f"at least {incident.lost:,.0f}" if incident.has_gaps and incident.lost else f"{incident.lost:,.0f}"


def impact(incident: Incident) -> str:
    """What it cost callers."""
    if incident.lost:
        failed = f"{words.count(incident.lost, 'request')} {'have failed so far' if incident.lasts else 'failed'}."
        return f"At least {failed}" if incident.has_gaps else failed
    if incident.cause and incident.cause.impact:
        return incident.cause.impact
    return "What it cost callers is not known." if incident.lost is None else "No request failed."


def at_its_worst(incident: Incident) -> str:
    """Empty if `impact` has said it."""
    return incident.cause.impact if incident.cause and incident.lost else ""


def reason(incident: Incident) -> str:
    """One sentence: why the pool got worse or, failing that, what was wrong."""
    if incident.why.causes:
        return incident.why.causes[0].summary
    if cause := incident.cause:
        rule = RULES.get(cause.code)
        return rule.past if rule and rule.past and not incident.lasts else cause.summary
    return "The cause is not known." if incident.is_examined else "The cause is being worked out…"


def band(priority: int | None) -> str:
    return "No priority given" if priority is None else f"Priority {priority}"
