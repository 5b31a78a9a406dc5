"""Where the latest snapshot is left for every other thread, and the player that leaves a recording's there."""

import threading
from collections.abc import Callable
from dataclasses import replace

from dashboard.snapshot import Snapshot
from dashboard.sources.recording import Recording
from pools.cluster import Loop


class Publisher:
    """Holds one cluster's latest snapshot. The collector or the player writes it, and everything else reads."""

    def __init__(self, cluster: str = "") -> None:
        self._snapshot = Snapshot(cluster=cluster)
        self._listeners: list[Callable[[], None]] = []

    def latest(self) -> Snapshot:
        return self._snapshot

    def subscribe(self, listener: Callable[[], None]) -> None:
        """The listener is called after each new snapshot, in the writer's thread, so it must not block."""
        self._listeners.append(listener)

    def publish(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        for listener in self._listeners:
            listener()


class Player:
    """Takes the collector's place for a capture or the demo."""

    def __init__(self, recording: Recording, publisher: Publisher, interval: float) -> None:
        self._recording = recording
        self._publisher = publisher
        self._interval = interval

    def loops(self) -> dict[str, Loop]:
        """A capture stands still, so only the demo needs a thread."""
        return {"player": self._run} if self._recording.looping else {}

    def step(self) -> None:
        snapshot = self._recording.snapshot_at(self._recording.now())
        self._publisher.publish(replace(snapshot, at=None))

    def _run(self, stop: threading.Event) -> None:
        while not stop.wait(self._interval):
            self.step()
