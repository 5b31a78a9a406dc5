"""A pool's links to Grafana, logs and Argo CD, for the range on screen."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import link_templates, times
from dashboard.access.middleware import Request
from flowcontrol.spans import Span
from pools.facts import PoolFacts


@require_safe
def links(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    span = reader.span(key, request.GET)
    facts, _ = reader.timeline(key, span).timeline.at(span.end)
    return render(request, "pool/links.html", {"links": of_pool(facts, span)})


def of_pool(facts: PoolFacts, span: Span) -> dict[str, str]:
    """The URL of each link that has a template, by its label."""
    values = {
        "cluster": facts.cluster,
        "namespace": facts.namespace,
        "pool": facts.name,
        "epp": _epp_name(facts),
        "app": _application(facts),
        "from": times.iso(span.start),
        "to": times.iso(span.end),
        "from_ms": f"{span.start * 1000:.0f}",
        "to_ms": f"{span.end * 1000:.0f}",
    }
    urls = {label: link_templates.expand(template, values) for label, template in settings.LINKS.items()}
    return {label: url for label, url in urls.items() if url}


def _application(facts: PoolFacts) -> str:
    """The Argo CD Application that owns the pool, or else another of its objects."""
    owned = {reference: manager.name for reference, manager in facts.managers.items() if manager.tool == "argocd"}
    return owned.get(f"inferencepool/{facts.name}") or next(filter(None, owned.values()), "")


def _epp_name(facts: PoolFacts) -> str:
    """The EPP's workload, with which its pods' names begin. Without pods, its Service is the best guess."""
    workload = next((replica.workload for replica in facts.replicas if replica.workload), "")
    if workload:
        return workload.rpartition("/")[2]
    return facts.picker.service if facts.picker else ""
