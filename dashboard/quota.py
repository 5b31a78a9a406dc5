"""Counts what is in use, in all and per signed-in user."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from flowcontrol import words
from pools.errors import Busy
from pools.reviews import User


class Quota:
    """Limits how many of one thing, such as open pages, there are at once. Any thread may call it."""

    def __init__(self, what: str, in_all: int, per_user: int) -> None:
        self._what = what
        self._in_all = in_all
        self._per_user = per_user
        self._by_user: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()
        self.used = 0

    @contextlib.contextmanager
    def slot(self, user: User | None) -> Iterator[None]:
        """Counts one use while the block runs, or raises Busy."""
        own = Counter([(user.name, user.cluster)] if user else [])
        with self._lock:
            if any(self._by_user[name] >= self._per_user for name in own):
                raise Busy(f"You have reached the limit of {words.count(self._per_user, self._what)}.")
            if self.used >= self._in_all:
                raise Busy(f"Poolwatch has reached its limit of {words.count(self._in_all, self._what)}.")
            self.used += 1
            self._by_user += own
        try:
            yield
        finally:
            with self._lock:
                self.used -= 1
                self._by_user -= own
