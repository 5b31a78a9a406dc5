"""The next step that follows from why a pool got worse."""

from typing import NamedTuple

from flowcontrol import tenant_ids
from flowcontrol.diagnosis import gateway_limits
from flowcontrol.diagnosis.causes import Cause, Neighbours
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Action, Trial
from flowcontrol.epp.config.plugins import DEFAULT_FAIRNESS

# Neighbours are hurt if they lose this many more of their requests, or wait this much longer.
_LEAST_LOSSES = 3
_LEAST_ADDED_LOSS_SHARE = 0.02
_LEAST_ADDED_WAIT_SECONDS = 1.0
# Even fair turns let a neighbour's own burst lose a few.
_LEAST_LOSS_SHARE_DESPITE_FAIRNESS = 0.1

ROUND_ROBIN = "round-robin-fairness-policy"


class Remedy(NamedTuple):
    step: str
    command: str = ""
    caution: str = ""
    undo: Action | None = None
    later: Action | None = None

    @classmethod
    def by_limit(cls, limit: gateway_limits.Limit, later: Action) -> "Remedy":
        return cls(limit.step.text, limit.step.command, limit.step.caution, limit.undo, later)

    @property
    def action(self) -> Action:
        return Action(self.step, self.command, self.caution)


FOR_IDLE_POOL = Remedy(
    "The model servers are idle, so demand is not the cause. Find what holds saturation up, if it still is."
)

FOR_RECOVERED_POOL = Remedy(
    "The losses have stopped and the queues are empty. Watch that it holds. "
    "If such peaks recur, size the pool for them in the what-if panel."
)


def for_largest_cause(pool: RuleContext) -> Remedy | None:
    """The step for what moved most; None if there is no better one than to meet the demand."""
    if not pool.why.causes:
        return None
    cause = pool.why.causes[0]
    if cause.kind == "config-changed":
        return _for_rollout(pool)
    if cause.kind == "cache-missed":
        return _for_missed_cache(pool, cause)
    if cause.kind == "fewer-endpoints":
        return _for_lost_pods(pool)
    if cause.kind == "slower-endpoints":
        return for_slow_pod(pool, cause.subject) if cause.subject else _for_slow_pool(pool, cause)
    others = pool.why.neighbours
    return for_tenant(pool, others) if others and others.tenant == cause.subject else None


def for_known_slowing(pool: RuleContext) -> Remedy | None:
    """The step for a pool that is slower at the same load, if the comparison found why."""
    cause = next(iter(pool.why.causes), None)
    is_known = cause and (cause.kind in ("cache-missed", "config-changed") or cause.follows_new_pods)
    return for_largest_cause(pool) if is_known else None


def is_demand_proven(pool: RuleContext) -> bool:
    """Whether more endpoints are known to be what a full pool lacks."""
    return pool.why.is_pace_usual or any(each.kind in ("more-requests", "longer-requests") for each in pool.why.causes)


def lose_more(others: Neighbours) -> bool:
    added = others.now.lost - (others.before.lost_share or 0) * others.now.ended
    return added >= max(_LEAST_LOSSES, _LEAST_ADDED_LOSS_SHARE * others.now.ended)


def is_crowding(pool: RuleContext, others: Neighbours) -> bool:
    """Whether a tenant's rise costs the others in its band."""
    if _takes_turns(pool, others.priority):
        return lose_more(others) and (others.now.lost_share or 0) >= _LEAST_LOSS_SHARE_DESPITE_FAIRNESS
    return lose_more(others) or others.wait - others.wait_before >= _LEAST_ADDED_WAIT_SECONDS


def _takes_turns(pool: RuleContext, priority: int) -> bool:
    """Whether the band has a fairness policy. A reference names a plugin, whose type may be the default one."""
    band = pool.band(priority)
    config = pool.setup.valid_config
    if band is None or band.limits is None or config is None:
        return False
    plugin = config.plugins.get(band.limits.fairness)
    return (plugin.type if plugin else band.limits.fairness) != DEFAULT_FAIRNESS


