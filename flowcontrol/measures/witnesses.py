"""Which answers with no token count were failures.

The EPP times an engine's error like a success, and only the missing token count tells of it. But a stream that asks
for no usage lacks one too. So the EPP counts such answers, and the witnesses say what share of them failed.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from flowcontrol.measures.counters import JITTER_SECONDS
from flowcontrol.measures.servers import CURRENT_SECONDS, HELPER_ROLES, Members, pod_and_rank
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.signals import RATES_OF_ANSWERS
from flowcontrol.prometheus.window import Labels, Table, Window
from pools.facts import PoolFacts

UNMISTAKABLE_SHARE = 0.1
"""With no statuses to go by, a smaller share of bad answers may well be the callers' own mistakes."""

_LEAST_RATE = 10 / RATE_SECONDS
# Two rates that are taken of different scrapes differ by this much.
_ABOUT_ALL = 0.85
_BEYOND_THE_RATES_NOISE = 0.03
# Callers' mistakes fall on all pods alike. Chance puts a pod this many standard deviations off once in thousands.
_LEAST_DEVIATIONS = 3.5
_LEAST_OWN_REFUSED_SHARE = 0.05
_TIMES_THE_CLEANEST = 4
_LEAST_MODEL_SHARE = 0.05
_SERVES_NEXT_TO_NONE = 0.2
_TOO_MANY_REQUESTS = "429"


@dataclass(frozen=True, slots=True)
class Port:
    """How requests ended on one port of a model server. The figures are rates a second, over two minutes."""

    pod: str
    number: str
    role: str
    served: float
    errors: float
    """Answered with a 5xx, or ended by an error."""
    refused: float
    """Answered with a 4xx."""
    picked: float
    """The EPP's choices of it, where those are known."""
    stuck: float | None
    """If an engine of it has stopped working on tokens, the requests that this says it runs."""
    has_statuses: bool = False
    refuses_alone: bool = False
    """Its 4xx are no mistakes of callers, since other pods take such requests."""

    @property
    def answered(self) -> float:
        return self.served + self.errors + self.refused

    @property
    def gets(self) -> float:
        return max(self.answered, self.picked)

    @property
    def is_mute(self) -> bool:
        """Whether it is sent requests of which it shows no trace."""
        return self.stuck == 0 and self.picked >= _LEAST_RATE and self.answered < _SERVES_NEXT_TO_NONE * self.picked

    @property
    def failed(self) -> float:
        if self.is_mute:
            return self.picked - self.served
        return self.errors + (self.refused if self.refuses_alone else 0)


class Shares(NamedTuple):
    failed: float = 0
    mistaken: float = 0
    """Refused as the caller's own mistake."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a pool's answers were over two minutes."""

    of_tokenless: Shares = field(default_factory=Shares)
    """Of those to tenants and models that have token counts at other times."""
    of_uncounted: Shares = field(default_factory=Shares)
    """Of those to the others."""
    ports: tuple[Port, ...] = ()
    unserved_model: str = ""
    """A model that callers ask for, and every pod refuses."""
    unexplained_share: float = 0
    """Of all answers, those that lack their usual token count for no reason that any witness gives."""
    unwitnessed_share: float = 0
    """Of all answers, those that never have a token count, while no engine tells of them."""
    quick_share: float = 0
    """Of the bad answers, those that came at once."""

    @property
    def has_bad_answers(self) -> bool:
        return any((*self.of_tokenless, *self.of_uncounted))


NO_VERDICT = Verdict()


