"""Reads the ConfigMaps that EPPs mount, each time their version changes. No other content is ever fetched."""

import threading
import time

from pools import kinds
from pools.client import Client, KubernetesError
from pools.objects.config_map import ConfigMap, read_config_map
from pools.store import ObjectKey, Store
from pools.watch import RETRY_SECONDS

_FORBIDDEN = "may not be read with Poolwatch's rights"
_OUTAGE_PAUSE_SECONDS = 2
"""Between tries while the API server gives no answer."""


class ConfigMapReader:
    """Keeps `Store.config_maps` in step with the ConfigMaps that are wanted."""

    def __init__(self, client: Client, store: Store) -> None:
        self._client = client
        self._store = store
        self._wanted: dict[str, set[str]] = {}
        self._versions_read: dict[ObjectKey, object] = {}
        self._wake = threading.Event()

    def want(self, namespace: str, names: set[str]) -> None:
        """Sets which of a namespace's ConfigMaps are wanted, and forgets its others."""
        with self._store.lock:
            wanted_before = self._wanted.pop(namespace, set())
            for name in wanted_before - names:
                self._store.config_maps.pop((namespace, name), None)
                self._versions_read.pop((namespace, name), None)
            if names:
                self._wanted[namespace] = names
                self._wake.set()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._wake.clear()
            if self.read_due():
                self._wake.wait(RETRY_SECONDS)
            else:
                stop.wait(_OUTAGE_PAUSE_SECONDS)

    def read_due(self) -> bool:
        """Reads each wanted ConfigMap that is new or has changed. Returns whether the API server answered."""
        versions = self._wanted_versions()
        for key, version in versions.items():
            if key in self._versions_read and self._versions_read[key] == version:
                continue
            try:
                self._store.put_config_map(key, self._fetch(key))
            except KubernetesError as error:
                # What was read before stays in use. The others get a reason, so that no pool waits for them.
                for unread in versions.keys() - self._store.config_maps.keys():
                    self._store.put_config_map(unread, f"could not be read: {error}")
                return False
            self._versions_read[key] = version
        return True

    def _fetch(self, key: ObjectKey) -> ConfigMap | str:
        """The content, or the API server's reason for giving none."""
        namespace, name = key
        try:
            raw = self._client.get(f"{kinds.CONFIG_MAPS.path('v1', namespace)}/{name}")
        except KubernetesError as error:
            if error.status == 404:
                return "does not exist"
            if error.status == 403:
                return _FORBIDDEN
            raise
        return read_config_map(raw)

    def _wanted_versions(self) -> dict[ObjectKey, object]:
        versions = {}
        with self._store.lock:
            for namespace, names in self._wanted.items():
                for name in names:
                    versions[namespace, name] = self._version(namespace, name)
        return versions

    def _version(self, namespace: str, name: str) -> object:
        access = self._store.access[kinds.CONFIG_MAPS, self._store.scope_of(namespace)]
        was_refused = self._store.config_maps.get((namespace, name)) == _FORBIDDEN
        if access.state == "forbidden" or was_refused:
            # No event will announce a change or a granted right, so time stands in for the version.
            return time.monotonic() // RETRY_SECONDS
        return self._store.record(kinds.CONFIG_MAPS, (namespace, name))