def for_tenant(pool: RuleContext, others: Neighbours) -> Remedy:
    tenant = tenant_ids.name(others.tenant)
    if not is_crowding(pool, others):
        spared = f"The others in band {others.priority} are not hurt. " if others.named else ""
        return Remedy(f"{spared}If the load from {tenant} is wanted, add endpoints. If not, limit it at the gateway.")
    limit = gateway_limits.limit(pool.facts, tenant, gateway_limits.TENANT_HEADERS, others.tenant, others.fair_rate)
    return Remedy.by_limit(limit, _lasting_fairness(pool, others))


def _lasting_fairness(pool: RuleContext, others: Neighbours) -> Action:
    if _takes_turns(pool, others.priority):
        return Action(
            "Fair turns do not share out the room in a queue or on the pods. "
            f"So keep a limit on {tenant_ids.name(others.tenant)}, or lower its priority."
        )
    is_off = pool.setup.flow_control != "on"
    trial = Trial(enable=is_off, band=others.priority, fairness=ROUND_ROBIN)
    what = "Turn flow control on with" if is_off else f"Give band {others.priority}"
    return Action(
        f"{what} round-robin fairness (fairnessPolicyRef: {ROUND_ROBIN}, declared under plugins), "
        "so that tenants take turns.",
        pool.kubectl.edit_config(),
        pool.restart_caution,
        trial,
    )


def for_slow_pod(pool: RuleContext, name: str) -> Remedy:
    node = next((pod.node for pod in pool.facts.pods or () if pod.name == name), "")
    where = f"its node, {node}" if node else "its node"
    return Remedy(
        f"Look at the log of {name} and the GPU of {where}, for throttling or errors. "
        "Replace the pod once the others have room for its requests.",
        pool.kubectl("describe", "pod", name),
    )


def _for_slow_pool(pool: RuleContext, cause: Cause) -> Remedy:
    workload = pool.workload()
    if cause.follows_new_pods and workload:
        return Remedy(
            f"See what changed in {workload}, and roll it back if its image or arguments did.",
            pool.kubectl("rollout", "history", workload),
        )
    return Remedy(
        "Look for what the pods have in common: throttled GPUs, preemptions, or a lost prefix cache. "
        "More endpoints would only make up for it.",
        pool.kubectl.list_pods(),
    )


def _for_missed_cache(pool: RuleContext, cause: Cause) -> Remedy:
    if cause.subject:
        return Remedy(
            f"Ask {tenant_ids.name(cause.subject)} what changed at the head of its prompts: a time or an ID there "
            "defeats the prefix cache. More endpoints would only make up for it."
        )
    if any(each.kind == "config-changed" and each.diff for each in pool.why.causes):
        return _for_rollout(pool)
    return Remedy(
        "Check the EPP's prefix-cache scorer and its weight. A restart empties the EPP's index, which then fills "
        "again by itself, so do not restart it again. If the EPP is as it was, look for a change in the prompts."
    )


def _for_lost_pods(pool: RuleContext) -> Remedy:
    unready = [pod for pod in pool.facts.pods or () if not pod.ready and not pod.terminating]
    if not unready:
        named = pool.workload() or "the model servers"
        return Remedy(f"Find what scaled down or evicted {named}, and bring those pods back.", pool.kubectl.list_pods())
    first = max(unready, key=lambda pod: bool(pod.trouble))
    reason = f" ({first.trouble})" if first.trouble else ""
    return Remedy(
        f"Bring the pods back: find why {first.name} is not Ready{reason}, starting with its events.",
        pool.kubectl("describe", "pod", first.name),
    )


def _for_rollout(pool: RuleContext) -> Remedy:
    replica = pool.setup.replica
    workload = replica.workload if replica else ""
    step = "Roll the EPP back to the config and image that it had before."
    if configmap := pool.setup.source.configmap:
        step += f" Undoing a rollout does not restore ConfigMap {configmap}: if it was edited, put its text back."
    return Remedy(
        step,
        pool.kubectl("rollout", "history", workload) if workload else "",
        pool.restart_caution,
    )