class Witnesses:
    """The rates of a pool's EPPs and model servers in a window."""

    def __init__(self, facts: PoolFacts, window: Window, epps: Iterable[str]) -> None:
        self._facts = facts
        self._local = window.namespaces.get(facts.namespace, {})
        tables = (self._local.get(name, {}).get(TableName.ROUTING) for name in epps)
        self._of_epps = [table for table in tables if table and table.times]
        self._verdicts: dict[float, Verdict] = {}

    def at(self, time: float) -> Verdict:
        """By the first rates that take in a time, or else by the last."""
        if not self._times:
            return NO_VERDICT
        then = self._times[min(bisect_left(self._times, time - JITTER_SECONDS), len(self._times) - 1)]
        if then not in self._verdicts:
            self._verdicts[then] = self._verdict(then)
        return self._verdicts[then]

    @cached_property
    def _times(self) -> list[float]:
        return sorted({time for table in self._of_epps for time in table.times})

    @cached_property
    def _of_servers(self) -> list[tuple[str, str, Table]]:
        members = Members(self._facts.pods or ())
        scraped = ((name, target) for name, target in self._local.items() if TableName.SERVERS in target)
        return [
            (name, role, target[TableName.SERVERS])
            for name, target in scraped
            if (role := members.role_of(name)) is not None
        ]

    def _verdict(self, time: float) -> Verdict:
        rates: dict[str, dict[Labels, float]] = defaultdict(lambda: defaultdict(float))
        for table in self._of_epps:
            if (row := _nearest_row(table, time)) is not None:
                for (signal, *labels), values in table.columns.items():
                    if not math.isnan(values[row]):
                        rates[signal][tuple(labels)] += values[row]
        picks: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for (endpoint, pod, port), rate in rates[Signal.PICKS].items():
            picks[pod_and_rank(endpoint or pod)[0]][port] += rate
        ports = [
            port
            for name, role, table in self._of_servers
            if (row := _nearest_row(table, time)) is not None
            for port in _ports(name, role, table, row, picks[name])
        ]
        ready = {pod.name for pod in self._facts.pods or () if pod.endpoints and (pod.ready_changed or 0) <= time}
        every, tokenless, uncounted, unusual, quick = (sum(rates[signal].values()) for signal in RATES_OF_ANSWERS)
        models = {model: rate for (model,), rate in rates[Signal.TOKENLESS_MODEL].items()}
        answers = _Answers(every, tokenless, uncounted, unusual, quick, models)
        # Another pool's requests would be among the engines' counts.
        is_complete = bool(ports) and ready <= {port.pod for port in ports} and not self._facts.shares_pods_with
        return _judged(answers, _with_lone_refusals(ports), is_complete=is_complete)


class _Answers(NamedTuple):
    """Rates a second, as the EPPs have them."""

    all: float
    tokenless: float
    uncounted: float
    unusual: float
    quick: float
    of_tokenless_models: dict[str, float]


def _nearest_row(table: Table, time: float) -> int | None:
    before = table.index_at(time)
    rows = [row for row in (before, before + 1) if 0 <= row < len(table.times)]
    nearest = min(rows, key=lambda row: abs(table.times[row] - time), default=None)
    return nearest if nearest is not None and abs(table.times[nearest] - time) <= CURRENT_SECONDS else None


def _ports(pod: str, role: str, table: Table, row: int, picks: dict[str, float]) -> list[Port]:
    ran = table.row(Signal.SERVER_FINISHED, row)
    finished = {port: rate for (port, _), rate in ran.items()}
    by_reason = table.row(Signal.SERVER_ERRORS, row)
    errors: dict[str, float] = defaultdict(float)
    refused: dict[str, float] = defaultdict(float)
    for (port, status), rate in table.row(Signal.SERVER_STATUSES, row).items():
        (refused if status.startswith("4") and status != _TOO_MANY_REQUESTS else errors)[port] += rate
    stuck: dict[str, float] = defaultdict(float)
    for (instance, _engine), requests in table.row(Signal.SERVER_STILL, row).items():
        stuck[instance.rpartition(":")[2] if ":" in instance else ""] += requests
    numbers = sorted({*finished, *errors, *refused, *stuck})
    return [
        Port(
            pod=pod,
            number=number,
            role=role,
            served=max(0.0, finished.get(number, 0) - by_reason.get((number,), 0)),
            # An error may or may not have come before the status was sent.
            errors=max(errors[number], by_reason.get((number,), 0)),
            refused=refused[number],
            # Behind a sidecar, an engine is scraped on another port than the EPP picks.
            picked=sum(picks.values()) if len(numbers) == 1 else picks.get(number, 0),
            stuck=stuck.get(number),
            has_statuses=any(statuses for _, statuses in ran),
        )
        for number in numbers
    ]


