"""The pieces that signals are written with. Text from outside enters a query only through here."""

import json
import math
import os.path
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote_plus

from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS, TargetKey

RATE_SECONDS = 120
"""Long enough to hold two scrapes that are a minute apart."""
PIECE_SECONDS = 6 * 3600
"""A longer range is read in pieces. At each point of timestamp(), Prometheus 2.42 decodes from the range's start."""
SIGNAL_LABEL = "signal"
"""Tells apart the signals in one answer."""

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_MATCHER = rf'\s*{_NAME}\s*(?:=~|!~|!=|=)\s*"(?:[^"\\\n]|\\.)*"\s*'
# Common proxies refuse a request line of over 8,192 bytes, and the path and other parameters need room too.
_LONGEST_QUERY = 7500
# A list of names is repeated in every selector of a query.
_LONGEST_POD_LIST = 160
_LONGEST_PREFIX_LIST = 50
_LONGEST_NAMESPACE_LIST = 200
_LEAST_POINTS_IN_A_PIECE = 24
# These tell scrapes apart at most sites, so a second scrape counts once even before a survey has seen it.
_USUAL_SCRAPE_LABELS = frozenset({"instance", "job", "prometheus_replica", "replica"})
# Series of a model server that differ in one of these count different requests. Any other label marks a copy: a
# second scrape, or a further GPU of the same engine.
_OF_DIFFERENT_REQUESTS = (
    *("port", "engine", "dp_rank", "model_name", "is_streaming", "priority"),
    *("cache_source", "handler"),
)


