"""Whether more requests arrive, or longer ones, and which tenant sends them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from flowcontrol import tenant_ids, words
from flowcontrol.diagnosis.causes import Cause
from flowcontrol.history.why.comparison import Comparison, is_marked
from flowcontrol.history.why.series import Flow, Requests
from flowcontrol.measures.counters import priority_of
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

# The mean length of fewer requests is a guess, and that of their band or pool stands in.
_LEAST_METERED = 5
# A tenant is to blame if it brought over half of the rise, and grew this much faster than its neighbours.
_OUTGROWS_FACTOR = 2
# What an idle pool is taken to have had, so that a rise from nothing has a size.
_LEAST_REQUESTS = 1


@dataclass(frozen=True, slots=True)
class _Part:
    """One tenant's requests in a band, or with no tenant all the rest of that band's."""

    flow: Flow
    rate_before: float
    rate_now: float
    length_before: float
    length_now: float


class _Move(NamedTuple):
    """The load that a part would bring without one change, and with it."""

    without: float
    with_it: float


def _by_rate(part: _Part) -> _Move:
    return _Move(part.rate_before * part.length_before, part.rate_now * part.length_before)


def _by_length(part: _Part) -> _Move:
    return _Move(part.rate_now * part.length_before, part.rate_now * part.length_now)


def more_requests(pair: Comparison) -> Cause | None:
    """A rise in arrivals, if any. Each counts by its length, so that heavy ones are not lost among many light ones."""
    parts = _parts(pair)
    factor = _factor(parts, _by_rate, least=_LEAST_REQUESTS / pair.calm.seconds * _mean_length(parts))
    culprit = _culprit(parts, _by_rate)
    flows = _flows_of(pair, culprit)
    before, now = _requests(pair, flows)
    rate_before, rate_now = pair.rate(before, pair.calm), pair.rate(now, pair.recent)
    own_factor = rate_now / max(rate_before, _LEAST_REQUESTS / pair.calm.seconds)
    if not is_marked(factor, pair.before.arrived, pair.now.arrived) or not is_marked(
        own_factor, before.arrived, now.arrived
    ):
        return None
    change = f"from {words.figure(rate_before)} to {words.figure(rate_now)}"
    summary = f"Requests rose {change} a second."
    if culprit:
        summary = f"{tenant_ids.name(culprit.tenant)} went {change} requests a second."
    return Cause(
        kind="more-requests",
        subject=culprit.tenant if culprit else None,
        summary=summary,
        factor=factor,
        began=pair.time_of_rise(partial(pair.series.arrived, flows), pair.series.seconds_seen),
        priority=priority_of(culprit.band) if culprit else None,
    )


def longer_requests(pair: Comparison) -> Cause | None:
    if not is_metered(pair):
        return _longer_on_servers(pair)
    parts = _parts(pair)
    factor = _factor(parts, _by_length, least=0)
    if not is_marked(factor, pair.before.metered, pair.now.metered):
        return None
    culprit = _culprit(parts, _by_length)
    flows = _flows_of(pair, culprit)
    before, now = _requests(pair, flows)
    if not before.metered or not now.metered:
        return None
    began = pair.time_of_rise(
        lambda period: pair.series.requests(flows, period).work, partial(pair.series.count, Signal.METERED, flows)
    )
    return Cause(
        kind="longer-requests",
        subject=culprit.tenant if culprit else None,
        summary=_growth_in_words(before, now, culprit),
        factor=factor,
        began=began,
        priority=priority_of(culprit.band) if culprit else None,
    )


def is_metered(pair: Comparison) -> bool:
    """Whether the EPP counted tokens in both stretches."""
    return min(pair.before.metered, pair.now.metered) >= _LEAST_METERED


def tokens(pair: Comparison) -> tuple[Requests, Requests] | None:
    """The pool's tokens before and now, as the EPP counted them or else the model servers. None if neither did."""
    if is_metered(pair):
        return pair.before, pair.now
    before, now = _finished_on_servers(pair, pair.calm), _finished_on_servers(pair, pair.recent)
    return (before, now) if min(before.metered, now.metered) >= _LEAST_METERED else None


def _finished_on_servers(pair: Comparison, period: Span) -> Requests:
    return Requests(
        metered=pair.series.on_servers(Signal.FINISHED, period),
        input_tokens=pair.series.on_servers(Signal.FINISHED_INPUT, period),
        output_tokens=pair.series.on_servers(Signal.FINISHED_OUTPUT, period),
    )


