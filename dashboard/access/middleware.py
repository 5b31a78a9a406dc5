"""Gives each request its Viewer, or turns it away. A view is closed unless it is marked public."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.http.request import split_domain_port
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin

from dashboard.access import locating, open_pages
from dashboard.access.admission import Admission
from dashboard.access.guard import is_loopback
from dashboard.access.reader import Reader
from dashboard.access.viewer import OtherCluster, SeveralPools, Viewer
from dashboard.display import addresses, errors
from pools.errors import BadInput, Cancelled, Unavailable

View = TypeVar("View", bound=Callable[..., Any])

Handler = Callable[[HttpRequest], HttpResponseBase]


class Request(ASGIRequest):
    """What views receive: Django's request, with what the middleware adds."""

    viewer: Viewer
    """A public view has none."""
    reader: Reader
    """That of the pool's cluster. Only a route that names a pool has one."""
    viewer_mark: str
    """What the page names its viewer by; empty if nobody signs in. A public view has none."""
    admission: Admission


def public(view: View) -> View:
    """Marks a view that anyone may call, signed in or not."""
    view.is_public = True  # type: ignore[attr-defined]
    return view


class AccessMiddleware(MiddlewareMixin):
    """Admits each request, answers BadInput with 400 and Unavailable with 503, and keeps answers out of caches."""

    # This makes the whole chain run in one thread. Each hop between threads waits for the collector to yield.
    async_capable = False

    def process_view(
        self, request: Request, view: Callable[..., Any], _: object, route: dict[str, Any]
    ) -> HttpResponse | None:
        request.admission = request.scope["admission"]
        if getattr(view, "is_public", False):
            return None
        try:
            return _admit(request, route)
        except (Unavailable, BadInput, OtherCluster) as error:
            # Django hands process_exception only what a view raises.
            return self.process_exception(request, error)

    def process_exception(self, request: Request, error: Exception) -> HttpResponse | None:
        if isinstance(error, Unavailable):
            return errors.unavailable(request, error)
        if isinstance(error, Cancelled):
            return HttpResponse(status=204)  # Nobody is there to read it.
        if isinstance(error, SeveralPools):
            return locating.offer_choice(request, request.viewer, error)
        if isinstance(error, BadInput):
            return errors.respond(request, 400, str(error))
        if isinstance(error, OtherCluster):
            is_page = errors.wants_page(request)
            return _to_sign_in(request, error.cluster) if is_page else errors.respond(request, 404, str(error))
        return None

    def process_response(self, request: Request, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Cache-Control", "no-store")
        is_html = response.get("Content-Type", "").startswith("text/html")
        if is_html and isinstance(response, HttpResponse) and hasattr(request, "viewer"):
            response.write(open_pages.rights_comment(request.viewer))
        return response


def _admit(request: Request, route: dict[str, Any]) -> HttpResponse | None:
    viewer = request.admission.admit(request.scope)
    if viewer is None:
        return _ask_to_sign_in(request)
    request.viewer = viewer
    request.viewer_mark = open_pages.viewer_mark(viewer.user) if viewer.user else ""
    if "namespace" in route:
        request.reader = locating.reader_for(request, viewer, route)
        if locating.must_name_cluster(request, viewer):
            return HttpResponseRedirect(locating.url_in(request, request.reader.cluster))
    return None


def _ask_to_sign_in(request: Request) -> HttpResponse:
    if request.admission.sign_in is None:
        message = "This request did not come through the authenticating proxy, or its user's name starts with system:."
        return errors.respond(request, 401, message)
    if errors.wants_page(request):
        return _to_sign_in(request, addresses.named_cluster(request.GET))
    response = errors.respond(request, 401, "Sign in, or send a Kubernetes token as Authorization: Bearer.")
    response["WWW-Authenticate"] = "Bearer"
    return response


def _to_sign_in(request: Request, cluster: str) -> HttpResponse:
    query = {"next": request.get_full_path()} | ({"cluster": cluster} if cluster else {})
    if hasattr(request, "viewer"):
        query["from"] = next(iter(request.viewer.readers))
    return HttpResponseRedirect(f"{reverse('sign-in')}?{urlencode(query)}")


def plain_on_loopback(handler: Handler) -> Handler:
    """Middleware that takes Secure off cookies on http://localhost, where Safari would drop them.

    With a public URL it does nothing, since that host may be a proxy's doing.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = handler(request)
        if response.cookies and not settings.PUBLIC_URL.netloc and not request.is_secure():
            host, _ = split_domain_port(request.headers.get("Host", ""))
            for cookie in response.cookies.values() if is_loopback(host.strip("[]")) else ():
                cookie["secure"] = False
        return response

    return middleware
