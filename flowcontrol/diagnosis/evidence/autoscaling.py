"""What the autoscalers of a pool's model servers aim at."""

from dataclasses import dataclass

from flowcontrol import words
from pools.facts import Autoscaler, PoolFacts

# By default an HPA, also one that KEDA drives, does nothing until a metric is over its target by more than this share.
_DEFAULT_TOLERANCE = 0.1
_LIMIT_FIELDS = {
    "HorizontalPodAutoscaler": ("minReplicas", "maxReplicas"),
    "ScaledObject": ("minReplicaCount", "maxReplicaCount"),
}


@dataclass(frozen=True, slots=True)
class Target:
    """The saturation above which an autoscaler adds pods."""

    autoscaler: Autoscaler
    level: float
    written: float
    """The figure in its spec, which is lower if it counts for each replica."""

    @property
    def tolerance(self) -> float:
        own = self.autoscaler.tolerance
        return _DEFAULT_TOLERANCE if own is None else own

    @property
    def acts_above(self) -> float:
        """Its level plus its tolerance. That is rounded, so that it can equal a ceiling."""
        return round(self.level * (1 + self.tolerance), 9)

    @property
    def margin(self) -> str:
        """A sentence on its tolerance."""
        return f"It acts only from {words.level(self.acts_above)}, which is {self.tolerance * 100:g}% more."

    @property
    def explanation(self) -> str:
        """When it adds pods, in words. A tolerance of its own is named, as a reader would not expect one."""
        return f"{self._aim} {self.margin}" if self.autoscaler.tolerance else self._aim

    @property
    def _aim(self) -> str:
        level = words.level(self.level)
        if self.level == self.written:
            return f"{self.autoscaler} adds pods above a saturation of {level}."
        return (
            f"{self.autoscaler} takes its target of {words.level(self.written)} for each replica (AverageValue), "
            f"so with {self.autoscaler.replicas} it adds pods only above a saturation of {level}."
        )


def of_servers(facts: PoolFacts) -> list[Autoscaler]:
    """The pool's autoscalers, less any that scales the EPP."""
    epps = {replica.workload for replica in facts.replicas}
    return [each for each in facts.autoscalers if each.workload not in epps]


def targets(facts: PoolFacts) -> list[Target]:
    """The saturation targets of the autoscalers that can add model servers, the first to act first."""
    found = [
        Target(each, each.saturation.level(each.replicas), each.saturation.value)
        for each in of_servers(facts)
        if each.saturation and each.adds_pods
    ]
    return sorted(found, key=lambda target: target.acts_above)


def limit_fields(autoscaler: Autoscaler) -> tuple[str, str]:
    """What it calls its least and its most replicas."""
    return _LIMIT_FIELDS[autoscaler.kind]