@dataclass(frozen=True, slots=True)
class QueryBuilder:
    """How one site labels its series, and which part of them a query is about."""

    namespace_label: str = "namespace"
    pod_label: str = "pod"
    selector: str = ""
    """The site's own matchers, such as cluster="prod"."""
    narrowing: tuple[str, ...] = ()
    """Matchers that limit a query to some namespaces or pods."""
    step: int = GRID_SECONDS
    range_seconds: int = RATE_SECONDS
    """The length of the range that is being read."""
    look_seconds: int = GRID_SECONDS - 1
    """A little under the shortest time between two scrapes of an EPP, so that looks this far apart miss none."""
    old_names: bool = True
    """Prometheus evaluates both sides of an `or`, so these are left out while every EPP has the new ones."""
    scrape_labels: frozenset[str] = frozenset()
    """The labels that a survey saw differ between two scrapes of one EPP. Empty if each is scraped once."""
    tenant_matcher: str = ""
    """Limits the signals that keep tenants apart to some tenants."""
    skipped_bounds: tuple[str, ...] = ()
    """The buckets of a histogram that are not asked for."""
    is_victoria: bool = False
    """VictoriaMetrics reads some PromQL differently."""
    holds_last: bool = False
    """Only for signals that take no range of their series. A rate over the step then gives way to the counter."""

    def __post_init__(self) -> None:
        for label in (self.namespace_label, self.pod_label):
            if not re.fullmatch(_NAME, label):
                raise ValueError(f"{label!r} is not a Prometheus label name")
        if self.selector and not re.fullmatch(rf"{_MATCHER}(?:,{_MATCHER})*", self.selector):
            raise ValueError(f'{self.selector!r} is not a label selector such as cluster="prod",region=~"eu-.*"')

    def target_of(self, labels: Mapping[str, str]) -> TargetKey:
        """The pod that a series with these labels was scraped from."""
        return labels.get(self.namespace_label, ""), labels.get(self.pod_label, "")

    def corrects(self, earlier: "QueryBuilder") -> bool:
        """Whether what an earlier builder asked for may have missed an EPP, or counted one twice."""
        old_names_appeared = self.old_names and not earlier.old_names
        new_scrape_labels = self.scrape_labels - earlier.scrape_labels - _USUAL_SCRAPE_LABELS
        return old_names_appeared or bool(new_scrape_labels)

    def within(self, namespaces: Iterable[str]) -> "QueryBuilder":
        """Narrowed to some namespaces, unless they are too many to list."""
        names = sorted(namespaces)
        if not names or not can_name(names):
            return self
        # Series with no namespace stay in, so that they can be reported as ambiguous.
        return self._narrowed(self.namespace_label, [*names, ""])

    def of_pods(self, pods: Iterable[str]) -> "QueryBuilder":
        """Narrowed to some pods. A long list gives way to how their names start."""
        names = sorted(pods)
        if len("".join(names)) < _LONGEST_POD_LIST:
            return self._narrowed(self.pod_label, names)
        # A Deployment adds two words to its name.
        stems = sorted({name.rsplit("-", 2)[0] for name in names})
        if len(stems) > 1 and len("|.*".join(stems)) < _LONGEST_POD_LIST:
            return self._narrowed(self.pod_label, stems, ".*")
        prefix = os.path.commonprefix(names)  # noqa: RUF071 (names, not paths)
        return self._narrowed(self.pod_label, [prefix], ".*")

    def of_pods_in_batches(self, pods: Iterable[str]) -> list["QueryBuilder"]:
        """Dialects that cover the pods between them, each by their full names."""
        return [self.of_pods(batch) for batch in _batches(sorted(pods), _LONGEST_POD_LIST)]

    def of_tenants(self, fairness_ids: Iterable[str], *, any_case: bool = False) -> "QueryBuilder":
        pattern = "|".join(re.escape(each).replace("\\-", "-") for each in fairness_ids)
        return self._of_tenants_matching(f"(?i){pattern}" if any_case else pattern)

    def of_tenants_in_batches(
        self, fairness_ids: Iterable[str], longest_list: int, *, any_case: bool = False
    ) -> list["QueryBuilder"]:
        """Dialects that cover the IDs between them, each with a list of at most so many characters."""
        return [self.of_tenants(batch, any_case=any_case) for batch in _batches(fairness_ids, longest_list)]

    def of_tenants_containing(self, text: str) -> "QueryBuilder":
        """Narrowed to the fairness IDs that hold a text, in any case."""
        return self._of_tenants_matching(f"(?is).*{re.escape(text)}.*")

    def _of_tenants_matching(self, pattern: str) -> "QueryBuilder":
        # PromQL reads no surrogate pairs, and takes a bare replacement character for broken UTF-8.
        quoted = json.dumps(pattern, ensure_ascii=False).replace("\ufffd", "\\ufffd")
        return replace(self, tenant_matcher=f"fairness_id=~{quoted}")

    def of_pods_starting(self, prefixes: Iterable[str]) -> "QueryBuilder":
        """Narrowed to the pods whose names start in some ways. A long list gives way to its common prefix."""
        starts = sorted(set(prefixes))
        if len("".join(starts)) >= _LONGEST_PREFIX_LIST:
            starts = [os.path.commonprefix(starts)]  # noqa: RUF071 (names, not paths)
        return self._narrowed(self.pod_label, starts, ".*")

    def of_pods_ending(self, characters: str) -> "QueryBuilder":
        pattern = f".*[{re.escape(characters)}]"
        return replace(self, narrowing=(*self.narrowing, f"{self.pod_label}=~{json.dumps(pattern)}"))

    def _narrowed(self, label: str, values: list[str], suffix: str = "") -> "QueryBuilder":
        # A hyphen needs no escape, and operators read these queries.
        pattern = "|".join(re.escape(value).replace("\\-", "-") + suffix for value in values)
        return replace(self, narrowing=(*self.narrowing, f"{label}=~{json.dumps(pattern)}"))

    def fitted(self, expression: "Expression") -> str:
        """The query, short enough for a URL. To be so it may cover more pods or namespaces than the builder names."""
        query = expression(self)
        if fits_a_url(query) or not self.narrowing:
            return query
        without_longest = sorted(self.narrowing, key=len)[:-1]
        return replace(self, narrowing=tuple(without_longest)).fitted(expression)

    @property
    def target(self) -> str:
        """The labels that name a pod, for `by` and `on`."""
        return f"{self.namespace_label},{self.pod_label}"

    @property
    def is_timestamp_slow(self) -> bool:
        return self.range_seconds > PIECE_SECONDS and not self.is_victoria

    def series(self, metric: str, *matchers: str) -> str:
        """A selector of the metric's series at this site."""
        if self.skipped_bounds and metric.endswith("_bucket"):
            matchers += (f"le!~{json.dumps('|'.join(map(re.escape, self.skipped_bounds)))}",)
        inside = ",".join(filter(None, (self.selector, *self.narrowing, *matchers)))
        selector = f"{metric}{{{inside}}}" if inside else metric
        return f"last_over_time({selector}[{max(self.step, RATE_SECONDS)}s])" if self.holds_last else selector

    def by(self, function: str, expression: str, *labels: str) -> str:
        """An aggregation for each pod, and for each value of the labels."""
        return f"{function} by({','.join((self.target, *labels))})({expression})"

    def total(self, expression: str, *labels: str) -> str:
        """A sum over every label of the EPP's own, known or not, that counts a twice-scraped pod once."""
        return self.by("max", self.per_scrape("sum", expression, *labels), *labels)

    def per_scrape(self, function: str, expression: str, *labels: str) -> str:
        """An aggregation for each pod that keeps apart the scrapes of a twice-scraped pod."""
        of_a_scrape = [_spelt(name) for name in sorted(self.scrape_labels | _USUAL_SCRAPE_LABELS)]
        return self.by(function, expression, *of_a_scrape, *labels)

    def first(self, *choices: str) -> str:
        """Per pod, the first choice that has any series, so that a pod with both names is not counted twice.

        The last of several choices must be the one with the old names.
        """
        wanted = choices if self.old_names or len(choices) == 1 else choices[:-1]
        return self.either(*(f"({choice})" for choice in wanted))

    def either(self, *choices: str) -> str:
        """Per pod, the first choice that has any series. Each must be one operand, with no bare `or` in it."""
        on_pod = f"on({self.target})"
        if not self.is_victoria:
            return f" or {on_pod} ".join(choices)
        # It would fill a gap in one series with the values of any other of the same pod.
        alone = (f" unless {on_pod} ".join([choice, *choices[:index]]) for index, choice in enumerate(choices))
        return " or ".join(f"({each})" for each in alone)

    def rate(self, metric: str, *matchers: str) -> str:
        return f"rate({self.series(metric, *matchers)}[{RATE_SECONDS}s])"

    def step_rate(self, metric: str, *matchers: str) -> str:
        """A rate that on a long range is over the whole step."""
        if self.holds_last:
            return self.series(metric, *matchers)
        span = f"{self.series(metric, *matchers)}[{rate_seconds(self.step)}s]"
        if self.is_victoria:
            # Its rate() is over the time that a series lived, so a new one would count as if it had always been there.
            return f"(increase({span})/{rate_seconds(self.step)})"
        return f"rate({span})"

    def over_engines(self, figures: str, *labels: str, function: str = "sum") -> str:
        """A model server's figure, over its ports and engines. It may be told apart by `port`."""
        # Two jobs may scrape one port under different host names.
        with_port = f'label_replace({figures},"port","$1","instance",".*:(.*)")'
        apart = dict.fromkeys((*_OF_DIFFERENT_REQUESTS, *labels))
        return self.by(function, self.by("max", with_port, *apart), *labels)

    def mean(self, metric: str) -> str:
        """A gauge's mean over the span of a rate."""
        return f"avg_over_time({self.series(metric)}[{RATE_SECONDS}s])"

    def scrape_time(self, *metrics: str) -> str:
        """When each pod was scraped, by the first of the metrics that it exports."""
        return " or ".join(self.by("max", f"timestamp({self.series(metric)})") for metric in metrics)

    def latest(self, metric: str, marker: str) -> str:
        """Without staleness markers an ended series lingers, so keep only those as new as the marker."""
        series = self.series(metric)
        if self.is_timestamp_slow:
            lately = f"({series} and count_over_time({series}[{LONGEST_SCRAPE_SECONDS}s]))"
            return self.either(lately, series)
        return f"{series} unless timestamp({series})<on({self.target})group_left(){self.scrape_time(marker)}"

    def newest(self, metric: str) -> str:
        """A gauge as the last scrape had it. The highest of several scrapes may be the oldest, or one that lingers."""
        if not self.scrape_labels:
            return self.series(metric)
        return self.latest(metric, metric)

    def within_step(self, function: str, expression: str, look_seconds: int = 0) -> str:
        """Over each step of a long range, by default with a look at every scrape."""
        between_looks = min(self.step, look_seconds or self.look_seconds)
        return f"{function}(({expression})[{self.step}s:{between_looks}s])"


