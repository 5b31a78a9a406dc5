"""The question that `whatif` and POST /api/v1/what-if share: which bands does this config give?"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from flowcontrol.epp import band_json, builds, gate
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import loader, wrappers
from flowcontrol.epp.config.documents import LimitExceeded, UnreadableText
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Problem
from flowcontrol.epp.gate import Gate
from flowcontrol.forecast.limits import MAX_BANDS
from flowcontrol.policies import PolicyError
from flowcontrol.whatif.scenario import Baseline
from pools import flags
from pools.errors import BadInput, validation_message
from pools.facts import PoolKey

if TYPE_CHECKING:
    # `poolwatch whatif` would otherwise load every rule.
    from flowcontrol.diagnosis.assess import Assessment

Json = dict[str, Any]

_NO_POOL = Baseline(text=None, objectives=())


class SeveralConfigs(BadInput):
    """The text holds several configs, and the message lists them."""


class CannotJudge(BadInput):
    """The text is past one of Poolwatch's own limits, which says nothing of what an EPP would do."""

    def __init__(self, why: object) -> None:
        super().__init__(f"Poolwatch cannot judge this config, though an EPP may accept it: {why}")


class AboutAConfig(BaseModel):
    """What the body of each of the API's questions has."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    pool: str | None = Field(None, pattern=r"^([^/]+/)?[^/]+/[^/]+$")
    cluster: str | None = None
    select: str | int | None = None
    epp: str | None = None

    @field_validator("epp")
    @classmethod
    def _check_build(cls, label: str | None) -> str | None:
        if label is not None and label not in builds.OFFERED:
            raise ValueError(f"give one of {', '.join(builds.OFFERED)}")
        return label

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body, strict=True)
        except ValidationError as failure:
            error = failure.errors()[0]
            where = ".".join(map(str, error["loc"])) or "the body"
            raise BadInput(f"{where}: {validation_message(error)}") from None

    @property
    def pool_key(self) -> PoolKey | None:
        if self.pool is None:
            return None
        key = PoolKey.parse(self.pool)
        return replace(key, cluster=key.cluster or self.cluster or "")

    @property
    def build(self) -> Build | None:
        return builds.OFFERED[self.epp] if self.epp else None


class Check(AboutAConfig):
    """The body of the API's request, which the command fills from its flags."""

    config: str | None = None
    priorities: list[int] | None = Field(None, max_length=MAX_BANDS)
    saturation: float | None = None


def read_config(
    text: str, select: str | None, build: Build | None, gate_flag: str = ""
) -> tuple[Config, list[Problem]]:
    """The config in a file, and its problems with the file's own line numbers. Raises BadInput."""
    try:
        found = wrappers.select(text, select)
    except wrappers.ChoiceNeeded as error:
        raise SeveralConfigs(str(error)) from None
    except UnreadableText as error:
        return unreadable(error)
    config = loader.load(found.text, build, gate_flag)
    if config.past_limit:
        raise CannotJudge(config.past_limit)
    problems = [replace(each, line=each.line + found.lines_before) if each.line else each for each in config.problems]
    if found.note:
        problems.append(Problem("note", found.note))
    problems += [Problem("note", idle_note(plugin)) for plugin in config.idle_policies]
    return config, problems


def is_empty(text: str) -> bool:
    """Whether a file says nothing. An EPP starts on one, but it is far more likely the result of a wrong path."""
    return not any(line.strip() not in ("", "---") and not line.lstrip().startswith("#") for line in text.splitlines())


def idle_note(policy: Plugin) -> str:
    return f"the policy {policy.name} is declared, but nothing refers to it"


def unreadable(error: UnreadableText) -> tuple[Config, list[Problem]]:
    if isinstance(error, LimitExceeded):
        raise CannotJudge(error)
    problem = Problem("error", error.message, error.line)
    return Config((problem,), readable=False), [problem]


def run(asked: Check, pool: Assessment | None = None, pool_text: str | None = None) -> Json:
    """The answer, as the API's JSON. A pool supplies whatever the request leaves out."""
    baseline = Baseline.from_pool(pool, pool_text) if pool else _NO_POOL
    text = baseline.text if asked.config is None else asked.config
    if text is None:
        raise BadInput("give config, the text of a config, or a pool whose config can be read")
    select = str(asked.select or "")
    config, problems = read_config(text, select, asked.build, baseline.gate_flag)
    if asked.build is None and not config.errors:
        problems += _refusals_by_build(text, select)
    return describe(config, problems, asked, baseline)


def describe(config: Config, problems: list[Problem], asked: Check, baseline: Baseline = _NO_POOL) -> Json:
    build = asked.build or baseline.build
    saturation = baseline.saturation if asked.saturation is None else asked.saturation
    priorities = config.band_priorities(baseline.objectives if asked.priorities is None else asked.priorities)
    notes = []
    try:
        gates = [] if config.errors else gate.gates(config.policy, priorities, saturation)
    except PolicyError as error:
        gates = gate.gates(None, priorities, None)
        notes.append(str(error))
    bands = [_band_json(each, config, build) for each in gates]

    # With no build named, the flag is advised wherever it might be needed.
    alpha = config.alpha_plugins(build) if asked.build else config.possibly_alpha_plugins(build)
    needs_alpha_flag = bool(alpha) and not config.errors
    if not config.errors:
        notes += _alpha_notes(config, build, is_named=asked.build is not None)

    detector = {"type": config.detector.type, "description": config.detector.describe()}
    all_problems = [*problems, *(Problem("note", note) for note in notes)]
    return {
        "starts": not config.errors,
        "flow_control": _flow_control(config),
        "policy": config.policy_document,
        "detector": detector if config.readable else None,
        "saturation": saturation,
        "bands": bands if config.gate else [],
        "bands_if_enabled": [] if config.gate else bands,
        "needs_alpha_flag": needs_alpha_flag,
        "problems": [{"severity": each.severity, "message": each.message, "line": each.line} for each in all_problems],
    }


def _band_json(band: Gate, config: Config, build: Build) -> Json:
    return band_json.gate(band) | {"limits": band_json.limits(config.band_limits(band.priority, build))}


def _flow_control(config: Config) -> str:
    if config.errors:
        return "unknown"
    return "on" if config.gate else "off"


def _alpha_notes(config: Config, build: Build, *, is_named: bool) -> list[str]:
    possibly = config.possibly_alpha_plugins(build)
    if not possibly:
        return []
    if not is_named:
        example = next(each for each in builds.ALL if possibly[0].type in each.alpha_plugins)
        return [f"{possibly[0].type} needs --{flags.ALPHA} on builds where it is alpha, such as {example.label}"]
    if certainly := config.alpha_plugins(build):
        return [f"{certainly[0].type} needs --{flags.ALPHA} on {build.label}"]
    return [f"{possibly[0].type} may need --{flags.ALPHA} on {build.label}"]


def _refusals_by_build(text: str, select: str) -> list[Problem]:
    """One note for each build that would refuse the file, with its first reason."""
    notes = []
    for build in builds.OFFERED.values():
        _, problems = read_config(text, select, build)
        if errors := [problem for problem in problems if problem.severity == "error"]:
            notes.append(Problem("note", f"{build.label} would refuse this: {errors[0].message}", errors[0].line))
    return notes
