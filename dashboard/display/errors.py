"""Errors in the form that the caller can use: a page, a fragment or JSON."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from dashboard.display import addresses
from dashboard.jobs import RETRY_SECONDS
from flowcontrol import words
from pools.errors import Busy, Unavailable

_TITLES = {400: "That cannot be read", 401: "Not signed in", 404: "Not found", 503: "Not available just now"}
# The parameters that say what a page is about, as opposed to when or how it is shown.
_SUBJECT = ("cluster", "namespace", "name", "pool", "id")


def is_for_a_program(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/", "/metrics"))


def wants_page(request: HttpRequest) -> bool:
    """Whether a browser is navigating, as opposed to a script or a program asking."""
    return request.method == "GET" and not is_for_a_program(request) and "HX-Request" not in request.headers


def respond(request: HttpRequest, status: int, message: str) -> HttpResponse:
    """An error response: JSON for the API, a page for a browser, and a fragment for a script."""
    message = words.sentence(message)
    if is_for_a_program(request):
        return JsonResponse({"error": message}, status=status)
    if not wants_page(request):
        return render(request, "parts/problem.html", {"message": message}, status=status)
    context = {
        "title": _TITLES.get(status, "Refused"),
        "message": message,
        "cluster": addresses.named_cluster(request.GET),
        "plain_url": _plain_url(request),
    }
    return render(request, "error.html", context, status=status)


def unavailable(request: HttpRequest, cause: Unavailable) -> HttpResponse:
    """A part of a page that must only wait its turn says so, and is no error."""
    if isinstance(cause, Busy) and request.method == "GET" and "HX-Request" in request.headers:
        return retried_if_busy(render(request, "parts/waiting.html", {"reason": str(cause)}, status=503), cause)
    return retried_if_busy(respond(request, 503, str(cause)), cause)


def retried_if_busy(response: HttpResponse, cause: object) -> HttpResponse:
    """The response, with Retry-After if the cause will pass. static/core/fragments.js then asks again."""
    if isinstance(cause, Busy):
        response["Retry-After"] = str(RETRY_SECONDS)
    return response


def _plain_url(request: HttpRequest) -> str:
    """The same page with nothing but its subject. Empty if that is what failed."""
    subject = {name: value for name, value in request.GET.items() if name in _SUBJECT}
    if len(subject) == len(request.GET):
        return ""
    return f"{request.path}?{urlencode(subject, safe='/')}".removesuffix("?")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, 400, "The request is malformed or too large.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    # Our views give Http404 a sentence. Django's URL resolver gives it a dict of the patterns that it tried.
    if exception.args and isinstance(exception.args[0], str):
        return respond(request, 404, exception.args[0])
    return respond(request, 404, "There is no such page.")


def forged(request: HttpRequest, reason: str = "") -> HttpResponse:
    """The answer to a failed CSRF check."""
    message = "The form has expired, or this browser refuses its cookie. Reload the page and try again."
    return respond(request, 403, message)
