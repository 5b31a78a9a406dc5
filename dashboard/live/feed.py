"""One view's latest HTML, as the messages that a socket sends."""

import asyncio
import math
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, Protocol, TypeVar

from dashboard.snapshot import Fleet
from flowcontrol.clock import Clock
from pools.facts import PoolKey

HEARTBEAT_SECONDS = 5
"""A message goes out at least this often, so that a page can tell a quiet fleet from a dead socket."""

Held = TypeVar("Held")


class View(Hashable, Protocol):
    """What a live page shows, and to a viewer with which rights. Equal views share a render."""

    @property
    def pool(self) -> PoolKey | None:
        """The pool that the page is about, if it is about one."""

    def inputs(self, fleet: Fleet) -> object:
        """What the render depends on; while it stays equal, there is no render."""

    def render(self, fleet: Fleet) -> Mapping[str, str]:
        """HTML by the id of the element that holds it."""


class Feed:
    """Renders one view for all of its viewers. It keeps no queue: a slow viewer skips to the latest state."""

    def __init__(self, view: View, clock: Clock) -> None:
        self.viewers: set[asyncio.Event] = set()
        """Each is set when there is a new version."""
        self.version = 0
        self._view = view
        self._clock = clock
        self._inputs: object = None
        self._fragments: Mapping[str, str] = {}
        self._last_change = ""
        self._changed_at = -math.inf

    def message(self, seen: int | None, now: float) -> str:
        """What brings a viewer up to date from the version that it has seen, if any."""
        if seen == self.version - 1:
            return self._last_change
        return _message(self._fragments, now)

    def refresh(self, fleet: Fleet, now: float) -> None:
        """Makes a new version if a fragment has changed, or if a heartbeat is due."""
        changed = self._render(fleet)
        if not changed and self._clock.monotonic() - self._changed_at < HEARTBEAT_SECONDS:
            return
        self.version += 1
        self._last_change = _message(changed, now)
        self._changed_at = self._clock.monotonic()
        for viewer in self.viewers:
            viewer.set()

    def _render(self, fleet: Fleet) -> Mapping[str, str]:
        """Returns the fragments that differ from the last render."""
        inputs = self._view.inputs(fleet)
        if inputs == self._inputs:
            return {}
        before = self._fragments
        self._fragments = self._view.render(fleet)
        self._inputs = inputs
        return {name: html for name, html in self._fragments.items() if before.get(name) != html}


def swaps(fragments: Mapping[str, str]) -> str:
    """htmx swaps each fragment into its place."""
    return "".join(f'<div id="{name}" hx-swap-oob="innerMorph">{html}</div>' for name, html in fragments.items())


def _message(fragments: Mapping[str, str], now: float) -> str:
    """The pulse is the server's clock, from which the page counts ages."""
    return f'{swaps(fragments)}<span id="pulse" hx-swap-oob="outerMorph" data-now="{now:.1f}" hidden></span>'


class ByIdentity(Generic[Held]):
    """Equal only to a wrapper of the very same object."""

    def __init__(self, held: Held) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)


def once_for_each(work: Callable[[Held], str]) -> Callable[[Held], str]:
    """Remembers the result for an unchanging object for as long as that lives, and does not keep it alive."""
    results: dict[int, str] = {}

    def remembered(held: Held) -> str:
        if id(held) not in results:
            results[id(held)] = work(held)
            weakref.finalize(held, results.pop, id(held), None)
        return results[id(held)]

    return remembered
