"""POST /api/v1/check, /size and /tune: the commands of those names, under the viewer's rights and quota."""

import json
from typing import Any, Literal
from urllib.parse import quote

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from pydantic import Field

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.display import errors
from dashboard.forms import asked_moment
from dashboard.whatif.runner import forecasts_of
from dashboard.whatif.traffic import USUAL_SINCE, of_pool, unreadable
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.forecast import workload_files
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.management import questions
from flowcontrol.management.questions import Answer, Question, Task
from flowcontrol.whatif import traffic
from flowcontrol.whatif.check import AboutAConfig
from flowcontrol.whatif.review import File
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.undecided import CannotTell
from flowcontrol.whatif.worker import SEARCH_SECONDS
from pools.errors import BadInput, Busy, Unavailable

STATUS_HEADER = "Poolwatch-Exit-Status"
MESSAGE_HEADER = "Poolwatch-Message"
# Proxies refuse a reply whose headers pass 4 kB, and a character may take nine bytes there.
_LONGEST_MESSAGE = 300


class _Body(AboutAConfig):
    workload: str | dict[str, Any] | None = None
    workload_name: str = Field("the workload", max_length=255)
    trace: str | None = None
    since: str | None = None
    at: str | float | None = None
    goals: list[str] = Field(default_factory=list)
    format: Literal["json", "text"] = "json"


class _Check(_Body):
    candidate: str
    base: str


class _SizeOrTune(_Body):
    config: str | None = None
    scale: float = Field(1, gt=0)


# It changes nothing, and the guard refuses a foreign Origin.
@csrf_exempt
@require_POST
def ask(request: Request, task: Task) -> HttpResponse:
    body = (_Check if task == "check" else _SizeOrTune).from_json(request.body)
    try:
        answer = forecasts_of(request).run(_question(request, task, body), request.viewer.user)
        if isinstance(answer, str):
            raise CannotTell(f"There is no forecast: {answer}.")
    except CannotTell as error:
        answer = questions.undecided_answer(task, error)
    return _response(request, answer, body)


def _question(request: Request, task: Task, body: _Check | _SizeOrTune) -> Question:
    typed = goals.parse_all(body.goals)
    if (body.workload is None) == (body.pool is None):
        raise BadInput("give either workload or pool")
    load = _of_workload(body, typed) if body.pool is None else _of_pool(request, body)
    config, base = (body.candidate, body.base) if isinstance(body, _Check) else (body.config, None)
    select = str(body.select or "")
    return Question(
        task,
        load,
        goals.overridden(load.goals, typed),
        config=None if config is None else File(config, select),
        base=None if base is None else File(base, select),
        build=body.build,
        scale=1 if isinstance(body, _Check) else body.scale,
        config_name="The candidate" if isinstance(body, _Check) else "the config",
        seconds=SEARCH_SECONDS,
        policy_references=tuple(settings.POLICIES),
    )


def _of_workload(body: _Body, typed: tuple[Goal, ...]) -> Traffic:
    if body.since or body.at:
        raise BadInput("since and at go with pool, not with workload")
    text = body.workload if isinstance(body.workload, str) else json.dumps(body.workload)
    try:
        return traffic.of_workload(workload_files.parse(text, body.trace), body.workload_name, typed)
    except WorkloadError as error:
        raise BadInput(error) from None


def _of_pool(request: Request, body: _Body) -> Traffic:
    key = body.pool_key
    if key is None or body.trace:
        raise BadInput("trace goes with workload, not with pool")
    length = times.parse_span(body.since or USUAL_SINCE)
    at = asked_moment({"at": str(body.at or "")})
    try:
        reader = request.viewer.within(request.GET.get("cluster", "")).reader_of(key)
        pool = reader.pool(reader.key(key.namespace, key.name), at)
    except Busy:
        raise
    except Unavailable as error:
        raise unreadable(str(key), error) from None
    end = at or reader.now()
    return of_pool(reader, pool, str(body.pool), times.checked_range(end - length, end), reader.now())


def _response(request: Request, answer: Answer, body: _Body) -> HttpResponse:
    if answer.document is None:
        return errors.respond(request, 400 if answer.status == questions.WRONG_CALL else 422, answer.message)
    headers = {STATUS_HEADER: str(answer.status), MESSAGE_HEADER: quote(answer.message[:_LONGEST_MESSAGE], " ,.:;()")}
    if body.format == "json":
        return JsonResponse(answer.document, headers=headers)
    return HttpResponse(answer.text, "text/plain; charset=utf-8", headers=headers)