def _with_lone_refusals(ports: Sequence[Port]) -> tuple[Port, ...]:
    alone: set[Port] = set()
    for role in {port.role for port in ports if port.refused}:
        peers = [port for port in ports if port.role == role and port.answered]
        if any(abs(_deviations(port, peers)) >= _LEAST_DEVIATIONS for port in peers):
            # One more refusal for each keeps a pod with few requests from setting the bar at 0.
            cleanest = min((port.refused + 1 / RATE_SECONDS) / port.answered for port in peers)
            least = max(_LEAST_OWN_REFUSED_SHARE, _TIMES_THE_CLEANEST * cleanest)
            alone.update(port for port in peers if port.refused >= least * port.answered)
    return tuple(replace(port, refuses_alone=True) if port in alone else port for port in ports)


def _deviations(port: Port, peers: Sequence[Port]) -> float:
    """How far a port's 4xx are from its fair part of them all."""
    refused = RATE_SECONDS * sum(each.refused for each in peers)
    part = port.answered / sum(each.answered for each in peers)
    spread = math.sqrt(max(1.0, refused * part * (1 - part)))
    return (RATE_SECONDS * port.refused - refused * part) / spread


def _judged(answers: _Answers, ports: tuple[Port, ...], *, is_complete: bool) -> Verdict:
    if not answers.all:
        return Verdict(ports=ports)
    failed = sum(port.failed for port in ports)
    mistaken = sum(port.refused for port in ports if not port.refuses_alone and not port.is_mute)
    model = _unserved_model(answers, mistaken)
    if model:
        of_the_model = min(mistaken, answers.of_tokenless_models[model])
        failed, mistaken = failed + of_the_model, mistaken - of_the_model

    suspect, unexplained = _unaccounted(answers, ports, failed + mistaken, is_complete=is_complete)
    knows_mistakes = is_complete and all(port.has_statuses for port in ports if port.served)
    least_share = _BEYOND_THE_RATES_NOISE if knows_mistakes else UNMISTAKABLE_SHARE
    # Fewer than the engines refused may be more of those, which they have yet to be scraped for.
    if suspect >= max(_LEAST_RATE, mistaken) and failed + suspect >= least_share * answers.all:
        failed, unexplained = failed + suspect, unexplained - suspect

    bad = failed + mistaken
    beyond = bad - answers.tokenless if answers.tokenless < _ABOUT_ALL * bad else 0
    return Verdict(
        of_tokenless=_shares(failed, mistaken, bad, answers.tokenless),
        of_uncounted=_shares(failed, mistaken, beyond, answers.uncounted),
        ports=ports,
        unserved_model=model,
        unexplained_share=unexplained / answers.all if unexplained >= _LEAST_RATE else 0,
        unwitnessed_share=0 if ports else min(1.0, answers.uncounted / answers.all),
        quick_share=min(1.0, answers.quick / bad) if bad else 0,
    )


def _unaccounted(answers: _Answers, ports: Sequence[Port], known: float, *, is_complete: bool) -> tuple[float, float]:
    """Beyond the bad answers that the engines tell of: those that seem to have failed, and those that may have."""
    unusual, quick = (max(0.0, rate - known) for rate in (answers.unusual, answers.quick))
    if not is_complete:
        return min(unusual, quick), unusual
    unserved = answers.all - known - sum(port.served for port in ports if port.role not in HELPER_ROLES)
    # What the engines finished has only ceased to ask for its token counts.
    of_the_counted = min(unusual, unserved) if unserved >= unusual / 2 else 0
    # When traffic jumps, the engines' rates lag the EPP's, so answers that never have a count must be quick too.
    of_any = min(answers.tokenless + answers.uncounted - known, quick) if unserved >= quick / 2 else 0
    suspect = max(0.0, of_the_counted, of_any)
    return suspect, suspect


def _unserved_model(answers: _Answers, refused: float) -> str:
    """A few requests for a model that nobody has are a slip of a caller's, and many are a fault of the pool's."""
    least = max(2 * _LEAST_RATE, _LEAST_MODEL_SHARE * answers.all)
    rates = answers.of_tokenless_models
    fitting = [model for model, rate in rates.items() if rate >= least and _ABOUT_ALL * rate <= refused <= 2 * rate]
    return max(fitting, key=rates.__getitem__, default="")


def _shares(failed: float, mistaken: float, bad: float, answers: float) -> Shares:
    """Of some answers, of which so many were bad."""
    if not bad or not answers:
        return Shares()
    share = 1.0 if bad >= _ABOUT_ALL * answers else bad / answers
    return Shares(share * failed / (failed + mistaken), share * mistaken / (failed + mistaken))
