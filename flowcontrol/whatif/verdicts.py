"""Which builds would start on a config, and what else a candidate needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from flowcontrol import words
from flowcontrol.epp import builds, gate
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import loader
from flowcontrol.epp.config.documents import Document
from flowcontrol.epp.config.model import Config
from flowcontrol.policies import PolicyError
from flowcontrol.whatif.scenario import Comparison, PoolSpec
from pools import flags


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether one build would start on a config."""

    build: str
    refusal: str = ""
    needs_alpha_flag: bool = False
    doubt: str = ""
    """Why it may refuse all the same, for a build that Poolwatch does not know in full."""


def verdict(spec: PoolSpec, build: Build) -> Verdict:
    if spec.config.past_limit:
        return Verdict(build.label, doubt=str(spec.config.errors[0]))
    strict = loader.from_document(Document(spec.document), build)
    # A site may have added plugins of its own to any build, so such a type is only a doubt.
    if errors := spec.config.errors or [error for error in strict.errors if not error.may_be_own_plugin]:
        return Verdict(build.label, refusal=errors[0].message)
    doubts = [problem.message for problem in strict.problems if problem.mismatch]
    if not strict.alpha_plugins(build):
        doubts += [f"{plugin.type} may need --{flags.ALPHA}" for plugin in strict.possibly_alpha_plugins(build)]
    return Verdict(build.label, needs_alpha_flag=bool(strict.alpha_plugins(build)), doubt=doubts[0] if doubts else "")


def by_build(spec: PoolSpec) -> list[Verdict]:
    return [verdict(spec, build) for build in builds.OFFERED.values()]


def needs(comparison: Comparison) -> list[str]:
    """What it takes to put the candidate in force, besides the new config text."""
    return [*from_the_epp(comparison), *_from_the_cluster(comparison), *restart(comparison)]


def newly_shut(before: Config, after: Config, priorities: Iterable[int]) -> list[str]:
    """A sentence for each band that could open under one config, and never under the other."""
    known = set(priorities)
    shut = sorted(_never_open(after, known) - _never_open(before, known), reverse=True)
    return [f"Priority {priority} can never open: it is gated in an idle pool." for priority in shut]


def _never_open(config: Config, priorities: Iterable[int]) -> set[int]:
    if config.errors or not config.gate:
        return set()
    try:
        gates = gate.gates(config.policy, config.band_priorities(priorities), saturation=0)
    except PolicyError:
        return set()  # A forecast fails on it too, and says why.
    return {band.priority for band in gates if band.state == "gated"}


def hazards(comparison: Comparison) -> list[str]:
    """What speaks against a candidate, whatever the traffic."""
    candidate = comparison.candidate
    return [*obstacles(comparison), *newly_shut(comparison.current.config, candidate.config, candidate.objectives)]


def obstacles(comparison: Comparison) -> list[str]:
    """Why the pool's EPP, as it runs now, would not do what the candidate's forecast shows."""
    baseline = comparison.baseline
    if not baseline.is_pool:
        return []
    current = verdict(comparison.current, baseline.build)
    candidate = verdict(comparison.candidate, baseline.build)
    # A build that runs the current config evidently knows more than Poolwatch thinks.
    if candidate.refusal and candidate.refusal != current.refusal:
        return [f"This pool's EPP would refuse the candidate: {candidate.refusal}."]
    if candidate.needs_alpha_flag and not (current.needs_alpha_flag or baseline.has_alpha_flag):
        return [f"This pool's EPP would refuse the candidate until it is started with --{flags.ALPHA}."]
    return []


def from_the_epp(comparison: Comparison) -> list[str]:
    baseline = comparison.baseline
    candidate = comparison.candidate
    if candidate.config.past_limit:
        return []
    found = []
    if candidate.config.gate and not comparison.current.config.gate:
        found.append("The flowControl feature gate, which the export turns on.")
    if comparison.current.config.gate and not candidate.config.gate:
        found.append("Doing without flow control: the candidate has no flowControl feature gate.")
    under_flag = loader.from_document(Document(candidate.document), None, baseline.gate_flag)
    if baseline.gate_flag and candidate.config.gate and not under_flag.gate:
        found.append("A change to the EPP's --feature-gates flag, which overrides the file and turns flow control off.")

    build_to_run = baseline.build
    refusal = verdict(candidate, baseline.build).refusal
    able = [build for build in builds.OFFERED.values() if not verdict(candidate, build).refusal]
    if refusal and able:
        build_to_run = able[0]
    known = {problem.message for problem in comparison.current.config.problems}
    misspelt = [each for each in candidate.config.problems if each.is_misspelt and each.message not in known]
    if misspelt:
        found.append(f"A look at its spelling: {misspelt[0].message.partition(' is unknown')[0]}")
    # A build that runs the current config evidently knows more than Poolwatch thinks.
    elif baseline.is_pool and refusal and refusal != verdict(comparison.current, baseline.build).refusal:
        other = able[0].label if able else "a custom build"
        found.append(f"Another EPP build, such as {other}. This one would refuse it: {refusal}.")

    alpha = candidate.config.possibly_alpha_plugins(build_to_run)
    if alpha and not baseline.has_alpha_flag:
        found.append(f"The EPP flag --{flags.ALPHA}, on builds where {alpha[0].type} is alpha.")
    return found


def _from_the_cluster(comparison: Comparison) -> list[str]:
    baseline = comparison.baseline
    current = comparison.current
    candidate = comparison.candidate
    found = []
    if added := sorted(set(candidate.priorities) - set(current.priorities) - set(candidate.config.listed_priorities)):
        found.append(f"An InferenceObjective for priority {words.listing(added)}.")
    if removed := sorted(set(current.objectives) - set(candidate.priorities)):
        found.append(
            f"Deleting the objectives with priority {words.listing(removed)}; their bands go within 25 minutes."
        )
    if baseline.is_pool and candidate.endpoints != current.endpoints:
        found.append(f"Scaling from {current.endpoints} to {words.count(candidate.endpoints, 'endpoint')}.")
    return found


def restart(comparison: Comparison) -> list[str]:
    if comparison.candidate.document == comparison.current.document:
        return []
    queued = comparison.baseline.queued
    return [f"An EPP restart, which drops what is queued{f' ({queued:,} now)' if queued else ''}."]
