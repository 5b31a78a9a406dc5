"""List one kind, then follow it. The client's own Watch never relists and hangs on a silent connection."""

import random
import threading
import time

from pools import store
from pools.client import READ_SECONDS, Client, KubernetesError
from pools.kinds import Kind
from pools.store import Access, ObjectKey, Store

PAGE_SIZE = 500
RETRY_SECONDS = 10
"""For a kind that is absent or forbidden."""
LONGEST_BACKOFF_SECONDS = 5
# The server ends each watch before the read timeout would, so a timeout always means a dead connection.
WATCH_SECONDS = READ_SECONDS - 3
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class Watch:
    def __init__(self, client: Client, objects: Store, kind: Kind[object], scope: str | None) -> None:
        self._client, self._store, self._kind, self._scope = client, objects, kind, scope
        self._resource_version: str | None = None
        self._path = ""

    def run(self, stop: threading.Event) -> None:
        backoff, self._resource_version = 0.25, None
        while not stop.is_set():
            began = time.monotonic()
            try:
                if self._resource_version is None:
                    self._list()
                self._follow(stop)
                backoff = 0.25
                # A stream that ends at once must not spin.
                stop.wait(began + 1 - time.monotonic())
            except KubernetesError as error:
                self._fail(error)
                backoff = min(backoff * 2, LONGEST_BACKOFF_SECONDS)
                pause = min(max(error.retry_after, backoff * random.uniform(0.7, 1)), RETRY_SECONDS)
                stop.wait(RETRY_SECONDS if error.status in (403, 404) else pause)

    def list_once(self) -> None:
        try:
            self._list()
        except KubernetesError as error:
            self._fail(error)

    def _list(self) -> None:
        if self._store.access[self._kind, self._scope].state == "absent":
            self._probe()
        for version in self._kind.versions:
            self._path = self._kind.path(version, self._scope)
            try:
                self._list_pages()
                break
            except KubernetesError as error:
                if error.status != 404 or version == self._kind.versions[-1]:
                    raise
        self._store.set_access(self._kind, self._scope, Access("ok"))

    def _probe(self) -> None:
        """One request tells whether an absent kind is still absent, however many versions it may have."""
        if len(self._kind.versions) > 1:
            self._client.get(f"/apis/{self._kind.group}")

    def _list_pages(self) -> None:
        records: dict[ObjectKey, object | None] = {}
        query: dict[str, object] = {"limit": PAGE_SIZE}
        while True:
            page = self._client.get(self._path, query, self._accept("List"))
            if "items" not in page:
                raise KubernetesError(f"the API server's answer for {self._kind} is not a list")
            for item in page["items"] or ():
                records[item["metadata"]["namespace"], item["metadata"]["name"]] = store.trim(self._kind, item)
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
        self._store.replace(self._kind, self._scope, records)
        self._resource_version = page["metadata"]["resourceVersion"]

    def _follow(self, stop: threading.Event) -> None:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": WATCH_SECONDS,
        }
        events = self._client.stream(self._path, query, self._accept(""))
        self._store.set_access(self._kind, self._scope, Access("ok"))
        for event in events:
            item = event["object"]
            if event["type"] == "ERROR":
                raise KubernetesError(f"the watch failed: {item.get('message')}", item.get("code"))
            meta = item["metadata"]
            if event["type"] != "BOOKMARK":
                record = None if event["type"] == "DELETED" else store.trim(self._kind, item)
                self._store.put(self._kind, (meta["namespace"], meta["name"]), record)
            self._resource_version = meta["resourceVersion"]
            if stop.is_set():
                return

    def _accept(self, suffix: str) -> str:
        return _METADATA.format(suffix) if self._kind.metadata_only else "application/json"

    def _fail(self, error: KubernetesError) -> None:
        was_watching = self._resource_version is not None
        if error.status is not None and error.status != 429:
            self._resource_version = None
        if error.status == 410 and was_watching:
            return  # Routine: the next turn lists again.
        if error.status == 404:
            self._store.replace(self._kind, self._scope, {})
            access = Access("absent", f"{self._kind} is not installed", time.time())
        else:
            access = Access("forbidden" if error.status == 403 else "failing", str(error), time.time())
        self._store.set_access(self._kind, self._scope, access)
