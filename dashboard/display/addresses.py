"""The URLs of a pool's pages, and what text needs that is pasted elsewhere. A URL names its cluster, if it has one."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode, urljoin

from django import template
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from dashboard import times
from pools.facts import PoolKey

POOL_PATH = "pools/<str:namespace>/<str:name>"
"""The part of a route that names a pool."""

register = template.Library()

_MARKUP = re.compile(r"[\\`*_\[\]<>|~@&]")


def with_query(path: str, **parameters: str) -> str:
    """The path with those of the parameters that have a value."""
    given = {name: value for name, value in parameters.items() if value}
    return f"{path}?{urlencode(given, safe=':')}" if given else path


def of_pool(key: PoolKey, route: str = "pool", *more: object, query: Mapping[str, str] | None = None) -> str:
    """The URL of one of a pool's routes. `more` is what the route takes after the namespace and the name."""
    parameters = {"cluster": key.cluster} if key.cluster else {}
    parameters |= query or {}
    path = reverse(route, args=[key.namespace, key.name, *more])
    return f"{path}?{urlencode(parameters, safe=':')}" if parameters else path


def named_cluster(query: Mapping[str, object]) -> str:
    """The cluster that a link names, if any. What-if has it in the pool's name."""
    return PoolKey.parse(str(query.get("pool", ""))).cluster or str(query.get("cluster", ""))


@register.simple_tag
def pool_url(key: PoolKey, at: float | None = None) -> str:
    return of_pool(key, query={"at": times.iso(at)} if at else None)


@register.simple_tag
def fleet_url(cluster: str, namespace: str, at: float | None) -> str:
    """The fleet, narrowed to a pool's neighbours."""
    return with_query(reverse("fleet"), cluster=cluster, namespace=namespace, at=times.iso(at) if at else "")


def as_markdown_text(text: str) -> str:
    """The text, escaped. Names and messages come from the cluster, and must not become links, markup or mentions."""
    one_line = " ".join(text.split())
    return _MARKUP.sub(r"\\\g<0>", one_line)


def full_url(request: HttpRequest, path: str) -> str:
    return request.build_absolute_uri(urljoin(settings.PUBLIC_URL.geturl(), path))
