"""Keeps what has been worked out from a config's text, as a fleet reads the same texts at every scrape."""

import functools
import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Concatenate, ParamSpec, TypeVar

from cachetools import LRUCache, cached

Others = ParamSpec("Others")
Result = TypeVar("Result")

# Enough for 2,000 pools with a config each, read for a few builds. With less, each would push out the next one needed.
_MOST_CHARACTERS = 16_000_000
# Even the result for an empty text takes room.
_LEAST_CHARACTERS = 1000


def by_text(read: Callable[Concatenate[str, Others], Result]) -> Callable[Concatenate[str, Others], Result]:
    """Caches a reader of text. The bound is on length, so that a few long pastes cannot fill the memory."""

    @cached(LRUCache(_MOST_CHARACTERS, getsizeof=itemgetter(0)), lock=threading.Lock())
    def weighed(text: str, /, *others: Others.args, **named: Others.kwargs) -> tuple[int, Result]:
        return max(len(text), _LEAST_CHARACTERS), read(text, *others, **named)

    @functools.wraps(read)
    def remembered(text: str, /, *others: Others.args, **named: Others.kwargs) -> Result:
        _weight, result = weighed(text, *others, **named)
        return result

    return remembered
