"""Turns a sizing into the next step for a pool whose findings call for more endpoints."""

from dataclasses import dataclass

from flowcontrol import goals, words
from flowcontrol.assess import Assessment
from flowcontrol.findings import kubectl, ownership
from flowcontrol.whatif import trust
from flowcontrol.whatif.scenario import Baseline
from flowcontrol.whatif.sizing import Sizing

RECENT_SECONDS = 900
"""A range that ends earlier than this leaves out traffic which may be heavier."""


@dataclass(frozen=True, slots=True)
class Step:
    sentence: str
    command: str = ""
    is_sized: bool = True
    """False if the sizing is evidently wrong, and is not to be shown."""


def is_called_for(pool: Assessment) -> bool:
    """Whether more endpoints are advised, and a forecast can tell how many."""
    findings = [each for each in pool.findings if each.severity != "info" and each.code not in pool.last_known]
    if not any(map(ownership.calls_for_endpoints, findings)) or trust.misleading_finding(pool.findings):
        return False
    return not pool.facts.has_prefill_pods


def against_shrinking(pool: Assessment, *, is_past: bool) -> str:
    """Why no sizing is a reason to shrink the pool, as a clause. `is_past` if its range leaves out later traffic."""
    if pool.trouble:
        return f"the pool has the finding {pool.trouble.code}, so its traffic of late may say little of what it needs"
    if faults := goals.of_objectives(pool.status.setup.binding.bound).faults:
        return faults[0].clause
    if pool.facts.shares_pods_with:
        return f"the pool's pods also serve {words.listing(pool.facts.shares_pods_with)}"
    return "the range leaves out the pool's later traffic" if is_past else ""


def warning(pool: Assessment, endpoints: int | None, *, is_past: bool) -> str:
    """To go with a size. Empty if it is no smaller than the pool, or nothing speaks against it."""
    if endpoints is None or endpoints >= (pool.status.endpoints or 0):
        return ""
    against = against_shrinking(pool, is_past=is_past)
    return f"Do not scale down on this. {words.sentence(against)}" if against else ""


def step(pool: Assessment, sizing: Sizing) -> Step:
    """It never advises fewer pods: the pool is in trouble, whatever the forecast says."""
    facts = pool.facts
    needed = sizing.pods(Baseline.of(pool, text=None).endpoints_per_pod)
    if needed is None:
        return Step("More pods alone may not mend it. Try another policy in the what-if panel.")
    members = [pod for pod in facts.pods or () if not pod.terminating]
    ready = sum(1 for pod in members if pod.endpoints)
    if needed <= ready:
        return Step(
            f"That is not known: in a forecast the {ready} that are Ready suffice, so it misses this trouble. "
            "It may be too new or too brief to size for.",
            is_sized=False,
        )
    if needed <= len(members):
        enough = f"By the forecast, {words.count(needed, 'pod')} would do"
        return Step(f"{enough}. The pool has {len(members)}, so find why only {ready} of them serve.")

    workloads = {pod.workload for pod in members}
    workload = next(iter(workloads), "")
    # The replicas of other kinds, such as a LeaderWorkerSet, are not single pods.
    if len(workloads) != 1 or not workload.startswith(("deployment/", "statefulset/")):
        return Step(f"Go from {ready} to {needed} pods.")
    owner, command = ownership.how_to_scale(facts, pool.status.setup, workload, needed)
    sentence = f"Scale {workload} from {len(members)} to {needed} pods. {owner}".strip()
    return Step(sentence, kubectl.in_cluster_of(facts, command))
