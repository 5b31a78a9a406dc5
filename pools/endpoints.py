"""Which pods a selector picks, and which of their ports count as endpoints."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from pools.facts import ModelPod, NearMiss
from pools.pods import Pod
from pools.selectors import Selector

ROLE_LABEL = "llm-d.ai/role"
_ALIKE = 0.7


class PodIndex:
    """A namespace's pods by label, so that its pools cost what they select and not pools × pods."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.pods = sorted(pods, key=lambda pod: pod.name)
        self._by_label: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in self.pods:
            for label in pod.labels.items():
                self._by_label[label].append(pod)

    def select(self, selector: Selector) -> list[Pod]:
        narrowed = [
            self._by_label.get((term.key, term.values[0]), [])
            for term in selector.requirements
            if term.operator == "In" and len(term.values) == 1
        ]
        return [pod for pod in min(narrowed, key=len, default=self.pods) if selector.matches(pod.labels)]

    def near_misses(self, selector: Selector) -> tuple[NearMiss, ...]:
        """Pods that fail just one term; if that is the only term, their value must at least look alike."""
        misses: Counter[tuple[str, str]] = Counter()
        for pod in self.pods:
            failed = [term for term in selector.requirements if not term.matches(pod.labels)]
            if len(failed) != 1 or pod.epp:
                continue
            term, value = failed[0], pod.labels.get(failed[0].key)
            if len(selector.requirements) > 1 or (value and any(_alike(value, wanted) for wanted in term.values)):
                misses[str(term), f"no {term.key} label" if value is None else f"{term.key}={value}"] += 1
        return tuple(NearMiss(wanted, found, count) for (wanted, found), count in misses.most_common(3))


def _alike(one: str, other: str) -> bool:
    return one in other or other in one or SequenceMatcher(a=one.lower(), b=other.lower()).ratio() >= _ALIKE


def model_pod(pod: Pod, target_ports: tuple[int, ...]) -> ModelPod:
    ports = target_ports
    if pod.active_ports is not None:
        listed = {port.strip() for port in pod.active_ports.split(",")}
        ports = tuple(port for port in ports if str(port) in listed)
    return ModelPod(
        name=pod.name,
        ready=pod.ready,
        ports=ports,
        terminating=pod.terminating,
        role=pod.labels.get(ROLE_LABEL, ""),
        node=pod.node,
        workload=pod.workload,
        ready_changed=pod.ready_changed,
        trouble=pod.trouble,
    )
