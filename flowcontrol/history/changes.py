"""What changed in a range: differences between recorded facts, and findings raised and cleared."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from flowcontrol import words
from flowcontrol.epp.config import loader
from flowcontrol.history import finding_changes, rollouts
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Change, ChangeKind, Timeline, is_unwatched, turnover_between
from pools.facts import PoolFacts

INSTALLING_SECONDS = 60
"""What is written this soon after the pool itself is its installation, and no change to it."""
_STARTING_SECONDS = 10
"""A new pod is marked as not Ready within moments of being made."""


def diff(before: str, after: str, names: tuple[str, str] = ("before", "after")) -> str:
    """A unified diff of two texts."""
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), *names, lineterm=""))


def between(past: PoolHistory) -> list[Change]:
    """The changes within a range, newest first."""
    found = [*of_objects(past.timeline), *finding_changes.between(past)]
    in_range = [change for change in found if past.start <= change.time <= past.end]
    return sorted(in_range, key=lambda change: -change.time)


def of_objects(timeline: Timeline) -> list[Change]:
    """Every change to the pool's objects that is known, in no order."""
    return [
        *_from_timestamps(timeline),
        *_from_entries(timeline),
        *_endpoint_counts(timeline),
        *rollouts.changes_in(timeline),
    ]


def _from_entries(timeline: Timeline) -> Iterator[Change]:
    """The differences between each recorded set of facts and the next."""
    for before, after in pairwise(timeline.entries):
        for compare in (_config_edits, _config_loads, _objective_edits, _restarts):
            for change in compare(before.facts, after.facts, after.start):
                yield replace(change, inferred=is_unwatched(before, after))


def _config_edits(before: PoolFacts, after: PoolFacts, time: float) -> Iterator[Change]:
    old = _desired_config(before)
    new = _desired_config(after)
    if old is None or old == new:
        return
    if new is not None:
        yield Change(time, "config", "The config was edited.", diff(old, new))
    elif after.replicas:
        problem = after.replicas[0].config.problem
        yield Change(time, "config", words.sentence(f"the config can no longer be read: {problem}"))


def _config_loads(before: PoolFacts, after: PoolFacts, time: float) -> Iterator[Change]:
    old = running_config(before)
    new = running_config(after)
    if old is not None and new is not None and old != new:
        yield Change(time, "policy", f"The EPP loaded a new config; its policy is {_policy(new)}.", diff(old, new))


def _objective_edits(before: PoolFacts, after: PoolFacts, time: float) -> Iterator[Change]:
    if before.objectives is None or after.objectives is None:
        return
    old = {objective.name: objective.priority or 0 for objective in before.objectives if objective.link}
    new = {objective.name: objective.priority or 0 for objective in after.objectives if objective.link}
    for name in sorted(old.keys() | new.keys()):
        if name not in new:
            yield Change(time, "objective", f"Objective {name} (priority {old[name]}) was removed.")
        elif name not in old:
            yield Change(time, "objective", f"Objective {name} was added with priority {new[name]}.")
        elif old[name] != new[name]:
            yield Change(time, "objective", f"Objective {name} went from priority {old[name]} to {new[name]}.")


def _restarts(before: PoolFacts, after: PoolFacts, time: float) -> Iterator[Change]:
    known_starts = {(replica.uid, replica.started) for replica in before.replicas}
    for replica in after.replicas:
        if replica.started and (replica.uid, replica.started) not in known_starts:
            verb = "restarted" if replica.restarts else "started"
            yield Change(time, "restart", f"EPP {replica.name} {verb}.")


def _endpoint_counts(timeline: Timeline) -> Iterator[Change]:
    """Changes in the Ready endpoints. The count is carried from entry to entry, as a large pool may have thousands."""
    new = sum(pod.endpoints for pod in timeline.all_facts[0].pods or ())
    for before, after in pairwise(timeline.entries):
        went, came = turnover_between(before.facts, after.facts)
        old, new = new, new + sum(pod.endpoints for pod in came) - sum(pod.endpoints for pod in went)
        is_known = before.facts.pods is not None and after.facts.pods is not None
        if old != new and is_known and before.start >= timeline.detailed_from:
            unwatched = is_unwatched(before, after)
            yield Change(after.start, "endpoints", f"Ready endpoints went from {old} to {new}.", inferred=unwatched)


def _desired_config(facts: PoolFacts) -> str | None:
    """What the newest replica would load. One that has yet to start is the newest of all."""
    newest = max(facts.replicas, key=lambda replica: replica.started or math.inf, default=None)
    return newest.config.text if newest else None


def running_config(facts: PoolFacts) -> str | None:
    """What was loaded last, as far as is known."""
    loaded = [replica for replica in facts.replicas if replica.loaded_text is not None]
    newest = max(loaded, key=lambda replica: replica.started or 0, default=None)
    return newest.loaded_text if newest else None


def _policy(text: str) -> str:
    policy = loader.load(text).policy_document
    if policy is None:
        return "not valid"
    parameters = words.listing(f"{name} {value}" for name, value in policy["parameters"].items())
    return f"{policy['type']} ({parameters})" if parameters else str(policy["type"])


def _from_timestamps(timeline: Timeline) -> Iterator[Change]:
    """The changes from before the record begins, as the objects still tell when they last changed."""
    facts = timeline.all_facts[0]
    installed = (facts.created or 0) + INSTALLING_SECONDS

    def dated(time: float, kind: ChangeKind, text: str) -> Change:
        return Change(time, kind, text, inferred=True, is_creation=time <= installed)

    for replica in facts.replicas:
        if replica.started:
            yield dated(replica.started, "restart", f"EPP {replica.name} started.")
    if facts.replicas and (written := facts.replicas[0].config.changed):
        yield dated(written, "config", "The config was written.")
    for objective in facts.objectives or ():
        if objective.link and objective.created:
            yield dated(objective.created, "objective", f"Objective {objective.name} was created.")
    yield from _pods_gone_unready(facts)


def _pods_gone_unready(facts: PoolFacts) -> Iterator[Change]:
    """A change for each minute in which pods stopped being Ready. One that was never Ready has stopped nothing."""
    by_minute = defaultdict(list)
    for pod in facts.pods or ():
        if not pod.ready and pod.ready_changed and pod.ready_changed - (pod.created or 0) > _STARTING_SECONDS:
            by_minute[pod.ready_changed // 60].append((pod.ready_changed, pod.name))
    for pods in by_minute.values():
        names = words.listing(name for _, name in pods)
        yield Change(min(pods)[0], "endpoints", f"{names} stopped being Ready.", inferred=True)
