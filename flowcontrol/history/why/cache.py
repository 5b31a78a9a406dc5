"""Whether prompts are found in the prefix cache less often, and whose they are."""

from collections import defaultdict
from functools import partial

from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis.causes import Cause
from flowcontrol.history.why import demand, rollout
from flowcontrol.history.why.comparison import Comparison
from flowcontrol.history.why.series import PROMPT_TOKEN_COST, Flow, Requests
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

_LEAST_FALL = 0.15
# Of the tokens that have to be prefilled.
_LEAST_FACTOR = 1.4
_LEAST_REQUESTS = 10
_MOST_OF_THE_MISSES = 0.7
_FALL_BEYOND_THE_OTHERS = 3


def missed(pair: Comparison, *, has_more_demand: bool) -> Cause | None:
    """A fall in the hit share. New prompts that were never cached only dilute it, and are a rise in demand."""
    shares = hit_shares(pair)
    tokens = demand.tokens(pair)
    if shares is None or tokens is None:
        return None
    before, now = shares
    by_tenant = _hits_lost(pair)
    fall = before - now
    if by_tenant is not None:
        fall = sum(lost for lost, _ in by_tenant.values()) / pair.now.input_tokens
    elif has_more_demand:
        hits_before, hits_now = (_hits_a_second(pair, period) for period in (pair.calm, pair.recent))
        fall = fall if hits_now <= (1 - _LEAST_FALL) * hits_before else 0
    if fall < _LEAST_FALL or (1 - now) < _LEAST_FACTOR * (1 - now - fall):
        return None

    restarted = rollout.time_of(pair)
    tenant = None if restarted else _culprit(by_tenant or {})
    whose = "Prefix-cache hits"
    if tenant:
        before, now = (_share(pair.series.requests(_flows(pair, tenant), each)) for each in (pair.calm, pair.recent))
        whose = f"Prefix-cache hits of {tenant_ids.name(tenant)}"
    when = " when the EPP restarted" if restarted else ""
    _, requests = tokens
    uncached = PROMPT_TOKEN_COST * requests.input_tokens * (1 - shares[1])
    added = PROMPT_TOKEN_COST * requests.input_tokens * fall
    return Cause(
        kind="cache-missed",
        subject=tenant,
        summary=f"{whose} fell from {words.share(before)} to {words.share(now)} of prompt tokens{when}.",
        factor=(requests.output_tokens + uncached) / max(1.0, requests.output_tokens + uncached - added),
        began=pair.time_of_rise(
            lambda period: _looked_up(pair, period) - _found(pair, period), partial(_looked_up, pair)
        ),
    )


def hit_shares(pair: Comparison) -> tuple[float, float] | None:
    """Before and now."""
    looked_up = [_looked_up(pair, period) for period in (pair.calm, pair.recent)]
    if not all(looked_up):
        return None
    return _found(pair, pair.calm) / looked_up[0], _found(pair, pair.recent) / looked_up[1]


def _is_reported(pair: Comparison) -> bool:
    """Whether answers tell their cached tokens. Past a prefill pod they all seem cached."""
    is_split = any(role.endswith("prefill") for role in pair.series.roles.values())
    return bool(pair.before.cached_tokens and pair.now.input_tokens) and not is_split


def _looked_up(pair: Comparison, period: Span) -> float:
    if _is_reported(pair):
        return pair.series.count(Signal.METERED_INPUT, pair.series.bands, period)
    return pair.series.on_servers(Signal.LOOKED_UP, period)


def _found(pair: Comparison, period: Span) -> float:
    if _is_reported(pair):
        return pair.series.count(Signal.METERED_CACHED, pair.series.bands, period)
    return pair.series.on_servers(Signal.FOUND_CACHED, period)


def _hits_a_second(pair: Comparison, period: Span) -> float:
    return _found(pair, period) / period.seconds


def _share(requests: Requests) -> float:
    return requests.cached_tokens / requests.input_tokens if requests.input_tokens else 0


def _flows(pair: Comparison, tenant: str) -> list[Flow]:
    return [flow for flow in pair.series.tenants if flow.tenant == tenant]


def _hits_lost(pair: Comparison) -> dict[str, tuple[float, float]] | None:
    """The cached tokens that each tenant lacks, of those that its earlier share would give. The rest are under ""."""
    if not _is_reported(pair):
        return None
    named: dict[str, list[Flow]] = defaultdict(list)
    for flow in pair.series.tenants:
        named[flow.tenant].append(flow)
    both = (pair.calm, pair.recent)
    parts = {tenant: [pair.series.requests(flows, each) for each in both] for tenant, flows in named.items()}
    listed = [pair.series.requests(pair.series.tenants, each) for each in both]
    parts[""] = [pair.before - listed[0], pair.now - listed[1]]
    found = {}
    for tenant, (before, now) in parts.items():
        expected = now.input_tokens * _share(before) if before.metered >= _LEAST_REQUESTS else now.cached_tokens
        found[tenant] = expected - now.cached_tokens, expected
    return found


def _culprit(by_tenant: dict[str, tuple[float, float]]) -> str | None:
    tenant = max(by_tenant, key=lambda each: by_tenant[each][0], default="")
    if not tenant_ids.is_one_tenant(tenant):
        return None
    lost, expected = by_tenant[tenant]
    others_lost, others_expected = (
        sum(each[part] for each in by_tenant.values()) - by_tenant[tenant][part] for part in (0, 1)
    )
    is_most = lost >= _MOST_OF_THE_MISSES * (lost + others_lost)
    return tenant if is_most and lost * others_expected >= _FALL_BEYOND_THE_OTHERS * others_lost * expected else None
