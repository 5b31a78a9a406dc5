"""The fleet as `poolwatch status` prints it."""

from dashboard.display import commands, headline, imports
from dashboard.display.figures import or_unknown
from dashboard.snapshot import Fleet
from flowcontrol import words
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.diagnosis.status import BandStatus, Status
from flowcontrol.management import terminal
from pools.management.base import plain

_COLUMNS = ("Pool", "State", "Saturation", "Endpoints", "Policy", "Bands: ceiling, state, queued, dispatched")


def show(fleet: Fleet) -> None:
    """Prints a table of the pools, the imports, and then each pool's findings and notes."""
    console = terminal.console()
    pools = [fleet.pools[key] for key in sorted(fleet.pools)]
    console.print(terminal.table(_COLUMNS, map(_row, pools)) if pools else "No InferencePools were found.")
    for imported in imports.imported_pools(fleet, fleet):
        exporters = words.listing(imported.found.exporters) or "no cluster that is reported"
        console.print(plain(f"{imported.key} is imported from {exporters}."), soft_wrap=True)
    for pool in pools:
        paragraphs = [f"  impact: {impact}"] if (impact := headline.impact_of(pool)) else []
        paragraphs += [f"  why: {headline.cause(cause)}" for cause in pool.why.causes]
        paragraphs += [_finding(pool, finding) for finding in pool.findings]
        paragraphs += [f"  unknown: {unknown}" for unknown in pool.unknowns]
        paragraphs += [f"  note: {doubt}" for doubt in pool.status.setup.doubts]
        if paragraphs:
            console.print(f"\n{plain(pool.facts.key)}", style="bold")
        for paragraph in paragraphs:
            console.print(plain(paragraph), soft_wrap=True)


def _row(pool: Assessment) -> tuple[object, ...]:
    status = pool.status
    bands = "\n".join(_band(band) for band in status.bands)
    return (
        str(pool.facts.key),
        headline.state(pool),
        _saturation(status),
        status.endpoints,
        headline.policy_name(status),
        bands or None,
    )


def _saturation(status: Status) -> str | None:
    level = terminal.level(status.saturation)
    if level and not status.fresh:
        return f"{level} (old)"
    return level


def _band(band: BandStatus) -> str:
    ceiling = or_unknown(words.level, band.gate.ceiling)
    queued = or_unknown(str, band.queued)
    dispatched = or_unknown(words.rate, band.dispatch_rate)
    return f"{band.priority:>4}: {ceiling} {band.gate.state}, {queued}, {dispatched}"


def _finding(pool: Assessment, finding: Finding) -> str:
    heading = f"{finding.severity} {finding.code}"
    if since := headline.since(finding.since):
        heading += f" {since}"
    if last_known := headline.last_known(pool, finding):
        heading += f", {last_known}"
    if finding.caused_by:
        # The advice belongs to the cause, which is printed above.
        return f"    -> {heading}: {finding.summary}"
    if headline.repeats_step(pool, finding):
        return f"  {heading}: {finding.summary}\n    The next step is as above."
    lines = [f"  {heading}: {finding.summary}"]
    for title, action in actions.of(pool, finding):
        lines.append(f"    {title}: {commands.runnable(action.text)} {action.caution}".rstrip())
        # A manifest's lines must stay as they are, to be pasted.
        lines += f"    $ {action.command}".split("\n") if action.command else []
    return "\n".join(lines)
