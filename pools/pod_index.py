"""Which pods a selector picks, and which it nearly picks."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from pools.facts import NearMiss
from pools.objects.pod import Pod
from pools.selectors import Requirement, Selector

_LEAST_SIMILARITY = 0.7
"""Of two label values, from 0 to 1. A typing slip scores above this, and an unrelated name below."""
_MOST_NEAR_MISSES = 3
"""They are hints in one sentence, so only the commonest are kept."""


class PodIndex:
    """A namespace's pods by label, so that its pools cost what they select and not pools × pods."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.pods = sorted(pods, key=lambda pod: pod.name)
        self._by_label: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in self.pods:
            for label in pod.labels.items():
                self._by_label[label].append(pod)

    def labelled(self, key: str, value: str) -> list[Pod]:
        return self._by_label.get((key, value), [])

    def select(self, selector: Selector) -> list[Pod]:
        """The pods that match, in order of name."""
        # Each key=value term narrows the search, so only the shortest list needs testing.
        candidates = self.pods
        for term in selector.requirements:
            if term.operator == "In" and len(term.values) == 1:
                candidates = min(candidates, self.labelled(term.key, term.values[0]), key=len)
        return [pod for pod in candidates if selector.matches(pod.labels)]

    def near_misses(self, selector: Selector) -> tuple[NearMiss, ...]:
        """The labels that each keep some pods out, and how many, the commonest first."""
        misses: Counter[tuple[str, str]] = Counter()
        for pod in self.pods:
            term = _nearly_met(selector, pod)
            if term is None:
                continue
            value = pod.labels.get(term.key)
            found = f"no {term.key} label" if value is None else f"{term.key}={value}"
            misses[str(term), found] += 1
        commonest = misses.most_common(_MOST_NEAR_MISSES)
        return tuple(NearMiss(wanted, found, count) for (wanted, found), count in commonest)


def _nearly_met(selector: Selector, pod: Pod) -> Requirement | None:
    """The one term that keeps out a pod which seems meant for the pool."""
    failed = [term for term in selector.requirements if not term.matches(pod.labels)]
    if pod.epp or len(failed) != 1:
        return None
    term = failed[0]
    if len(selector.requirements) > 1:
        return term
    # Every stranger fails a lone term, so the pod's value must at least look like the wanted one.
    value = pod.labels.get(term.key)
    if value and any(_alike(value, wanted) for wanted in term.values):
        return term
    return None


def _alike(one: str, other: str) -> bool:
    if one in other or other in one:
        return True
    return SequenceMatcher(a=one.lower(), b=other.lower()).ratio() >= _LEAST_SIMILARITY
