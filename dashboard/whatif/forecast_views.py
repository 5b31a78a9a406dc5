"""Streams a job as lines of JSON: its progress, then its HTML. Hanging up cancels it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.views.decorators.http import require_POST

from dashboard.access.middleware import Request
from dashboard.jobs import Job, Progress
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import results
from dashboard.whatif.runner import forecasts_of
from flowcontrol.whatif.worker import TASKS, ForecastRequest, Result, Task
from pools.errors import BadInput, Busy, Unavailable

_POLL_SECONDS = 0.05


@require_POST
async def run(request: Request) -> StreamingHttpResponse:
    # Reading the pool and its history may block.
    panel = await sync_to_async(Panel)(request.viewer, request.POST)
    asked = await sync_to_async(panel.request)(_task(panel.given.get("job") or "forecast"))
    # Without this header nginx holds the progress back until the end.
    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_lines(request, panel, asked), content_type="application/x-ndjson", headers=headers)


def _task(asked: str) -> Task:
    for task in TASKS:
        if task == asked:
            return task
    raise BadInput(f"job must be one of {', '.join(TASKS)}")


async def _lines(request: Request, panel: Panel, asked: ForecastRequest) -> AsyncIterator[str]:
    def work(progress: Progress[Result]) -> Result:
        return forecasts_of(request).run(asked, request.viewer.user, lambda share: progress(share, None))

    job = Job(work, time)
    share = 0.0
    try:
        while (state := job.wait(0)).result is None and job.ended_at is None:
            if state.share > share:
                share = state.share
                yield _line(progress=share)
            await asyncio.sleep(_POLL_SECONDS)
        yield _line(html=results.html(job.wait(0).result or "it was cancelled", asked, panel))
    except Busy as error:
        yield _line(html=results.failure_html(f"{error} Try again when one ends"), busy=True)
    except Unavailable as error:
        yield _line(html=results.failure_html(str(error)))
    finally:
        job.cancel()


def _line(**message: object) -> str:
    return json.dumps(message) + "\n"
