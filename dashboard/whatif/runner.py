"""Runs forecasts, sizings and tunings, each in a child process and within one quota."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from multiprocessing import Pipe
from typing import TypeVar

from django.core.handlers.asgi import ASGIRequest

from dashboard.cache import Cache
from dashboard.jobs import RETRY_SECONDS
from dashboard.quota import Quota
from dashboard.times import SHARED_SECONDS
from flowcontrol.clock import Clock
from flowcontrol.forecast.outcomes import Progress
from flowcontrol.whatif import worker
from flowcontrol.whatif.worker import ForecastRequest, Result, Work
from pools.errors import Busy, Unavailable
from pools.reviews import User

# Progress is reported at least this often, which is when a job finds that it has been cancelled.
_POLL_SECONDS = 0.05
_MOST_KEPT = 500

Made = TypeVar("Made")


class Forecasts:
    """Runs jobs, and keeps the results that viewers share. Its methods block, and any thread may call them."""

    def __init__(self, in_all: int, per_user: int, clock: Clock) -> None:
        self.quota = Quota("running forecast", in_all, per_user)
        self._kept = Cache(clock, capacity=_MOST_KEPT)
        self._is_awaited = False

    def run(self, request: Work[Made], user: User | None, progress: Progress = lambda share: None) -> Made | str:
        """Runs one job in a child process. Raises Busy. If `progress` raises, the child is killed.

        A text says why the child gave no result.
        """
        try:
            with self.quota.slot(user):
                return _in_a_child(request, progress)
        except Busy:
            self._is_awaited = True
            raise

    def run_when_free(self, request: ForecastRequest, progress: Progress) -> Result:
        """Waits for a slot, as a review that sizes pool after pool must. It lets whoever was told to wait go first."""
        while True:
            if self._is_awaited:
                self._is_awaited = False
                progress(0)
                time.sleep(RETRY_SECONDS)
            try:
                return self.run(request, None, progress)
            except Busy:
                continue

    def shared(
        self,
        key: Hashable,
        make: Callable[[], ForecastRequest],
        run: Callable[[ForecastRequest], Result],
        keep_seconds: float,
    ) -> tuple[ForecastRequest, Result]:
        """Runs once for all who look. The key must hold whatever decides the request, the viewer's rights included."""

        def work() -> tuple[ForecastRequest, Result]:
            request = make()
            if not request.estimate.observed:
                raise Unavailable("too little of the pool's traffic is known for a forecast")
            return request, run(request)

        return self._kept.get(key, work, lambda done: SHARED_SECONDS if isinstance(done[1], str) else keep_seconds)


def forecasts_of(request: ASGIRequest) -> Forecasts:
    """The Forecasts of the process that serves a request."""
    forecasts: Forecasts = request.scope["forecasts"]
    return forecasts


def _in_a_child(request: Work[Made], progress: Progress) -> Made | str:
    ours, theirs = Pipe()
    # Without -P, modules in the working directory would shadow the server's own.
    command = [sys.executable, "-P", "-c", f"from {worker.__name__} import main; main()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with ours, subprocess.Popen(command, stdin=theirs.fileno(), env=environment) as child:
        theirs.close()
        try:
            ours.send(request)
            message: float | Made = 0.0
            while isinstance(message, float):
                progress(message)
                if ours.poll(_POLL_SECONDS):
                    message = ours.recv()
        except (EOFError, OSError):
            return (
                f"it failed, or ran past its limit of {worker.LONGEST_SECONDS} s; try a shorter range or less traffic"
            )
        finally:
            child.kill()
    return message
