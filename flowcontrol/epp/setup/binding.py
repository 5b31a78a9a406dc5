"""Which of a pool's objectives its EPP reads, and why it ignores the others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.setup.observed import Observed
from pools.facts import EXPERIMENTAL_GROUP, ROUTER_GROUP, Objective, PoolFacts

# An EPP makes an objective's band at once, but the clocks of the API server and of Prometheus may differ a little.
_PROVISIONING_SECONDS = 10
# Routers stopped reading the old group in some release, not known, after they learnt this version.
_BEFORE_OLD_GROUP_WENT = terms.api_version("llm-d.ai/v1")


class Ignored(NamedTuple):
    objective: Objective
    reason: str


@dataclass(frozen=True, slots=True)
class Binding:
    group: str
    """The one API group whose objectives the EPP reads."""
    bound: tuple[Objective, ...]
    ignored: tuple[Ignored, ...]
    reads_none: bool = False
    """The EPP's series show that it has read no objective, not even of that group."""
    unconfirmed: tuple[Objective, ...] = ()
    """Those of the bound that the EPP may not read, and of which its series say nothing."""

    @property
    def doubt(self) -> str:
        if not self.unconfirmed:
            return ""
        return f"Poolwatch cannot tell whether this EPP reads its objectives: the newest routers ignore {self.group}."


def bind(
    facts: PoolFacts, objectives: Sequence[Objective], build: Build, listed: Collection[int], seen: Observed
) -> Binding:
    """Sorts the objectives into read and ignored. `listed` holds the priorities of the config's own bands."""
    objectives = [objective for objective in objectives if objective.criticality is None]
    group = _group_read(facts, objectives, build, listed, seen)
    bound = []
    ignored = []
    for objective in objectives:
        if reason := _why_ignored(objective, group, build):
            ignored.append(Ignored(objective, reason))
        else:
            bound.append(objective)
    is_proven = bool((seen.counted | seen.busy | seen.recent | (seen.provisioned - set(listed))) - {0})
    reads_none = not is_proven and _lack_their_bands(bound, listed, seen)
    if reads_none:
        reason = f"is in the API group {group}, and the EPP's metrics show that it has read none of those"
        ignored += [Ignored(objective, reason) for objective in bound if objective.priority]
        bound = []
    is_in_doubt = not is_proven and group == EXPERIMENTAL_GROUP and _BEFORE_OLD_GROUP_WENT in build.terms
    # During a migration an objective exists in both groups, and the spare copy does no harm.
    bound_names = {objective.name for objective in bound}
    return Binding(
        group=group,
        bound=tuple(bound),
        ignored=tuple(each for each in ignored if each.objective.name not in bound_names),
        reads_none=reads_none,
        unconfirmed=tuple(objective for objective in bound if objective.priority and is_in_doubt),
    )


def _lack_their_bands(objectives: Sequence[Objective], listed: Collection[int], seen: Observed) -> bool:
    """Whether the EPP lacks an objective's band. One that the config lists exists anyway, and so tells nothing."""
    due = {
        each.priority or 0 for each in objectives if (each.created or 0) < seen.provisioned_at - _PROVISIONING_SECONDS
    }
    return bool(seen.provisioned and due - {0, *listed} - seen.provisioned)


def _why_ignored(objective: Objective, group: str, build: Build) -> str:
    if objective.link is None:
        return f"names {objective.target}, which does not exist"
    if objective.group != group:
        return f"is in the API group {objective.group}, but this EPP reads only {group}"
    if objective.link not in build.objective_links:
        return f"uses {objective.link}, which {build.label} does not read"
    return ""


def _group_read(
    facts: PoolFacts, objectives: Sequence[Objective], build: Build, listed: Collection[int], seen: Observed
) -> str:
    if ROUTER_GROUP not in build.objective_groups or ROUTER_GROUP not in facts.objective_groups:
        return EXPERIMENTAL_GROUP
    # The group is chosen at start, so an EPP older than the new CRD still reads the old one. Its series tell.
    old = _priorities_in(EXPERIMENTAL_GROUP, objectives)
    new = _priorities_in(ROUTER_GROUP, objectives)
    shows_an_old_priority = (old - new) & (seen.busy | (seen.provisioned - set(listed)))
    shows_a_new_priority = (new - old) & (seen.busy | seen.provisioned)
    if shows_an_old_priority and not shows_a_new_priority:
        return EXPERIMENTAL_GROUP
    return ROUTER_GROUP


def _priorities_in(group: str, objectives: Sequence[Objective]) -> set[int]:
    """The priorities of a group's objectives. 0 is left out, as it exists with no objective."""
    return {each.priority for each in objectives if each.link and each.group == group and each.priority}
