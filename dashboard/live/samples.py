"""Merges the poller's deliveries into the live window."""

from dataclasses import dataclass, field

from flowcontrol.prometheus import signals
from flowcontrol.prometheus.polls import Delivery
from flowcontrol.prometheus.window import LIVE_SECONDS, Target, TargetKey, Window
from pools.health import Health

# Looking for series that have ended walks the whole window, so it is not done for every delivery.
_SWEEP_SECONDS = 15


@dataclass
class Merged:
    """The scrape targets that a delivery changed."""

    leading: set[TargetKey] = field(default_factory=set)
    """Those with a new saturation, or, once the first read is over, with their first samples of some signal."""
    trailing: set[TargetKey] = field(default_factory=set)
    """Those with more samples of another signal."""


class LiveSamples:
    """The last five minutes of every signal, for the whole fleet."""

    def __init__(self, *, has_prometheus: bool, now: float) -> None:
        self.window = Window(configured=has_prometheus)
        self.skew = 0
        self.has_history = not has_prometheus
        """False while the first read of the grid may still bring something."""
        self._swept_at = now

    def target(self, key: TargetKey) -> Target:
        namespace, pod = key
        return self.window.namespaces[namespace][pod]

    def merge(self, delivery: Delivery, now: float) -> Merged:
        if delivery.skew != self.skew:
            # The samples held were timed by another clock. The poller reads them again.
            self.skew = delivery.skew
            self.window = Window(configured=self.window.configured)
        if delivery.ends_grid_poll:
            self.has_history = True
        merged = Merged()
        for answer in delivery.answers:
            query = answer.query
            for key, incoming in answer.tables.items():
                table = self.window.table(key, query.name)
                leads = query is signals.SATURATION or (self.has_history and not table.times)
                if not table.merge(incoming, overwrite=not query.latest_only):
                    continue
                table.drop_before(table.times[-1] if query.latest_only else now - LIVE_SECONDS)
                changed = merged.leading if leads else merged.trailing
                changed.add(key)
        return merged

    def note_health(self, health: Health, unread: dict[str, str], now: float) -> bool:
        """Returns whether Prometheus, or a query, has just begun or ceased to answer. That bears on every pool."""
        problem = health.detail if health.state == "down" else ""
        is_news = self.window.problem != problem or self.window.unread != unread
        self.window.problem = problem
        self.window.unread = unread
        if problem:
            # No history is coming. Nothing expires either, so the last figures stay on the page.
            self.has_history = True
        elif now - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = now
            self.window.drop_ended(now - LIVE_SECONDS)
        return is_news
