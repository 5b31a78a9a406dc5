"""The one function behind the live page, time travel and captures."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from flowcontrol import words
from flowcontrol.diagnosis import coverage, status
from flowcontrol.diagnosis.causes import AS_USUAL, SlowPod, Strain, Why
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.coverage import Coverage
from flowcontrol.diagnosis.diagnose import diagnose
from flowcontrol.diagnosis.findings import Effect, Finding, Severity, worst
from flowcontrol.diagnosis.goals import Annotated, of_objectives
from flowcontrol.diagnosis.rules.metrics import metrics_ambiguous
from flowcontrol.diagnosis.status import Status
from flowcontrol.diagnosis.strain import strain_of
from flowcontrol.epp.setup import active_ports, resolve
from flowcontrol.measures import targets
from flowcontrol.measures.pool import Readings
from flowcontrol.prometheus.window import Window
from pools.facts import Break, PoolFacts

State = Literal["critical", "warning", "unknown", "ok"]
STATES: tuple[State, ...] = ("critical", "warning", "unknown", "ok")
"""In the order in which they need attention."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessment:
    """All that Poolwatch has to say about one pool at one time."""

    status: Status
    findings: tuple[Finding, ...]
    """Each cause, worst first, followed by its consequences."""
    failed_rules: tuple[str, ...] = ()
    """The codes of rules that raised an error, whose findings are therefore unknown."""
    coverage: Coverage = field(default_factory=Coverage)
    last_known: Mapping[str, float] = field(default_factory=dict)
    """When each finding that cannot be checked now was last seen to hold, by its code."""

    strain: Strain | None = None
    """Set if the pool is worth comparing with its past."""
    why: Why = AS_USUAL
    token_seconds: Mapping[str, float] = field(default_factory=dict)
    """Each model server's mean time between tokens, by pod. Every page quotes this one."""

    @property
    def wants_cause(self) -> bool:
        """Whether its trouble is load, which only a comparison with its past can explain."""
        return self.trouble is not None and self.trouble.advises_capacity

    @property
    def is_ambiguous(self) -> bool:
        """Whether its series cannot be told from those of another cluster or EPP."""
        return any(finding.code == metrics_ambiguous.code for finding in self.findings)

    @property
    def slow_pods(self) -> list[SlowPod]:
        return [pod for finding in self.findings for pod in finding.slow_pods]

    @property
    def facts(self) -> PoolFacts:
        return self.status.facts

    @property
    def goals(self) -> Annotated:
        """The goals on the pool's objectives."""
        return of_objectives(self.status.setup.binding.bound)

    @property
    def severity(self) -> Severity | None:
        return worst(*(finding.severity for finding in self.findings)) if self.findings else None

    @property
    def trouble(self) -> Finding | None:
        """The worst thing that is wrong with the pool itself, as against Poolwatch's view of it."""
        for finding in self.findings:
            if finding.severity != "info" and Effect.NO_METRICS not in finding.effects:
                return finding
        return None

    @cached_property
    def state(self) -> State:
        """The pool in one word. It is ok only if every rule has run, and on current figures."""
        if trouble := self.trouble:
            return "critical" if trouble.severity == "critical" else "warning"
        is_unseen = any(Effect.NO_METRICS in finding.effects for finding in self.findings)
        has_unknown_band = any(band.gate.state == "unknown" for band in self.status.bands)
        if is_unseen or has_unknown_band or self.failed_rules or self.last_known or not self.coverage.is_clear:
            return "unknown"
        return "ok"

    @property
    def state_known_at(self) -> float | None:
        """When the finding that sets the state was last seen to hold; None if it is current."""
        trouble = self.trouble
        return self.last_known.get(trouble.code) if trouble else None

    @property
    def unknowns(self) -> list[str]:
        """A sentence for each thing that could not be seen or checked."""
        sentences = self.coverage.unknowns
        if self.failed_rules:
            sentences.append(f"Poolwatch's check for {words.listing(self.failed_rules)} failed; its log says why.")
        return sentences


def assess(
    facts: PoolFacts, window: Window, at: float, *, standing_in: bool = False, why: Why = AS_USUAL
) -> Assessment:
    """Judges a pool from a window that ends at `at`. It never raises, so that one odd pool cannot blank the fleet.

    `standing_in` says that the facts are today's, for want of a record of that time. Given `why` the pool got worse,
    the next steps follow it.
    """
    try:
        return _assess(as_of(facts, at) if standing_in else facts, window, at, standing_in, why)
    except Exception as error:
        logger.exception("Pool %s cannot be assessed", facts.key)
        fault = Break("unreadable", f"Poolwatch failed on this pool ({type(error).__name__}); its log has the details.")
        bare = PoolFacts(facts.namespace, facts.name, facts.uid, facts.group, cluster=facts.cluster)
        bare = replace(bare, objectives=None, chain_break=fault)
        return _assess(bare, Window(configured=False), at, standing_in, AS_USUAL)


def as_of(facts: PoolFacts, at: float) -> PoolFacts:
    """Today's objects less the objectives and autoscalers that were added to the pool after `at`."""
    if (facts.created or 0) > at:
        return facts
    if facts.autoscalers:
        facts = replace(facts, autoscalers=tuple(each for each in facts.autoscalers if (each.created or 0) <= at))
    if not facts.objectives:
        return facts
    return replace(facts, objectives=tuple(each for each in facts.objectives if (each.created or 0) <= at))


def read(facts: PoolFacts, window: Window, at: float, standing_in: bool) -> Readings:
    """The pool's own series, out of a window that may hold the whole fleet's."""
    own = targets.match(facts, window, at, standing_in=standing_in)
    return Readings(own, at, window.configured, window.problem, is_large=window.is_large)


def _assess(facts: PoolFacts, window: Window, at: float, standing_in: bool, why: Why) -> Assessment:
    readings = read(facts, window, at, standing_in)
    setup = resolve.resolve(facts, readings)
    facts = active_ports.as_the_epp_has_them(facts, setup, readings)
    readings = readings.without(setup.extractor.unmeasured(facts))
    measured = status.measure(facts, setup, readings, standing_in)
    context = RuleContext(measured, readings, window, why)
    findings, failed_rules = diagnose(context)
    if failed_rules:
        notes = (
            f"Poolwatch's check for {code} failed, so that is not known; its log has the details."
            for code in failed_rules
        )
        measured = replace(measured, notes=(*measured.notes, *notes))
    seen = coverage.examine(measured, readings, window)
    if seen.is_clear and all(finding.severity == "info" for finding in findings):
        backlog = coverage.new_backlog(measured, readings, has_cause=bool(why.causes))
        seen = replace(seen, doubt=backlog or setup.binding.doubt or why.unjudged_goals)
    return Assessment(
        measured,
        findings,
        failed_rules,
        seen,
        strain=strain_of(context, findings),
        why=why,
        token_seconds=context.token_seconds,
    )
