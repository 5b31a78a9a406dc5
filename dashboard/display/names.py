"""What bands, tenants and owners are called on a page."""

import re

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import times
from dashboard.display.addresses import with_query
from dashboard.display.figures import or_unknown
from flowcontrol import tenant_ids
from flowcontrol.epp.setup.resolve import Setup
from pools.facts import PoolFacts

register = template.Library()

_PRIORITY = r"-?\d+(?![.,]?\d)"
# Such as "band 0", "the top band, 100" and "bands 100, 0 and -10".
_MENTION = re.compile(rf"\b[Bb]and,? {_PRIORITY}|\b[Bb]ands {_PRIORITY}(?:, {_PRIORITY})* and {_PRIORITY}(?! more)")

register.filter("tenant_name", tenant_ids.name)


@register.filter
def by_name(text: str, setup: Setup) -> str:
    """The text with bands by their names, such as "Band standard is gated" where it says band 0."""
    return _renamed(text, setup, "{name}")


@register.filter
def by_name_and_priority(text: str, setup: Setup) -> str:
    """The text with each band's name and priority. It is for advice, since the config knows only the priority."""
    return _renamed(text, setup, "{name} (priority {priority})")


def _renamed(text: str, setup: Setup, form: str) -> str:
    """The text with each band written in that form. A band that has no objective, or several, keeps its number."""
    names = {
        str(band.priority): form.format(name=band.name, priority=band.priority)
        for band in setup.bands
        if len(band.objectives) == 1
    }

    # Some sentences give both already, as in "band 0 (standard)".
    for band in setup.bands:
        if str(band.priority) in names:
            text = text.replace(f" {band.priority} ({band.name})", f" {band.priority}")

    def rename(mention: re.Match[str]) -> str:
        return re.sub(_PRIORITY, lambda priority: names.get(priority[0], priority[0]), mention[0])

    return _MENTION.sub(rename, text)


@register.filter
def per_second(rate: object) -> str:
    """A rate with two decimals, in which one request a minute still shows, and which line up in a column."""
    return or_unknown(lambda number: f"{number:,.2f}/s", rate)


@register.simple_tag
def tenant_url(tenant: str, at: float | None = None, cluster: str = "") -> str:
    """The tenant's page, now or at a time. The ID goes in the query, as a path would not keep "a/b" or ".."."""
    moment = times.iso(at) if at else ""
    return with_query(reverse("tenant"), id=tenant_ids.identity(tenant), cluster=cluster, at=moment)


@register.simple_tag
def tenant_link(tenant: str, at: float | None = None, cluster: str = "") -> SafeString:
    """A link to the tenant's page. On a page that is paused, static/core/view.js gives it the moment on screen."""
    html = '<a class="tenant" href="{}" data-timed="at"><bdi>{}</bdi></a>'
    return format_html(html, tenant_url(tenant, at, cluster), tenant_ids.name(tenant))


def owner_of(facts: PoolFacts) -> str:
    """The value of the pool's owner label. Empty if no label is named, or the pool lacks it."""
    return facts.labels.get(settings.OWNER_LABEL, "")
