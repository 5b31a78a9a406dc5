"""What a sizing for a pool's busiest half hour means for the pods that it has."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.whatif import growth, trust
from flowcontrol.whatif.headroom import Headroom
from flowcontrol.whatif.scenario import Baseline
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.usage import Usage
from pools.facts import ModelPod, PoolFacts

Verdict = Literal["must grow", "could shrink", "keep", "not sized"]
VERDICTS: tuple[Verdict, ...] = ("must grow", "could shrink", "keep", "not sized")
"""In the order in which they need attention."""

_RECENT_SECONDS = 1800


@dataclass(frozen=True, slots=True)
class Advice:
    verdict: Verdict
    sentence: str
    pods: int | None = None
    """How many to run."""
    remarks: tuple[str, ...] = ()
    headroom: Headroom | None = None


def members(facts: PoolFacts) -> list[ModelPod]:
    return [pod for pod in facts.pods or () if not pod.terminating]


def accelerators(facts: PoolFacts) -> dict[str, int] | None:
    """What the pool's pods ask for, by resource. None if that is not known of them all."""
    pods = members(facts)
    if facts.pods is None or any(pod.accelerators is None for pod in pods):
        return None
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(dict(pod.accelerators or ()))
    return dict(sorted(total.items()))


def obstacle(pool: Assessment, used: Usage) -> str:
    """Why the pool cannot be sized. Empty if it can."""
    if not used.seen_seconds:
        return "Prometheus holds no traffic of it in this range."
    if used.busiest is None:
        return "No request was counted in this range."
    if pool.facts.has_prefill_pods:
        return "Its prefill and decode pods are sized apart: open it in what-if."
    if code := trust.misleading_finding(pool.findings):
        return f"It has the finding {code}, so the EPP does not behave as it would in a forecast."
    is_in_trouble_then = pool.trouble and used.seen_until - used.busiest.end < _RECENT_SECONDS
    if is_in_trouble_then and pool.why.causes and not growth.is_called_for(pool):
        return f"{pool.why.causes[0].summary} Its page advises another step than more pods, so take that first."
    if pool.facts.pods is None:
        return "Its pods cannot be read."
    return ""


def advice(pool: Assessment, used: Usage, sizing: Sizing, now: float) -> Advice:
    """Room to spare is claimed only if nothing that was seen speaks against the forecast."""
    advised = _on_size(pool, used, sizing, now)
    is_doubted = advised.verdict != "must grow" and growth.against_the_forecast(pool, used, sizing)
    return advised if is_doubted or pool.facts.shares_pods_with else replace(advised, headroom=sizing.headroom)


def _on_size(pool: Assessment, used: Usage, sizing: Sizing, now: float) -> Advice:
    """A smaller pool is advised only with a pod to spare, and only if nothing that was seen speaks against it."""
    endpoints_per_pod = Baseline.from_pool(pool, text=None).endpoints_per_pod
    needed = sizing.pods(endpoints_per_pod)
    running = len(members(pool.facts))
    if needed is None or (needed > running and sizing.is_cut_short):
        return Advice("not sized", sizing.summary)
    remarks = tuple(sizing.remarks)
    aim = "the default goals" if sizing.is_default else "its goals"
    hedge = "at most " if sizing.is_cut_short else ""
    needs = f"Its busiest stretch needs {hedge}{words.count(needed, 'pod')} for {aim}"
    if needed > running:
        return Advice("must grow", f"{needs}, or {needed + 1} with one to spare.", needed, remarks)

    against = growth.against_the_forecast(pool, used, sizing)
    if not against and needed + 1 >= running:
        return Advice(
            "keep", f"{needs}, which leaves {'one' if needed < running else 'none'} to spare.", running, remarks
        )
    if against := growth.against_shrinking(pool, used, sizing, now):
        return Advice("not sized", f"{needs}, by the forecast. Do not shrink on that: {against}.", None, remarks)
    return Advice("could shrink", f"{needs}, or {needed + 1} with one to spare.", needed + 1, remarks)
