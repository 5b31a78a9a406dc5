"""The candidate as a diff, and as files to apply."""

from dataclasses import replace

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from flowcontrol.diagnosis import kubectl, ownership
from flowcontrol.history import changes
from flowcontrol.whatif import verdicts
from flowcontrol.whatif.export import destination, patches
from flowcontrol.whatif.export.patches import File
from flowcontrol.whatif.scenario import Comparison


def context(panel: Panel) -> Context:
    return of_comparison(panel.comparison, panel)


def of_comparison(comparison: Comparison, panel: Panel) -> Context:
    if comparison.candidate.config.errors:
        return {"problem": comparison.candidate.config.errors[0]}
    candidate = destination.candidate(comparison)
    current_text = comparison.current_text or ""
    extent = destination.extent(comparison)

    setup = panel.pool.status.setup if panel.pool else None
    namespace = panel.pool.facts.namespace if panel.pool else ""
    source = setup.source if setup else None
    target = destination.choose(comparison.scenario.origin, source, namespace, panel.baseline.build)
    files = []
    if extent == "whole":
        files = patches.files(candidate.text, current_text, target.place, target.values)
        files.append(File("Whole config", candidate.text))
    elif extent != "hidden":
        files = [File(f"Edited {extent}", candidate.text)]
    managed = _who_manages_the_config(panel)
    if managed:
        files = [replace(file, command="") for file in files]
    elif panel.pool:
        files = [replace(file, command=kubectl.in_cluster_of(panel.pool.facts, file.command)) for file in files]
    return {
        "prefix": "export",
        "managed": managed,
        "diff": changes.diff(current_text, candidate.text, ("current", "candidate")),
        "hazards": verdicts.hazards(comparison),
        "needs": verdicts.needs(comparison),
        "has_pending_edit": setup is not None and setup.pending_text is not None,
        "is_restyled": candidate.is_restyled,
        "extent": extent,
        "target": target,
        "files": [(file, _verbatim(file.text)) for file in files],
    }


def _who_manages_the_config(panel: Panel) -> str:
    if panel.pool is None:
        return ""
    return ownership.where_to_change(panel.pool.facts, ownership.holder_of_config(panel.pool.status.setup))


def _verbatim(text: str) -> SafeString:
    """A browser drops carriage returns, and a line break that comes first in a <pre>."""
    escaped = escape(text).replace("\r", "&#13;")
    return mark_safe("\n" + escaped if text.startswith("\n") else escaped)
