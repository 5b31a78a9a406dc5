"""What Kubernetes RBAC lets a viewer see."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dashboard.access.cache import AccessCache
from flowcontrol.clock import Clock
from pools import reviews
from pools.client import Client, KubernetesError
from pools.facts import POOL_GROUP, PoolFacts, PoolImport, Replica
from pools.reviews import Action, User

FRESH_SECONDS = 10
"""A right that is granted or revoked takes effect this soon."""
WHOLE_CLUSTER = ""
"""Stands for every namespace, as it does in an access review."""


class Place(NamedTuple):
    """What a right to read pools is granted for: one namespace's pools of one API group."""

    namespace: str
    group: str

    @classmethod
    def from_pool(cls, pool: PoolFacts | PoolImport) -> "Place":
        """A pool's place. An import is shown to those who may read the pools beside it."""
        group = pool.group if isinstance(pool, PoolFacts) else None
        return cls(pool.namespace, group or POOL_GROUP)


@dataclass(frozen=True, slots=True)
class Visibility:
    """What a viewer may see of a cluster. It is equal for viewers with the same rights, so that they share a render."""

    pools: frozenset[Place] | None = None
    """None is everything."""
    unchecked: str = ""
    """Why their rights are not known, in which case they see nothing."""
    grounds: frozenset[Action] = field(default=frozenset(), compare=False)
    """The rights that it rests on."""

    def covers(self, pool: PoolFacts | PoolImport) -> bool:
        return self.pools is None or Place.from_pool(pool) in self.pools


class Rights(ABC):
    """What one viewer may see, which follows from the actions that they are allowed. These methods may block."""

    def __init__(self) -> None:
        self.used: set[Action] = set()
        """The rights that the answers so far rest on."""

    @abstractmethod
    def allows(self, action: Action) -> bool: ...

    def reads_namespace(self, namespace: str) -> bool:
        """Whether they may read pools there, be there any or not."""
        return self._reads_pools(Place(namespace, POOL_GROUP))

    def visibility(self, pools: Iterable[PoolFacts | PoolImport]) -> Visibility:
        """Which of these pools they may see."""
        places = {Place.from_pool(facts) for facts in pools}
        groups = {POOL_GROUP} | {place.group for place in places}
        sees_all = all(self._reads_pools(Place(WHOLE_CLUSTER, group)) for group in groups)
        seen = None if sees_all else frozenset(place for place in places if self._reads_pools(place))
        return Visibility(seen, grounds=frozenset(self.used))

    def reads_config(self, facts: PoolFacts) -> bool:
        """Whether they may read the whole text of every config that the pool has."""
        with_text = [replica for replica in facts.replicas if replica.config.text or replica.loaded_text]
        needed = {_reading_config_of(replica, facts.namespace) for replica in with_text}
        if facts.supplied_config:
            # A file given with --pool-config could be a copy of any ConfigMap there.
            needed.add(Action("get", "", "configmaps", facts.namespace))
        return all(map(self.allows, needed))

    def _reads_pools(self, place: Place) -> bool:
        # The whole cluster comes first, because that one answer serves every namespace.
        for namespace in (WHOLE_CLUSTER, place.namespace):
            for verb in ("list", "get"):
                if self.allows(Action(verb, place.group, "inferencepools", namespace)):
                    return True
        return False


class AllRights(Rights):
    """The rights of everyone, when nobody signs in."""

    def allows(self, action: Action) -> bool:
        return True

    def visibility(self, pools: Iterable[PoolFacts | PoolImport]) -> Visibility:
        # This spares each request a pass over thousands of pools.
        return Visibility()


class Rbac:
    """Asks the API server what users may do, and remembers its answers for a moment."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._answers = AccessCache[bool]("the API server", KubernetesError, FRESH_SECONDS, clock)

    def allows(self, user: User, action: Action) -> bool:
        return self._answers.get((user, action), lambda: reviews.is_allowed(self._client, user, action))


class UserRights(Rights):
    """The rights of a signed-in user: they see what kubectl would show them."""

    def __init__(self, rbac: Rbac, user: User) -> None:
        super().__init__()
        self._rbac = rbac
        self._user = user

    def allows(self, action: Action) -> bool:
        is_allowed = self._rbac.allows(self._user, action)
        if is_allowed:
            self.used.add(action)
        return is_allowed


def is_a_viewers_action(action: Action) -> bool:
    """Whether it is of a kind that Rights asks about."""
    return action.verb in ("get", "list") and action.resource in ("inferencepools", "configmaps", "pods")


def _reading_config_of(replica: Replica, namespace: str) -> Action:
    """The right to read a replica's config, whose text lives in a ConfigMap or in the pod's own arguments."""
    if replica.config.configmap:
        return Action("get", "", "configmaps", namespace, replica.config.configmap)
    return Action("get", "", "pods", namespace, replica.name)
