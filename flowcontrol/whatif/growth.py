"""Turns a sizing into the next step for a pool whose findings call for more endpoints."""

import math
from dataclasses import dataclass

from flowcontrol import words
from flowcontrol.diagnosis import kubectl, ownership
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.goals import LOST, USUAL_LOST_SHARE
from flowcontrol.spans import DAY
from flowcontrol.whatif import trust
from flowcontrol.whatif.scenario import Baseline
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.usage import Usage

# A range that ends earlier than this leaves out traffic which may be heavier.
_RECENT_SECONDS = 900
# Less of a pool's traffic than a day's says nothing of its daily peak.
_LEAST_SECONDS_TO_SHRINK = 0.9 * DAY


@dataclass(frozen=True, slots=True)
class Step:
    sentence: str
    command: str = ""
    is_sized: bool = True
    """False if the sizing is evidently wrong, and is not to be shown."""
    undo: str = ""
    """The command that scales back."""


def is_called_for(pool: Assessment) -> bool:
    """Whether more endpoints are advised, and a forecast can tell how many."""
    findings = [each for each in pool.findings if each.severity != "info" and each.code not in pool.last_known]
    if not any(map(ownership.calls_for_endpoints, findings)) or trust.misleading_finding(pool.findings):
        return False
    return not pool.facts.has_prefill_pods


def against_the_forecast(pool: Assessment, used: Usage, sizing: Sizing) -> str:
    """Why a size cannot be called enough, though the forecast says so. It is a clause, or empty."""
    limits: dict[int | None, float] = {goal.priority: goal.limit for goal in sizing.goals if goal.measure == LOST}
    if pool.trouble:
        return f"the pool has the finding {pool.trouble.code}, so its traffic of late may say little of what it needs"
    if faults := pool.goals.faults:
        return faults[0].clause
    if any(share > limits.get(priority, USUAL_LOST_SHARE) for priority, share in used.worst_losses.items()):
        return "it lost requests in this range, which the forecast does not account for"
    if sizing.neglects_a_band:
        return "at that size a band fares badly, so give every band a goal for its wait"
    return ""


def against_shrinking(pool: Assessment, used: Usage, sizing: Sizing, now: float) -> str:
    """Why a sizing is no reason to shrink the pool. It is a clause, or empty. Every page and command asks this."""
    per_pod = Baseline.from_pool(pool, text=None).endpoints_per_pod
    filled = math.ceil(used.busiest_endpoints / per_pod)
    reasons = {
        "it has two roles, and the total does not tell which of them has pods to spare": pool.facts.has_prefill_pods,
        f"the pool's pods also serve {words.listing(pool.facts.shares_pods_with or ())}": pool.facts.shares_pods_with,
        f"its saturation then came to {words.count(filled, 'full pod')}": (sizing.pods(per_pod) or 0) + 1 < filled,
        "the range leaves out the pool's later traffic": now - used.seen_until > _RECENT_SECONDS,
        "a part of its series could not be read": used.problem,
        f"only {words.duration(used.seen_seconds)} of its traffic is in view, which may miss its daily peak": (
            used.seen_seconds < _LEAST_SECONDS_TO_SHRINK
        ),
    }
    return against_the_forecast(pool, used, sizing) or next((reason for reason, holds in reasons.items() if holds), "")


def warning(pool: Assessment, used: Usage, sizing: Sizing, now: float) -> str:
    """A warning to go with a size. Empty if it is no smaller than the pool, or nothing speaks against it."""
    # Pods that are not Ready count too: scaling to the size would take them away, or Ready ones in their place.
    pods = sum(not pod.terminating for pod in pool.facts.pods or ())
    whole = max(pool.status.endpoints or 0, pods * Baseline.from_pool(pool, text=None).endpoints_per_pod)
    if sizing.endpoints is None or sizing.endpoints >= whole:
        return ""
    against = against_shrinking(pool, used, sizing, now)
    return f"Do not scale down on this. {words.sentence(against)}" if against else ""


def step(pool: Assessment, sizing: Sizing) -> Step:
    """What to do about a size. It never advises fewer pods: the pool is in trouble, whatever the forecast says."""
    facts = pool.facts
    needed = sizing.pods(Baseline.from_pool(pool, text=None).endpoints_per_pod)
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
    # Where something else sets the replicas, the sentence says how.
    undo = "" if owner else ownership.how_to_scale(facts, pool.status.setup, workload, len(members))[1]
    return Step(sentence, kubectl.in_cluster_of(facts, command), undo=kubectl.in_cluster_of(facts, undo))
