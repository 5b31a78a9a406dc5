"""Reads the ConfigMaps that EPPs mount, each time their version changes. No other content is ever fetched."""

import threading
import time

from pools import kinds, objects
from pools.client import Client, KubernetesError
from pools.store import ObjectKey, Store
from pools.watch import RETRY_SECONDS

_FORBIDDEN = "may not be read with Poolwatch's rights"


class ConfigMapReader:
    def __init__(self, client: Client, store: Store) -> None:
        self._client, self._store = client, store
        self._wanted: dict[str, set[str]] = {}
        self._read: dict[ObjectKey, object] = {}
        self._wake = threading.Event()

    def want(self, namespace: str, names: set[str]) -> None:
        with self._store.lock:
            for name in self._wanted.pop(namespace, set()) - names:
                self._store.config_maps.pop((namespace, name), None)
                self._read.pop((namespace, name), None)
            if names:
                self._wanted[namespace] = names
                self._wake.set()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._wake.clear()
            if self.read_due():
                self._wake.wait(RETRY_SECONDS)
            else:
                stop.wait(2)

    def read_due(self) -> bool:
        """False if the API server gave no answer."""
        with self._store.lock:
            versions = {
                (space, name): self._version(space, name) for space in self._wanted for name in self._wanted[space]
            }
        for key, version in versions.items():
            if key in self._read and self._read[key] == version:
                continue
            try:
                raw = self._client.get(f"{kinds.CONFIG_MAPS.path('v1', key[0])}/{key[1]}")
                self._store.put_config_map(key, objects.read_config_map(raw))
            except KubernetesError as error:
                if error.status not in (403, 404):
                    for unread in versions.keys() - self._store.config_maps.keys():
                        self._store.put_config_map(unread, f"could not be read: {error}")
                    return False
                self._store.put_config_map(key, "does not exist" if error.status == 404 else _FORBIDDEN)
            self._read[key] = version
        return True

    def _version(self, namespace: str, name: str) -> object:
        watched = self._store.access[kinds.CONFIG_MAPS, self._store.scope_of(namespace)].state != "forbidden"
        if watched and self._store.config_maps.get((namespace, name)) != _FORBIDDEN:
            return self._store.record(kinds.CONFIG_MAPS, (namespace, name))
        # No event will announce a change or a granted right, so time stands in for the version.
        return time.monotonic() // RETRY_SECONDS
