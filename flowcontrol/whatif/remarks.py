"""What a reader must be told about how a config was taken, since the form does not show it."""

from flowcontrol.whatif.scenario import Comparison


def on_config(comparison: Comparison) -> list[str]:
    remarks = []
    origin = comparison.scenario.origin
    if origin and origin.why_unused:
        selects = origin.is_helm_text and not origin.is_given_twice
        remedy = f" An export's values select {origin.file_name}." if selects else ""
        remarks.append(f"In the loaded values, {origin.why_unused}.{remedy}")
    if comparison.merged:
        remarks.append("The loaded text has no kind, so it is taken as a fragment and merged into the pool's config.")
    if remark := _on_gate(comparison):
        remarks.append(remark)
    return remarks


def _on_gate(comparison: Comparison) -> str:
    if comparison.base.gate or not comparison.base.readable or comparison.scenario.enable:
        return ""
    if comparison.candidate.config.gate:
        return "The flowControl feature gate is off in this config. Your edit needs it, so the candidate turns it on."
    if comparison.current.config.gate:
        return "The flowControl feature gate is off in this config, so applying it would turn flow control off."
    return "The flowControl feature gate is off in this config, so no policy or queue limit in it applies."
