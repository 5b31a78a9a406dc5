"""What a diagnosis says."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
"""Worst first."""


@dataclass(frozen=True, slots=True)
class Since:
    time: float | None = None
    earlier: bool = False
    """It began before `time`; with no time, before the five minutes that were looked at."""


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    severity: Severity
    summary: str
    step: str
    since: Since = Since()
    bands: tuple[int, ...] = ()
    evidence: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    """Names from the signal table, for the PromQL behind the evidence."""
    command: str = ""
    caution: str = ""
    objectives: tuple[str, ...] = ()
    tenant: str | None = None
    caused_by: str | None = None
    explains_harm: bool = True
    """False if this instance is too slight to be the cause of other findings."""
