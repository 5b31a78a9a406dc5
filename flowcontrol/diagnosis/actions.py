"""A finding's advice under its three headings, the safest first."""

from typing import Literal, NamedTuple

from flowcontrol.diagnosis import impact
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Action, Finding

Heading = Literal["Do now", "Undo", "Fix later"]


class Headed(NamedTuple):
    heading: Heading
    action: Action


def of(pool: Assessment, finding: Finding) -> list[Headed]:
    steps = [Headed("Fix later" if _can_wait(pool, finding) else "Do now", finding.action)]
    if finding.undo:
        steps.append(Headed("Undo", finding.undo))
    if finding.later:
        steps.append(Headed("Fix later", finding.later))
    return steps


def _can_wait(pool: Assessment, finding: Finding) -> bool:
    """A step that comes with a caution would do more harm than a trouble that costs callers nothing."""
    if finding.later or finding.severity == "critical":
        return False
    seen = impact.of(pool)
    return finding.severity == "info" or (bool(finding.caution) and seen is not None and not seen.is_harm)
