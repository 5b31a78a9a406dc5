"""Runs queries one after another while they are quick, and side by side once they are slow."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Value = TypeVar("Value")

# A healthy Prometheus answers within this, and so never gets a burst of queries.
_HEAD_START_SECONDS = 0.25


def start(work: Callable[[], Value], head_start_seconds: float = _HEAD_START_SECONDS) -> Future[Value]:
    """Begins the work in a thread of its own, and returns when it is done or has had its head start."""
    outcome: Future[Value] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # An executor's threads would hold up shutdown until a query that hangs had timed out.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="query", daemon=True)
    thread.start()
    thread.join(head_start_seconds)
    return outcome
