"""docs/runbook.md as a page, so that findings and alerts can link to it."""

import functools
import re

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.safestring import SafeString
from django.utils.text import slugify
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.display import commands


@functools.cache
def _html() -> SafeString:
    from markdown_it import MarkdownIt  # Here, to spare every start its import.

    text = (settings.ASSETS / "docs/runbook.md").read_text("utf-8")
    html = MarkdownIt().enable("table").render(commands.with_program(text))
    # The other docs are not served.
    html = re.sub(r'<a href="[\w/-]+\.md[^"]*">(.*?)</a>', r"\1", html, flags=re.DOTALL)
    # Findings, alerts and the runbook itself link to its headings.
    return SafeString(re.sub(r"<(h[23])>([\w -]+)<", lambda tag: f'<{tag[1]} id="{slugify(tag[2])}">{tag[2]}<', html))


@require_safe
def page(request: Request) -> HttpResponse:
    return render(request, "runbook.html", {"runbook": _html()})
