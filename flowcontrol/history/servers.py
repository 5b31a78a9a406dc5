"""Which pods were a pool's model servers during a range."""

import re

from flowcontrol.history.timeline import Timeline
from pools.facts import ModelPod

# What a Deployment adds to its name for a pod: the hash of its template, and five random characters.
# Neither has vowels, which tells them from the words of a longer name.
_OF_A_DEPLOYMENT = re.compile(r"(.+)-[^-aeiou]{5,10}-[^-aeiou]{5}")


class Servers:
    """The pods on record, and any others of their Deployments: those that were replaced while no record was kept."""

    def __init__(self, timeline: Timeline) -> None:
        self._on_record = timeline.all_pods
        self._by_workload = {pod.workload: pod for pod in self._on_record.values()}

    def __len__(self) -> int:
        return len(self._on_record)

    @property
    def name_starts(self) -> set[str]:
        """Each of their names starts with one of these."""
        return {_name_start(pod) for pod in self._on_record.values()}

    def role_of(self, name: str) -> str | None:
        """None if the pod is not one of them."""
        pod = self._on_record.get(name)
        if pod is None and (named := _OF_A_DEPLOYMENT.fullmatch(name)):
            pod = self._by_workload.get(f"deployment/{named[1]}")
        return pod.role if pod else None


def _name_start(pod: ModelPod) -> str:
    workload = pod.workload.partition("/")[2]
    return workload if workload and pod.name.startswith(workload) else pod.name
