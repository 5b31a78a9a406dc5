"""One incident as Markdown, to paste into a postmortem."""

from dashboard import times
from dashboard.display import headline
from dashboard.display.addresses import as_markdown_text
from dashboard.review import wording
from flowcontrol import tenant_ids, words
from flowcontrol.review.incidents import Incident

_MOST_TENANTS = 10


def markdown(incident: Incident, link: str) -> str:
    began = f"{'before ' if incident.began_earlier else ''}{times.iso(incident.start)}"
    ended = (
        times.iso(incident.end)
        if incident.end
        else f"not yet, as far as is known; last seen at {times.iso(incident.last_seen)}"
    )
    lines = [
        f"**{as_markdown_text(str(incident.key))}: {incident.severity} incident**",
        "",
        f"**Impact:** {as_markdown_text(wording.impact(incident))}",
        "",
        f"- Began: {began}",
        f"- Ended: {ended}",
        f"- Lasted: {wording.length(incident)}",
        *_losses(incident),
        "",
        *_causes(incident),
    ]
    if change := incident.change:
        lines.append(f"- The change before it, at {times.iso(change.time)}: {as_markdown_text(change.text)}")
    return "\n".join([*lines, "", link, ""])


def _losses(incident: Incident) -> list[str]:
    if incident.lost is None:
        return ["- Requests lost: not known"]
    lines = [f"- Requests lost: {wording.lost(incident)}"]
    if bands := incident.lost_by_band:
        each = (f"{wording.band(priority).lower()}: {lost:,.0f}" for priority, lost in bands.items())
        lines.append(f"  - By band: {'; '.join(each)}")
    if tenants := incident.lost_by_tenant:
        each = (f"{as_markdown_text(tenant_ids.name(tenant))}: {lost:,.0f}" for tenant, lost in tenants.items())
        lines.append(f"  - By tenant: {words.listing(each, _MOST_TENANTS)}")
    return lines


def _causes(incident: Incident) -> list[str]:
    lines = ["**Cause**", ""]
    lines += [f"- Why: {as_markdown_text(headline.cause(moved))}" for moved in incident.why.causes]
    if cause := incident.cause:
        lines.append(f"- `{cause.code}`, as of {times.iso(incident.worst_at)}: {as_markdown_text(cause.summary)}")
    else:
        lines.append("- No finding explains it.")
    if len(incident.findings) > 1:
        lines.append(f"- Findings: {', '.join(f'`{code}`' for code in incident.findings)}")
    return lines
