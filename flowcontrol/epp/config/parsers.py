"""The parsers that a config selects for the bodies of requests."""

from collections.abc import Mapping
from typing import Any

from flowcontrol.epp.builds import terms
from flowcontrol.epp.config import plugins
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Report

_OPENAI = "openai-parser"
_PASSTHROUGH = "passthrough-parser"
_DEFAULTS = (_OPENAI, "anthropic-parser", "vllmhttp-parser")


def read(fields: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> dict[str, Plugin]:
    """Checks the references, and returns the parsers that the EPP adds by itself."""
    references = _references(fields)
    if not references:
        for name in declared.keys() & _DEFAULTS:
            plugins.resolve(declared, name, "parser", report, declared[name].path)
        adds_passthrough = any(build.passes_other_paths_through for build in report.candidates)
        return plugins.by_default([*_DEFAULTS, _PASSTHROUGH] if adds_passthrough else _DEFAULTS)
    added: dict[str, Plugin] = {}
    for path, name in references.items():
        # The EPP takes a name that no entry has for a type, and creates a plugin of that type.
        is_a_type = name not in declared and name.endswith("-parser")
        if not is_a_type:
            plugins.resolve(declared, name, "parser", report, path)
            continue
        plugins.check_type(name, report, path)
        added |= plugins.by_default([name])
        if name != _OPENAI:
            older = report.where(lambda build: terms.key("requestHandler") not in build.terms)
            plugins.find(declared, name, older, path)
    return added


def _references(fields: Mapping[str, Any]) -> dict[Path, str]:
    listed = fields.get("requestHandler", {}).get("parsers", ())
    if not listed and "parser" in fields:
        return {("parser", "pluginRef"): fields["parser"].get("pluginRef", "")}
    return {
        ("requestHandler", "parsers", index, "pluginRef"): each.get("pluginRef", "")
        for index, each in enumerate(listed)
    }
