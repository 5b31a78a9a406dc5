"""What changed in a range: differences between recorded facts, and findings raised and cleared."""

import difflib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from flowcontrol import assess, words
from flowcontrol.config import loader
from flowcontrol.history.past import Past
from flowcontrol.prometheus.window import LIVE_SECONDS
from pools.facts import PoolFacts

Kind = Literal["config", "policy", "objective", "restart", "endpoints", "raised", "cleared"]

_MOST_LOOKS = 120
_LOOK_SECONDS = 15
_UNWATCHED_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Change:
    time: float
    kind: Kind
    text: str
    diff: str = ""
    inferred: bool = False
    """Not seen as it happened, but worked out from timestamps or series."""


def diff(before: str, after: str, names: tuple[str, str] = ("before", "after")) -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), *names, lineterm=""))


def between(past: Past) -> list[Change]:
    """Newest first."""
    found = [*_from_timestamps(past), *_from_series(past)]
    recorded_from = min((entry.start for entry in past.timeline.entries), default=0)
    for before, after in pairwise(past.timeline.entries):
        unwatched = after.start - before.end > _UNWATCHED_SECONDS
        found += [
            Change(after.start, *change, inferred=unwatched) for change in _differences(before.facts, after.facts)
        ]
    for episode in past.timeline.episodes:
        # One that was under way when the record began has been worked out from the series already.
        earlier = [
            each
            for each in found
            if each.inferred and each.text.partition(":")[0] == episode.code and each.time <= episode.raised
        ]
        if not earlier or earlier[-1].kind == "cleared" or episode.raised > recorded_from + _LOOK_SECONDS:
            found.append(Change(episode.raised, "raised", f"{episode.code}: {episode.summary}"))
        found += [Change(episode.cleared, "cleared", episode.code)] if episode.cleared else []
    return sorted(
        (change for change in found if past.start <= change.time <= past.end), key=lambda change: -change.time
    )


def _differences(before: PoolFacts, after: PoolFacts) -> Iterator[tuple[Kind, str, str]]:
    old, new = _desired(before), _desired(after)
    if old is not None and new is not None and old != new:
        yield "config", "The config was edited.", diff(old, new)
    elif old is not None and new is None and after.replicas:
        yield "config", words.sentence(f"the config can no longer be read: {after.replicas[0].config.problem}"), ""
    old, new = _running(before), _running(after)
    if old is not None and new is not None and old != new:
        yield "policy", f"The EPP loaded a new config; its policy is {_policy(new)}.", diff(old, new)
    if before.objectives is not None and after.objectives is not None:
        was, now = (
            {each.name: each.priority or 0 for each in facts.objectives or () if each.link} for facts in (before, after)
        )
        for name in sorted(was.keys() | now.keys()):
            if name not in now:
                yield "objective", f"Objective {name} (priority {was[name]}) was removed.", ""
            elif name not in was:
                yield "objective", f"Objective {name} was added with priority {now[name]}.", ""
            elif was[name] != now[name]:
                yield "objective", f"Objective {name} went from priority {was[name]} to {now[name]}.", ""
    starts = {(replica.uid, replica.started) for replica in before.replicas}
    for replica in after.replicas:
        if replica.started and (replica.uid, replica.started) not in starts:
            yield "restart", f"EPP {replica.name} {'restarted' if replica.restarts else 'started'}.", ""
    if None not in (counts := (before.ready_endpoints, after.ready_endpoints)) and counts[0] != counts[1]:
        yield "endpoints", f"Ready endpoints went from {counts[0]} to {counts[1]}.", ""


def _desired(facts: PoolFacts) -> str | None:
    newest = max(facts.replicas, key=lambda replica: replica.started or math.inf, default=None)
    return newest.config.text if newest else None


def _running(facts: PoolFacts) -> str | None:
    loaded = (replica for replica in facts.replicas if replica.loaded_text is not None)
    newest = max(loaded, key=lambda replica: replica.started or 0, default=None)
    return newest.loaded_text if newest else None


def _policy(text: str) -> str:
    policy = loader.load(text).policy_document
    if policy is None:
        return "not valid"
    parameters = words.listing(f"{name} {value}" for name, value in policy["parameters"].items())
    return f"{policy['type']} ({parameters})" if parameters else str(policy["type"])


def _from_timestamps(past: Past) -> Iterator[Change]:
    """Before the record begins, the objects still tell when they last changed."""
    facts = past.timeline.all_facts[0]
    stamps: list[tuple[float | None, Kind, str]] = [
        *((replica.started, "restart", f"EPP {replica.name} started.") for replica in facts.replicas),
        *((replica.config.changed, "config", "The config was written.") for replica in facts.replicas[:1]),
        *(
            (each.created, "objective", f"Objective {each.name} was created.")
            for each in facts.objectives or ()
            if each.link
        ),
    ]
    return (Change(time, kind, text, inferred=True) for time, kind, text in stamps if time)


def _from_series(past: Past) -> Iterator[Change]:
    """Where nothing was recorded, the same rules are run again over the series."""
    first_scrape = min((epp.table("pool").times[0] for epp in past.epps if epp.table("pool").times), default=None)
    if not past.is_fine or first_scrape is None:
        return
    step = _LOOK_SECONDS * math.ceil((past.end - past.start) / _MOST_LOOKS / _LOOK_SECONDS)
    open_codes: set[str] | None = None
    for time in range(math.ceil(max(past.start, first_scrape) / step) * step, int(past.end) + 1, step):
        facts, standing_in = past.timeline.at(time)
        if not standing_in and past.timeline.episodes:
            open_codes = None
            continue
        window = past.window.cut(time - LIVE_SECONDS, time)
        findings = {each.code: each for each in assess.assess(facts, window, time, standing_in=standing_in).findings}
        if open_codes is not None:
            for code in sorted(findings.keys() - open_codes):
                yield Change(time, "raised", f"{code}: {findings[code].summary}", inferred=True)
            yield from (Change(time, "cleared", code, inferred=True) for code in sorted(open_codes - findings.keys()))
        open_codes = set(findings)
