"""Which pods, ports, tenants or models hold most of some harm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowcontrol import tenant_ids, words

Kind = Literal["pod", "port", "role", "node", "tenant", "model"]

_MOST_OF_THE_HARM = 0.7
_TIMES_THE_REST = 3


class Part(NamedTuple):
    harm: float
    """Requests that were lost, or seconds that were added."""
    requests: float

    @property
    def for_each(self) -> float:
        return self.harm / self.requests if self.requests else 0


@dataclass(frozen=True, slots=True)
class Slice:
    kind: Kind
    names: tuple[str, ...]
    own: Part
    rest: Part

    @property
    def title(self) -> str:
        """Such as "pods a and b"."""
        names = map(tenant_ids.name, self.names) if self.kind in ("tenant", "model") else self.names
        return f"{self.kind}{'s' if len(self.names) > 1 else ''} {words.listing(names)}"

    @property
    def share_of_requests(self) -> float:
        return self.own.requests / (self.own.requests + self.rest.requests)


def standing_out(kind: Kind, parts: Mapping[str, Part], least_harm: float) -> Slice | None:
    """The few that fare far worse than the rest, if they hold most of the harm. Less harm than the least is chance."""
    worst_first = sorted(
        (name for name, part in parts.items() if part.harm >= least_harm and part.requests),
        key=lambda name: (-parts[name].for_each, name),
    )
    whole = _sum(parts, list(parts))
    chosen: list[str] = []
    own = Part(0, 0)
    for name in worst_first:
        if own.harm >= _MOST_OF_THE_HARM * whole.harm and parts[name].for_each < own.for_each / 2:
            break
        chosen.append(name)
        own = Part(own.harm + parts[name].harm, own.requests + parts[name].requests)
    rest = _sum(parts, list(parts.keys() - chosen))
    stands_out = own.harm >= _MOST_OF_THE_HARM * whole.harm and own.for_each >= _TIMES_THE_REST * rest.for_each
    return Slice(kind, tuple(chosen), own, rest) if chosen and rest.requests and stands_out else None


def _sum(parts: Mapping[str, Part], names: list[str]) -> Part:
    return Part(sum(max(0.0, parts[name].harm) for name in names), sum(parts[name].requests for name in names))
