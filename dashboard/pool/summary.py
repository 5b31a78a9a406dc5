"""The incident summary, as Markdown for a chat or a ticket."""

from collections.abc import Sequence

from dashboard import times
from dashboard.display import headline
from dashboard.display.addresses import as_markdown_text
from dashboard.display.figures import or_unknown
from dashboard.snapshot import Sources
from flowcontrol import words
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.diagnosis.status import BandStatus, Status
from flowcontrol.history.timeline import Change

# More would bury the findings in a chat message. The link leads to the rest.
_MOST_CHANGES = 8


def markdown(
    pool: Assessment, sources: Sources, at: float, changes: Sequence[Change], missing_changes: Sequence[str], link: str
) -> str:
    """The impact, its causes and steps, the bands and the latest changes, with a link to the page at that time."""
    impact = headline.impact_of(pool)
    lines = [
        f"**{as_markdown_text(str(pool.facts.key))}: {headline.state(pool)}** at {times.iso(at)}",
        "",
        *([f"**Impact:** {as_markdown_text(impact)}", ""] if impact else []),
        *_why(pool),
    ]
    for finding in pool.findings:
        lines += _finding(pool, finding)
    lines += ["", f"**State:** {as_markdown_text(headline.gate_sentence(pool.status))}", *_outages(sources)]
    for unknown in pool.unknowns:
        lines += ["", f"**Unknown:** {as_markdown_text(unknown)}"]
    lines += _bands(pool.status)
    lines += _changes(changes, missing_changes)
    lines += ["", link, ""]
    return "\n".join(lines).replace("\n\n\n", "\n\n")


def _why(pool: Assessment) -> list[str]:
    if not pool.why.causes:
        return [f"**Why** is not known: {as_markdown_text(pool.why.doubt)}", ""] if pool.why.doubt else []
    lines = [f"**Why:** {' '.join(as_markdown_text(headline.cause(cause)) for cause in pool.why.causes)}"]
    for figure in (each for each in pool.why.figures if each.has_moved):
        lines.append(f"- {figure.label}: {words.figure(figure.before)} before, {words.figure(figure.now)} now")
    return [*lines, ""]


def _outages(sources: Sources) -> list[str]:
    lines = []
    for name, health in (("Kubernetes", sources.kubernetes), ("Prometheus", sources.prometheus)):
        if health.state == "down":
            lines += [
                "",
                f"**{name} cannot be read,** so what it last said stands in: {as_markdown_text(health.detail)}",
            ]
    return lines


def _finding(pool: Assessment, finding: Finding) -> list[str]:
    """A finding's lines. A cause starts a paragraph, and its consequences join that paragraph's list."""
    last_known = headline.last_known(pool, finding)
    if finding.caused_by:
        age = f" ({last_known})" if last_known else ""
        return [f"- `{finding.code}`{age}: {as_markdown_text(finding.summary)}"]
    label = "Note" if finding.severity == "info" else "Cause"
    heading = f"`{finding.code}`, {finding.severity}"
    if began := headline.since(finding.since):
        heading += f", {began}"
    if last_known:
        heading += f", {last_known}"
    lines = ["", f"**{label}** ({heading}): {as_markdown_text(finding.summary)}"]
    for title, action in () if headline.repeats_step(pool, finding) else actions.of(pool, finding):
        lines.append(f"- {title}: {as_markdown_text(action.text)}")
        if action.caution:
            lines.append(f"  - Caution: {as_markdown_text(action.caution)}")
    if finding.tenant:
        lines.append(f"- Tenant {as_markdown_text(finding.tenant)} holds most of the queue.")
    return lines


def _bands(status: Status) -> list[str]:
    if not status.bands:
        return []
    heading = "**Bands**"
    if status.sampled_at and not status.fresh:
        heading += f", as last sampled at {times.iso(status.sampled_at)}"
    return ["", heading, *map(_band, status.bands)]


def _band(band: BandStatus) -> str:
    name = f"Priority {band.priority}"
    if band.band.objectives:
        name += f" ({as_markdown_text(words.listing(band.band.objectives))})"
    figures = [
        band.gate.state,
        f"ceiling {or_unknown(words.level, band.gate.ceiling)}",
        f"{or_unknown(str, band.queued)} queued",
        f"{or_unknown(words.rate, band.dispatch_rate)} dispatched",
        "losses unknown" if band.lost is None else f"{band.lost:.0f} lost in the last minute",
    ]
    return f"- {name}: {', '.join(figures)}"


def _changes(changes: Sequence[Change], missing: Sequence[str]) -> list[str]:
    if not changes and not missing:
        return []
    lines = ["", "**Changes in the hour before**", *(f"- {as_markdown_text(sentence)}" for sentence in missing)]
    for change in changes[:_MOST_CHANGES]:
        lines.append(f"- {times.iso(change.time)} {change.kind}: {as_markdown_text(change.text)}")
    return lines
