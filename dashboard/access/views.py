"""Signing in with a Kubernetes token, signing out, and asking who is signed in and with which rights."""

import logging

from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.access import open_pages
from dashboard.access.identity import Identities
from dashboard.access.middleware import Request, public
from dashboard.access.sessions import COOKIE, SignIn
from dashboard.models import Session
from pools.errors import Unavailable

logger = logging.getLogger(__name__)


@public
@sensitive_post_parameters("token")
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: Request) -> HttpResponse:
    identities = request.admission.sign_in
    if identities is None:
        return _onward(request)
    if request.method != "POST":
        return _form(request, identities)
    try:
        return _start_session(request, identities)
    except DatabaseError:
        return _form(request, identities, 503, "Signing in does not work just now: the database is not available.")
    except Unavailable as error:
        return _form(request, identities, 503, f"Signing in does not work just now: {error}.")


def _start_session(request: Request, identities: Identities) -> HttpResponse:
    token = request.POST.get("token", "").strip().removeprefix("Bearer ").strip()
    cluster = request.POST.get("cluster", "")
    if len(identities.clusters) > 1 and cluster not in identities.clusters:
        return _form(request, identities, 400, "Choose the cluster that the token is for.")
    user = identities.of_token(token, cluster)
    if user is None:
        logger.info("A token was refused at sign-in")
        return _form(request, identities, 401, "The cluster does not accept this token. It may have expired.")
    if COOKIE in request.COOKIES:
        # The browser is about to forget this cookie, so no sign-out could end the sockets that it opened.
        identities.sessions.end(request.COOKIES[COOKIE])
    cookie = identities.sessions.start(SignIn(token, user.cluster))
    logger.info("%r signed in", user.name)
    response = _onward(request)
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=Session.LIFETIME_SECONDS,
        path=settings.CSRF_COOKIE_PATH,
        secure=settings.CSRF_COOKIE_SECURE or request.is_secure(),
        httponly=True,
        samesite="Lax",
    )
    return response


def _onward(request: Request) -> HttpResponse:
    """Leads to the page that asked for the sign-in, provided that it is one of ours."""
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, allowed_hosts=None)
    return HttpResponseRedirect(wanted if is_ours else reverse("fleet"))


def _form(request: Request, identities: Identities, status: int = 200, problem: str = "") -> HttpResponse:
    """The sign-in page. It chooses no cluster unless the viewer or their link did, so that no token goes astray."""
    clusters = identities.clusters
    chosen = clusters[0] if len(clusters) == 1 else request.POST.get("cluster") or request.GET.get("cluster")
    context = {"problem": problem, "clusters": [name for name in clusters if name], "chosen": chosen}
    if request.GET.get("from") in clusters and request.GET.get("cluster") in clusters:
        context |= {"signed_in_to": request.GET["from"], "wanted": request.GET["cluster"]}
    return render(request, "sign-in.html", context, status=status)


@public
@require_safe
def signed_out(request: Request) -> HttpResponse:
    """Where a proxy can leave someone after a sign-out. Any other page would sign them in again at once."""
    return render(request, "signed-out.html")


@public
@require_POST
def sign_out(request: Request) -> HttpResponse:
    identities = request.admission.sign_in
    if identities and COOKIE in request.COOKIES:
        try:
            identities.sessions.end(request.COOKIES[COOKIE])
        except DatabaseError:
            raise Unavailable("you are still signed in, because the database is not available") from None
        logger.info("A session was signed out")
    response = HttpResponseRedirect(reverse("sign-in"))
    response.delete_cookie(COOKIE, settings.CSRF_COOKIE_PATH)
    return response


def viewer(request: Request) -> JsonResponse:
    """Who is signed in. Open pages ask, to learn that their session is over or has become someone else's."""
    return JsonResponse({"viewer": request.viewer_mark})


# It changes nothing, and the guard refuses a foreign Origin.
@csrf_exempt
@require_POST
def rights(request: Request) -> JsonResponse:
    """Whether a right was revoked. Open pages ask, to learn that they show what may no longer be seen."""
    marks = request.body.decode(errors="replace").split()
    return JsonResponse({"revoked": open_pages.any_right_revoked(request.viewer, marks)})
