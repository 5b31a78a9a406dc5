"""The `parameters` of one plugin, checked against its model."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from flowcontrol.epp import builds
from flowcontrol.epp.builds import terms
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.problems import Report
from flowcontrol.policies import UsageLimitPolicy
from flowcontrol.policies.base import Parameters
from pools.errors import validation_message


def parse(type_name: str, model: type[Parameters], written: Any, report: Report, path: Path) -> Parameters | None:
    """The checked parameters. None if they are wrong, or are a policy's and hold something not understood."""
    if not isinstance(written, dict):
        report.error(path, "parameters must be a mapping")
        return None
    drops_unknown = report.build is not None and report.build.drops_unknown_parameters
    usable = {}
    for key, value in written.items():
        here = (*path, key)
        name = _name_in_model(model, key)
        if drops_unknown and not _is_known_to_build(type_name, name, report):
            report.note(here, "this build drops the unknown parameter silently")
        elif name is None:
            known = [field.alias or name for name, field in model.model_fields.items()]
            report.maybe_misspelt(here, "this parameter", key, known)
        elif report.check(terms.parameter(type_name, name), here, "this parameter"):
            usable[key] = value
            if isinstance(value, str):
                report.check(terms.parameter_value(type_name, name, value), here, f"the value {value}")
    try:
        parsed = model.model_validate(usable)
    except ValidationError as failure:
        for error in failure.errors():
            _report_invalid(error, report, path)
        return None
    # An unknown parameter may change what a policy computes, so its ceilings are unknown too.
    is_understood = drops_unknown or len(usable) == len(written)
    if isinstance(parsed, UsageLimitPolicy) and not is_understood:
        return None
    return parsed


def _name_in_model(model: type[Parameters], key: str) -> str | None:
    """The model's spelling of a key. Go matches these keys in any letter case."""
    for field in model.model_fields.values():
        if str(field.alias).lower() == key.lower():
            return str(field.alias)
    takes_any_key = model.model_config.get("extra") == "allow"
    return key if takes_any_key else None


def _is_known_to_build(type_name: str, name: str | None, report: Report) -> bool:
    if name is None or report.build is None:
        return False
    return builds.support(report.build, terms.parameter(type_name, name)) == "yes"


def _report_invalid(error: ErrorDetails, report: Report, path: Path) -> None:
    here = (*path, *error["loc"])
    given = repr(error["input"])[:80]
    if error["type"] == "literal_error" and isinstance(error["input"], str):
        report.never_seen(here, f"the value {given} ({error['msg'].lower()})")
    elif error["type"] == "extra_forbidden":
        report.never_seen(here, "this parameter")
    elif error["type"] in ("value_error", "missing"):
        report.error(here, validation_message(error))
    else:
        report.error(here, f"{error['msg'].removeprefix('Input ')}, not {given}")