def _longer_on_servers(pair: Comparison) -> Cause | None:
    before, now = tokens(pair) or (Requests(), Requests())
    if not before.work or not now.work:
        return None
    factor = (now.work / now.metered) / (before.work / before.metered)
    if not is_marked(factor, before.metered, now.metered):
        return None
    began = pair.time_of_rise(
        lambda period: _finished_on_servers(pair, period).work, partial(pair.series.on_servers, Signal.FINISHED)
    )
    return Cause("longer-requests", None, _growth_in_words(before, now, None), factor, began)


def _growth_in_words(before: Requests, now: Requests, culprit: Flow | None) -> str:
    """A sentence on answers or on prompts, whichever added more work."""
    answers = (before.output_tokens / before.metered, now.output_tokens / now.metered)
    prompts = (before.input_tokens / before.metered, now.input_tokens / now.metered)
    added = now.work / now.metered - before.work / before.metered
    what, (was, became) = ("answers", answers) if answers[1] - answers[0] >= added / 2 else ("prompts", prompts)
    subject = f"{tenant_ids.name(culprit.tenant)}'s {what}" if culprit else what.capitalize()
    return f"{subject} grew from {was:,.0f} to {became:,.0f} tokens."


def _requests(pair: Comparison, flows: list[Flow]) -> tuple[Requests, Requests]:
    return pair.series.requests(flows, pair.calm), pair.series.requests(flows, pair.recent)


def _flows_of(pair: Comparison, culprit: Flow | None) -> list[Flow]:
    if culprit is None:
        return pair.series.bands
    return [flow for flow in pair.series.tenants if flow.tenant == culprit.tenant]


def _parts(pair: Comparison) -> list[_Part]:
    parts = []
    for band in pair.series.bands:
        named = [flow for flow in pair.series.tenants if flow.band == band.band]
        band_before, band_now = _requests(pair, [band])
        named_before, named_now = _requests(pair, named)
        parts += [_part(pair, flow, *_requests(pair, [flow])) for flow in named]
        parts.append(_part(pair, band, band_before - named_before, band_now - named_now))
    return parts


def _part(pair: Comparison, flow: Flow, before: Requests, now: Requests) -> _Part:
    length_before, length_now = _length(before), _length(now)
    if not is_metered(pair):
        length_before = length_now = 1
    elif length_before is None and length_now is None:
        length_before, length_now = _length(pair.before), _length(pair.now)
    # A tenant that is new has not got longer, and one that has left has not got shorter.
    return _Part(
        flow=flow,
        rate_before=pair.rate(before, pair.calm),
        rate_now=pair.rate(now, pair.recent),
        length_before=length_before or length_now or 1,
        length_now=length_now or length_before or 1,
    )


def _length(requests: Requests) -> float | None:
    return requests.work / requests.metered if requests.metered >= _LEAST_METERED else None


def _mean_length(parts: list[_Part]) -> float:
    return sum(part.length_before for part in parts) / len(parts) if parts else 1


def _sum(parts: list[_Part], move: Callable[[_Part], _Move]) -> _Move:
    moves = [move(part) for part in parts]
    return _Move(sum(each.without for each in moves), sum(each.with_it for each in moves))


def _factor(parts: list[_Part], move: Callable[[_Part], _Move], *, least: float) -> float:
    without, with_it = _sum(parts, move)
    return with_it / max(without, least) if max(without, least) else 1


def _rise(parts: list[_Part], move: Callable[[_Part], _Move]) -> float:
    without, with_it = _sum(parts, move)
    return with_it - without


def _culprit(parts: list[_Part], move: Callable[[_Part], _Move]) -> Flow | None:
    """The tenant that brought most of a rise, in the band where it rose most. Being large is no fault."""
    by_tenant = defaultdict(list)
    for part in parts:
        if tenant_ids.is_one_tenant(part.flow.tenant):
            by_tenant[part.flow.tenant].append(part)
    own = max(by_tenant.values(), key=lambda each: _rise(each, move), default=[])
    if _rise(own, move) <= max(0, _rise(parts, move) / 2):
        return None
    main = max(own, key=lambda part: _rise([part], move))
    neighbours = [part for part in parts if part.flow.band == main.flow.band and part is not main]
    # Its growth against theirs, multiplied out, since either may have started from nothing.
    its_growth = _rise([main], move) * _sum(neighbours, move).without
    their_growth = _rise(neighbours, move) * move(main).without
    return main.flow if its_growth >= _OUTGROWS_FACTOR * their_growth else None
