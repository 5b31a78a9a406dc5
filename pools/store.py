"""The watched objects in memory, and which namespaces a change has touched."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pools import kinds
from pools.fields import Raw
from pools.kinds import Kind
from pools.objects.config_map import ConfigMap
from pools.objects.route import HttpRoute

Record = TypeVar("Record")
ObjectKey = tuple[str, str]
"""An object's namespace and name."""
AccessState = Literal["pending", "ok", "absent", "forbidden", "failing"]


@dataclass(frozen=True, slots=True)
class Access:
    """How the last request for one kind went, and since when it has gone so."""

    state: AccessState = "pending"
    detail: str = ""
    since: float | None = None


@dataclass(frozen=True, slots=True)
class Malformed:
    """Stands in for an object that its reader could not make sense of."""

    problem: str


def trim(kind: Kind[object], raw: Raw) -> object | None:
    """The object's record, or Malformed: one bad object must not take the others with it."""
    try:
        return kind.read(raw)
    except KeyError as error:
        return Malformed(f"{kind.name} {raw['metadata']['name']}: {error.args[0]} is missing")
    except (AttributeError, TypeError, ValueError) as error:
        return Malformed(f"{kind.name} {raw['metadata']['name']}: {error}")


class Store:
    """The records of every watched kind. Watch threads write; a reader holds `lock` while it looks.

    A scope is what one watch covers: a namespace, or None for the whole cluster.
    """

    def __init__(self, scopes: tuple[str | None, ...]) -> None:
        self.lock = threading.RLock()
        self.scopes = scopes
        self.access = {(kind, scope): Access() for kind in kinds.ALL for scope in scopes}
        self.config_maps: dict[ObjectKey, ConfigMap | str] = {}
        """Referenced ConfigMaps that were read, or why not."""
        self._settled = dict(self.access)
        """Each kind's last answer, apart from outages."""
        self._records: dict[Kind[object], dict[str, dict[str, Any]]] = {kind: defaultdict(dict) for kind in kinds.ALL}
        """By kind, then namespace, then name."""
        self._touched: set[str] = set()
        self.on_change: Callable[[], None] = lambda: None

    def records(self, kind: Kind[Record], namespace: str) -> dict[str, Record]:
        """A namespace's well-formed records of one kind, by name."""
        found = self._records[kind].get(namespace, {})
        return {name: record for name, record in found.items() if not isinstance(record, Malformed)}

    def record(self, kind: Kind[Record], key: ObjectKey) -> Record | None:
        namespace, name = key
        found = self._records[kind].get(namespace, {}).get(name)
        return None if isinstance(found, Malformed) else found

    def malformed(self, kind: Kind[object], namespace: str) -> dict[str, str]:
        """What is wrong with each of a namespace's malformed objects, by name."""
        found = self._records[kind].get(namespace, {})
        return {name: record.problem for name, record in found.items() if isinstance(record, Malformed)}

    def namespaces(self, kind: Kind[object]) -> list[str]:
        """The namespaces that hold an object of this kind."""
        return list(self._records[kind])

    def state(self, kind: Kind[object], namespace: str) -> AccessState:
        """The last real answer about a kind. An outage does not change it, so the last objects stay in use."""
        return self._settled[kind, self.scope_of(namespace)].state

    def kinds_that_are(self, *states: AccessState) -> set[Kind[object]]:
        """The kinds whose last request, in at least one scope, left one of these states."""
        return {kind for (kind, _), access in self.access.items() if access.state in states}

    def scope_of(self, namespace: str) -> str | None:
        return None if self.scopes == (None,) else namespace

    def set_access(self, kind: Kind[object], scope: str | None, access: Access) -> None:
        with self.lock:
            before = self.access[kind, scope]
            if (before.state, before.detail) == (access.state, access.detail):
                return
            if before.state == access.state:
                access = Access(access.state, access.detail, before.since)
            self.access[kind, scope] = access
            if access.state != "failing":
                self._settled[kind, scope] = access
                self.touch_all()
        self.on_change()

    def put(self, kind: Kind[object], key: ObjectKey, record: object | None) -> None:
        """Stores a record, or with None removes it."""
        namespace, name = key
        with self.lock:
            records = self._records[kind][namespace]
            before = records.pop(name, None)
            if record is not None:
                records[name] = record
            elif not records:
                del self._records[kind][namespace]
            if before == record:
                return
            self._touched.add(namespace)
            self._touch_pools_elsewhere(kind, before)
            self._touch_pools_elsewhere(kind, record)
        self.on_change()

    def _touch_pools_elsewhere(self, kind: Kind[object], record: object | None) -> None:
        """Gateways and routes bear on pools outside their own namespace."""
        if kind is kinds.GATEWAYS:
            self._touched.update(self._records[kinds.POOLS], self._records[kinds.OLD_POOLS])
        if isinstance(record, HttpRoute):
            targets = {pool.namespace for pool in record.pools}
            self._touched.update(each for each in targets if self.scope_of(each) in self.scopes)

    def replace(self, kind: Kind[object], scope: str | None, records: Mapping[ObjectKey, object | None]) -> None:
        """Makes these the only records of the kind within the scope."""
        with self.lock:
            for key in self._keys(kind, scope):
                if key not in records:
                    self.put(kind, key, None)
            for key, record in records.items():
                self.put(kind, key, record)

    def _keys(self, kind: Kind[object], scope: str | None) -> list[ObjectKey]:
        keys: list[ObjectKey] = []
        for namespace, records in self._records[kind].items():
            if scope in (None, namespace):
                keys += [(namespace, name) for name in records]
        return keys

    def put_config_map(self, key: ObjectKey, content: ConfigMap | str) -> None:
        namespace, _ = key
        with self.lock:
            self.config_maps[key] = content
            self._touched.add(namespace)
        self.on_change()

    def touch_all(self) -> None:
        """Marks every namespace as changed, so that its pools are assembled again."""
        with self.lock:
            self._touched.update(namespace for kind in kinds.ALL for namespace in self._records[kind])

    def take_touched(self) -> set[str]:
        """The namespaces that have changed since the last call."""
        with self.lock:
            touched = self._touched
            self._touched = set()
        return touched
