"""The diagnosis about a tenant whose rise costs its neighbours in a band."""

from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis import remedies
from flowcontrol.diagnosis.causes import Neighbours
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal


@rule(
    "tenant-crowding",
    Topic.LOSSES,
    past="One tenant crowded out the others.",
    effects=[Effect.CROWDING],
    caused_by=[Effect.GATE_SHUT],
    unless=[Effect.CAPACITY_UNUSED],
)
def tenant_crowding(pool: RuleContext) -> Diagnosis | None:
    others = pool.why.neighbours
    if others is None or not remedies.is_crowding(pool, others):
        return None
    cause = next(cause for cause in pool.why.causes if cause.subject == others.tenant)
    remedy = remedies.for_tenant(pool, others)
    tenant = tenant_ids.name(others.tenant)
    return Diagnosis(
        severity=pool.harm_to([others.priority]) if remedies.lose_more(others) else "warning",
        summary=f"Tenant {tenant} crowds out the others in {pool.name_bands([others.priority])}: {_harm(others)}.",
        step=remedy.step,
        since=Since(cause.began),
        bands=(others.priority,),
        evidence=(cause.summary, f"Its neighbours include {words.listing(map(tenant_ids.name, others.named))}."),
        signals=(Signal.OUTCOMES, Signal.TENANT_OUTCOMES),
        command=remedy.command,
        caution=remedy.caution,
        undo=remedy.undo,
        later=remedy.later,
    )


def _harm(others: Neighbours) -> str:
    if remedies.lose_more(others):
        return f"they lose {words.share(others.now.lost_share or 0)} of their requests"
    return f"they wait {words.duration(others.wait)}, from {words.duration(others.wait_before)}"
