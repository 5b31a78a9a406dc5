"""Rollouts of the model servers, from the revisions and images of their pods."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from flowcontrol import words
from flowcontrol.history.timeline import Change, Entry, Timeline, is_unwatched, turnover_between
from pools.facts import ModelPod, PoolFacts


@dataclass(frozen=True, slots=True)
class _Version:
    """What some of a workload's pods were made from."""

    revision: str
    images: tuple[str, ...]
    first_created: float | None

    def matches(self, other: "_Version") -> bool:
        """Whether the two are one version.

        Bare pods have no revision. An earlier release recorded none, and perhaps no images.
        """
        if self.revision and other.revision:
            return self.revision == other.revision
        return not self.images or not other.images or self.images == other.images

    def __str__(self) -> str:
        images = words.listing(self.images)
        return f"revision {self.revision} ({images})" if self.revision else images


def changes_in(timeline: Timeline) -> Iterator[Change]:
    first = _versions(timeline.all_facts[0])
    for workload, versions in first.items():
        yield from _from_timestamps(workload, versions)
    # A workload is remembered while it has no pods, as between the two halves of a Recreate.
    known = dict(first)
    for before, after in _turning_points(timeline):
        known |= _versions(before.facts)
        for workload, versions in _versions(after.facts).items():
            if workload in known:
                yield from _recorded(workload, known[workload], versions, before, after)
            elif before.facts.pods is not None:
                yield _dated(f"Pods of {_named(workload)} joined, with {versions[-1]}.", versions[-1], before, after)
            known[workload] = versions


def _turning_points(timeline: Timeline) -> Iterator[tuple[Entry, Entry]]:
    """The pairs of entries between which some version gained its first pod or lost its last."""
    counts = Counter(map(_make, timeline.all_facts[0].pods or ()))
    for before, after in pairwise(timeline.entries):
        went, came = turnover_between(before.facts, after.facts)
        had_pods = {make: counts[make] > 0 for make in map(_make, (*went, *came))}
        counts.update(map(_make, came))
        counts.subtract(map(_make, went))
        if any(had != (counts[make] > 0) for make, had in had_pods.items()):
            # Outside the detailed part, an entry's pods are those of its start, as if the record broke off there.
            yield (before if before.start >= timeline.detailed_from else replace(before, end=before.start)), after


def _make(pod: ModelPod) -> tuple[str, str, tuple[str, ...]]:
    return pod.workload, pod.revision, pod.images


def _versions(facts: PoolFacts) -> dict[str, list[_Version]]:
    """Each workload's versions, oldest first."""
    found: dict[str, list[_Version]] = defaultdict(list)
    for pod in sorted(facts.pods or (), key=lambda pod: pod.created or 0):
        version = _Version(pod.revision, pod.images, pod.created)
        if not any(version.matches(each) for each in found[pod.workload]):
            found[pod.workload].append(version)
    return found


def _from_timestamps(workload: str, versions: list[_Version]) -> Iterator[Change]:
    """The rollouts before the record begins, each dated by its oldest pod. What ran before the first is not known."""
    oldest = versions[0]
    if oldest.first_created and oldest.revision:
        text = f"The oldest pod of {_named(workload)} was created, by a rollout or a fresh start, with {oldest}."
        yield Change(oldest.first_created, "rollout", text, inferred=True)
    for old, new in pairwise(versions):
        if new.first_created and new.revision:
            yield Change(new.first_created, "rollout", _began(workload, old, new), inferred=True)


def _recorded(workload: str, old: list[_Version], new: list[_Version], before: Entry, after: Entry) -> Iterator[Change]:
    added = [version for version in new if not any(version.matches(each) for each in old)]
    for version in added:
        yield _dated(_began(workload, old[-1], version), version, before, after)
    if not added and len(old) > 1 and len(new) == 1:
        text = f"The rollout of {_named(workload)} ended: every pod has {new[0]}."
        yield Change(after.start, "rollout", text, inferred=is_unwatched(before, after))


def _dated(text: str, version: _Version, before: Entry, after: Entry) -> Change:
    """A rollout's change. Within a gap in the record, the first new pod tells the time."""
    if not is_unwatched(before, after):
        return Change(after.start, "rollout", text)
    created = version.first_created
    time = created if created and before.end <= created <= after.start else after.start
    return Change(time, "rollout", text, inferred=True)


def _began(workload: str, old: _Version, new: _Version) -> str:
    dropped = words.listing(image for image in old.images if image not in new.images)
    added = words.listing(image for image in new.images if image not in old.images)
    if added and dropped:
        images = f"image {dropped} became {added}"
    elif added or dropped:
        images = f"image {added} was added" if added else f"image {dropped} was removed"
    else:
        images = "the image is the same"
    revisions = f", from revision {old.revision} to {new.revision}" if old.revision and new.revision else ""
    return f"A rollout of {_named(workload)} began{revisions}: {images}."


def _named(workload: str) -> str:
    return workload or "the model servers"
