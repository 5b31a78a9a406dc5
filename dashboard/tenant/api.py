"""Tenants and models as JSON. openapi.yaml describes it."""

from dataclasses import asdict

from django.http import Http404, JsonResponse
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.display import endings
from dashboard.forms import asked_moment
from dashboard.tenant import asking
from flowcontrol import tenant_ids, words
from flowcontrol.tenants import models, report, standing
from flowcontrol.tenants.report import Report
from flowcontrol.tenants.usage import Percentiles, Tokens, Usage
from pools.errors import BadInput

Json = dict[str, object]


@require_safe
def search(request: Request) -> JsonResponse:
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    text = asking.search_text(request.GET)
    if not text:
        raise BadInput("Give a part of a fairness ID with ?q=TEXT")
    fleet = viewer.fleet(asked_moment(request.GET))
    found = asking.search(viewer, fleet, text)
    hits = [_names(hit.tenant) | {"pools": [str(pool.facts.key) for pool in hit.pools]} for hit in found.hits]
    at = fleet.at or viewer.now()
    return JsonResponse({"at": at, "tenants": hits, "more": found.has_more, **_unseen(found)})


@require_safe
def tenant(request: Request) -> JsonResponse:
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    fairness_id = asking.tenant_id(request.GET)
    fleet = viewer.fleet(asked_moment(request.GET))
    found = asking.tenant(viewer, fleet, fairness_id)
    if not found.reports and not found.unseen and not found.unseen_clusters:
        raise Http404("No pool that you may see has series of that tenant.")
    pools = [_pool(each) | {"usage": _usage(each.usages[0], each) if each.usages else None} for each in found.reports]
    at = fleet.at or viewer.now()
    return JsonResponse({"at": at, **_names(fairness_id), "pools": pools, **_unseen(found)})


@require_safe
def of_pool(request: Request, namespace: str, name: str) -> JsonResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    selection = asking.selection(request.GET)
    pool = reader.pool(reader.key(namespace, name), at)
    listed = report.of_pool(reader.read, pool, asking.moment(reader, at), selection)
    is_known = listed.until is not None
    document = {
        "at": at or reader.now(),
        **_pool(listed),
        "total": listed.total if is_known else None,
        "page": selection.page_among(listed.total),
        "pages": selection.pages(listed.total),
        "tenants": [_names(usage.tenant) | _usage(usage, listed) for usage in listed.usages] if is_known else None,
    }
    return JsonResponse(document)


@require_safe
def models_of_pool(request: Request, namespace: str, name: str) -> JsonResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    counted = models.last_minute(reader.read, reader.pool(reader.key(namespace, name), at), asking.moment(reader, at))
    listed = None if counted is None else [{"model": model, **endings.counts(each)} for model, each in counted.items()]
    return JsonResponse({"at": at or reader.now(), "models": listed})


def _unseen(found: asking.Found | asking.Tenant) -> Json:
    return {"unseen_pools": [str(key) for key in found.unseen], "unseen_clusters": found.unseen_clusters}


def _names(fairness_id: str) -> Json:
    return {"id": fairness_id, "label": tenant_ids.name(fairness_id)}


def _pool(listed: Report) -> Json:
    return {
        "cluster": listed.pool.facts.cluster or None,
        "namespace": listed.pool.facts.namespace,
        "name": listed.pool.facts.name,
        "counted_until": listed.until,
        "usual_from": listed.usual.start if listed.usual else None,
        "usual_until": listed.usual.end if listed.usual else None,
        "problems": [words.sentence(problem) for problem in dict.fromkeys(listed.problems)],
    }


def _usage(usage: Usage, listed: Report) -> Json:
    stands = standing.judge(usage, listed.pool)
    return {
        "priorities": usage.priorities,
        "requests_per_second": usage.per_second,
        "usual_requests_per_second": usage.usual_per_second,
        "trend": usage.trend,
        "queued": usage.queued,
        **endings.counts(usage.outcomes),
        "wait_bucket_seconds": _fields(usage.wait),
        "first_token_bucket_seconds": _fields(usage.first_token),
        "input_tokens": _fields(usage.input_tokens),
        "output_tokens": _fields(usage.output_tokens),
        "prefix_cache_hit_share": usage.cache_hit_share,
        "crowds_others": stands.part == "crowds",
        "crowded_by": stands.crowder,
    }


def _fields(figures: Percentiles | Tokens | None) -> Json | None:
    return asdict(figures) if figures else None
