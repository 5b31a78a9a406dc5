"""What other threads leave for the collector."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping

from dashboard.record import archive
from dashboard.record.provenance import Provenance
from flowcontrol.clock import Clock
from flowcontrol.diagnosis.causes import Why
from flowcontrol.diagnosis.memory import Memory
from flowcontrol.prometheus.polls import Delivery
from pools.facts import PoolFacts, PoolKey


class Inbox:
    """Any thread may put things in. Only the collector waits and takes."""

    def __init__(self) -> None:
        self._news = threading.Event()
        self._deliveries: deque[Delivery] = deque()
        self._recalled: deque[PoolFacts] = deque()
        self._open_findings: deque[Mapping[str, Memory]] = deque()
        self._explained: deque[tuple[PoolKey, Why]] = deque()

    def wake(self) -> None:
        """Says that there is something new, here or in the cluster's store."""
        self._news.set()

    def deliver(self, delivery: Delivery) -> None:
        self._deliveries.append(delivery)
        self.wake()

    def recall(self, earlier: list[PoolFacts]) -> None:
        """Hands over recorded facts, which say what configs the running EPPs loaded before Poolwatch started."""
        self._recalled.extend(earlier)
        self.wake()

    def recall_findings(self, by_pool_uid: Mapping[str, Memory]) -> None:
        """Hands over the findings that were open before Poolwatch started."""
        self._open_findings.append(by_pool_uid)
        self.wake()

    def explain(self, key: PoolKey, why: Why) -> None:
        self._explained.append((key, why))
        self.wake()

    @property
    def has_news(self) -> bool:
        return self._news.is_set()

    def wait(self, seconds: float) -> bool:
        """Returns whether there is news."""
        return self._news.wait(seconds)

    def acknowledge(self) -> None:
        """Call it before taking, so that whatever arrives meanwhile is news again."""
        self._news.clear()

    def take_deliveries(self) -> Iterator[Delivery]:
        while self._deliveries:
            yield self._deliveries.popleft()

    def take_open_findings(self) -> Iterator[Mapping[str, Memory]]:
        while self._open_findings:
            yield self._open_findings.popleft()

    def take_explained(self) -> Iterator[tuple[PoolKey, Why]]:
        while self._explained:
            yield self._explained.popleft()

    def take_recalled(self) -> Iterator[PoolFacts]:
        while self._recalled:
            yield self._recalled.popleft()


class Recall:
    """The recorder calls it with the last recorded facts, each time that it connects to the database."""

    def __init__(self, inbox: Inbox, identity: Callable[[], Provenance], clock: Clock) -> None:
        self._inbox = inbox
        self._identity = identity
        self._clock = clock
        self._has_recalled_findings = False

    def __call__(self, recorded: list[PoolFacts]) -> None:
        self._inbox.recall(recorded)
        # From then on the collector knows more of the findings than the record does.
        if not self._has_recalled_findings:
            self._inbox.recall_findings(archive.open_findings(self._identity(), recorded, self._clock.time()))
            self._has_recalled_findings = True
