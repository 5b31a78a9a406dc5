"""Usage by tenant, pool or owner, and its trend."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dashboard.review import usage_document
from dashboard.review.document import Json
from dashboard.review.usage_scan import Line, heaviest_first
from flowcontrol import spans, tenant_ids
from flowcontrol.review.usage import reading
from flowcontrol.review.usage.amounts import IDLE, UNOBSERVED, Amounts, User, added
from flowcontrol.spans import Span
from pools.facts import PoolKey

GROUPINGS: Mapping[str, Callable[[Line], Hashable]] = {
    "tenant": lambda line: line.user,
    "pool": lambda line: line.key,
    "owner": lambda line: line.owner,
}
_KIND_NAMES = {"unattributed": "No tenant known", "idle": "Idle", "unobserved": "Not observed"}
_MOST_COLOURS = 6


class Measure(NamedTuple):
    label: str
    of: Callable[[Amounts], float]


MEASURES = {
    "gpu_hours": Measure("GPU-hours", lambda amounts: amounts.gpu_hours or 0),
    "pod_hours": Measure("Pod-hours", lambda amounts: amounts.pod_hours),
    "tokens": Measure("Tokens", lambda amounts: amounts.input + amounts.output),
    "requests": Measure("Requests", lambda amounts: amounts.requests),
}


def name_of(user: User) -> str:
    return _KIND_NAMES[user.kind] if user.tenant is None else tenant_ids.name(user.tenant)


@dataclass(frozen=True, slots=True)
class Group:
    subject: Hashable
    lines: Sequence[Line]
    total: Amounts

    @classmethod
    def of(cls, subject: Hashable, lines: Sequence[Line]) -> "Group":
        return cls(subject, lines, added(line.total for line in lines))

    @property
    def user(self) -> User | None:
        return self.subject if isinstance(self.subject, User) else None

    @property
    def key(self) -> PoolKey | None:
        return self.subject if isinstance(self.subject, PoolKey) else None

    @property
    def name(self) -> str:
        return name_of(self.user) if self.user else str(self.subject) or "No owner"

    @property
    def figures(self) -> Json:
        is_uncounted = not self.total.requests and any(map(usage_document.is_uncounted, self.lines))
        return usage_document.figures(self.total, is_uncounted=is_uncounted)

    @property
    def idle_share(self) -> float | None:
        """Of the time that was observed."""
        seconds = [(line.user, line.total.pod_seconds) for line in self.lines if line.user != UNOBSERVED]
        whole = sum(each for _, each in seconds)
        return sum(each for user, each in seconds if user == IDLE) / whole if whole else None


def grouped(lines: Iterable[Line], by: str) -> list[Group]:
    """The heaviest first."""
    found = defaultdict(list)
    for line in lines:
        found[GROUPINGS[by](line)].append(line)
    groups = [Group.of(subject, own) for subject, own in found.items()]
    # With nothing known of such time, there is nothing to show.
    shown = (each for each in groups if each.user != UNOBSERVED or each.total.pod_seconds)
    return sorted(shown, key=lambda each: heaviest_first(each.user or User("tenant", each.name), each.total))


class Block(NamedTuple):
    """A group's part of a bar. Its place is in percent of the drawing."""

    name: str
    colour: str
    value: float
    top: float
    height: float


class Bar(NamedTuple):
    span: Span
    left: float
    width: float
    blocks: list[Block]


class Trend(NamedTuple):
    bars: list[Bar]
    highest: float
    key: list[tuple[str, str]]
    """Each colour, and its name."""
    seconds: int


def trend(groups: Sequence[Group], measure: Measure, span: Span) -> Trend:
    """The largest groups each have a colour, and the others share one."""
    present = sorted((each for each in groups if measure.of(each.total)), key=lambda each: -measure.of(each.total))
    named = [each for each in present if not each.user or each.user.tenant is not None]
    layers = [(f"series-{index}", each.name, [each]) for index, each in enumerate(named[:_MOST_COLOURS])]
    if others := named[_MOST_COLOURS:]:
        layers.append(("others", f"{len(others):,} more", others))
    layers += [(each.user.kind, each.name, [each]) for each in present if each.user and each.user.tenant is None]

    sums = [_by_bar(members, measure) for _, _, members in layers]
    seconds = reading.bar_seconds(span)
    cuts = spans.cut(spans.rounded_out(span, seconds), seconds)
    highest = max(sum(each.get(cut.start, 0) for each in sums) for cut in cuts)
    bars = []
    for index, cut in enumerate(cuts):
        top, blocks = 100.0, []
        for (colour, name, _), values in zip(layers, sums, strict=True):
            if value := values.get(cut.start):
                top -= 100 * value / highest
                blocks.append(Block(name, colour, value, round(top, 2), round(100 * value / highest, 2)))
        within = Span(max(cut.start, span.start), min(cut.end, span.end))
        bars.append(Bar(within, round(100 * index / len(cuts), 2), round(90 / len(cuts), 2), blocks))
    return Trend(bars, highest, [(colour, name) for colour, name, _ in layers], seconds)


def _by_bar(groups: Iterable[Group], measure: Measure) -> dict[float, float]:
    sums: dict[float, float] = defaultdict(float)
    for group in groups:
        for line in group.lines:
            for start, amounts in line.bars.items():
                sums[start] += measure.of(amounts)
    return sums