Expression = Callable[[QueryBuilder], str]
"""Writes PromQL with a site's QueryBuilder."""


def tagged(expression: str, label: str, value: str) -> str:
    """With a further label, so that `or` keeps it beside a like expression."""
    return f'label_replace({expression},"{label}","{value}","","")'


def can_name(namespaces: Iterable[str]) -> bool:
    return len("".join(namespaces)) < _LONGEST_NAMESPACE_LIST


def fits_a_url(query: str) -> bool:
    return len(quote_plus(query)) <= _LONGEST_QUERY


def rate_seconds(step: int) -> int:
    """The span of each rate. On a long range it is the whole step, so that no request falls between two points."""
    return max(RATE_SECONDS, step)


def piece_seconds(step: int) -> int:
    """The longest range that one query covers."""
    return max(_LEAST_POINTS_IN_A_PIECE, math.ceil(PIECE_SECONDS / step)) * step


def _batches(names: Iterable[str], longest_list: int) -> list[list[str]]:
    batches: list[list[str]] = []
    for name in names:
        if not batches or len("|".join([*batches[-1], name])) > longest_list:
            batches.append([])
        batches[-1].append(name)
    return batches


def _spelt(label: str) -> str:
    """Only a back end that allows other characters in a label's name has such names, and it takes them in quotes."""
    return label if re.fullmatch(_NAME, label) else json.dumps(label, ensure_ascii=False)
