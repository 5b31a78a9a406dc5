"""Scenarios saved under a name."""

import time
from dataclasses import dataclass
from urllib.parse import urlencode

from django import forms
from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_POST

from dashboard.access.middleware import Request
from dashboard.access.viewer import Viewer
from dashboard.forms import cleaned
from dashboard.models import SavedScenario
from dashboard.snapshot import Fleet
from dashboard.whatif import links
from dashboard.whatif.panel import Panel
from flowcontrol.diagnosis.assess import Assessment
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

MOST_PER_OWNER = 200
"""With the limit on a query's length, this bounds what one user can store."""
_LONGEST_QUERY = 16_000
_LONGEST_NAME = 100
"""The width of the database's column."""


class SaveForm(forms.Form):
    name = forms.Field(required=False)

    def clean_name(self) -> str:
        typed: str = self.cleaned_data["name"] or ""
        name = " ".join(typed.split())
        if not name or len(name) > _LONGEST_NAME or not name.isprintable():
            raise forms.ValidationError(f"a scenario needs a name of up to {_LONGEST_NAME} characters")
        return name


class ForgetForm(forms.Form):
    id = forms.IntegerField()


@dataclass(frozen=True, slots=True)
class Listed:
    """A saved scenario in one viewer's list."""

    scenario: SavedScenario
    is_own: bool
    pool: PoolKey | None

    @property
    def query(self) -> str:
        """The query that opens it. Its pool's cluster may have been given a name since it was saved."""
        fields = QueryDict(self.scenario.query).dict()
        if self.pool is None or fields.get("pool") == str(self.pool):
            return self.scenario.query
        return urlencode(fields | {"pool": str(self.pool)}, safe="/:,")


def visible(viewer: Viewer, fleet: Fleet) -> list[Listed]:
    """The scenarios that this viewer may see, newest first. The panel works without them if the database is down."""
    try:
        scenarios = list(_of_their_clusters(viewer).order_by("-saved"))
    except DatabaseError:
        return []
    listed = []
    for scenario in scenarios:
        is_own = scenario.owner == _owner(viewer)
        if not scenario.pool:
            if is_own or viewer.user is None:
                listed.append(Listed(scenario, is_own, None))
            continue
        # One that was saved before its cluster had this name goes by its pool's name alone.
        clusters = [scenario.cluster] if scenario.cluster in viewer.readers else list(viewer.readers)
        keys = [PoolKey(scenario.namespace, scenario.pool, cluster) for cluster in clusters]
        existing = [key for key in keys if key in fleet.pools] or keys
        if any(_may_see(viewer, scenario, key, fleet) for key in existing):
            may_have_twin = scenario.cluster not in viewer.readers and (viewer.other_clusters or fleet.unread)
            key = PoolKey(scenario.namespace, scenario.pool) if may_have_twin or len(existing) > 1 else existing[0]
            listed.append(Listed(scenario, is_own, key))
    return listed


def _of_their_clusters(viewer: Viewer) -> QuerySet[SavedScenario]:
    """A namesake in another cluster may be someone else."""
    return SavedScenario.objects.exclude(cluster__in=viewer.other_clusters)


@require_POST
def save(request: Request) -> HttpResponse:
    panel = Panel(request.viewer, request.POST)
    name = cleaned(SaveForm(request.POST))["name"]
    panel.check_fields()
    query = links.query(panel.given)
    if len(query) > _LONGEST_QUERY or panel.comparison.candidate.config.errors:
        raise BadInput("this scenario is too long or its config is not valid, so it was not saved")
    try:
        _store(request.viewer, panel.pool, name, query)
    except DatabaseError:
        raise Unavailable("the database is not available; the page's link still holds the scenario") from None
    return _updated_list(request)


@require_POST
def forget(request: Request) -> HttpResponse:
    """Deletes one of the viewer's own scenarios. Any other id changes nothing."""
    form = ForgetForm(request.POST)
    if form.is_valid():
        try:
            _of_their_clusters(request.viewer).filter(pk=form.cleaned_data["id"], owner=_owner(request.viewer)).delete()
        except DatabaseError:
            raise Unavailable("the database is not available") from None
    return _updated_list(request)


def _owner(viewer: Viewer) -> str:
    return viewer.user.name if viewer.user else ""


def _may_see(viewer: Viewer, scenario: SavedScenario, key: PoolKey, fleet: Fleet) -> bool:
    reader = viewer.readers[key.cluster]
    pool = fleet.pools.get(key)
    is_theirs = viewer.user is None or scenario.owner == viewer.user.name
    if pool and (is_theirs or "config" not in QueryDict(scenario.query)):
        return True
    # What follows asks the API server, and one that is down must not hold up the page.
    if viewer.has_several and viewer.user and (reader.is_cut_off or fleet.clusters[key.cluster].sources.withheld):
        return False
    if pool is None:
        return is_theirs and reader.reads_namespace(key.namespace)
    # A config that someone else pasted may well be a copy of the pool's.
    return bool(pool.status.setup.text) and reader.reads_config(pool.facts)


def _store(viewer: Viewer, pool: Assessment | None, name: str, query: str) -> None:
    owner = _owner(viewer)
    signed_in_to = viewer.user.cluster if viewer.user else ""
    identity = {
        "owner": owner,
        "cluster": pool.facts.cluster if pool else signed_in_to,
        "namespace": pool.facts.namespace if pool else "",
        "pool": pool.facts.name if pool else "",
        "name": name,
    }
    if SavedScenario.objects.filter(**identity).exclude(query=query).exists():
        raise BadInput(f"a different scenario is already saved as {name}; choose another name or delete that one")
    if SavedScenario.objects.filter(owner=owner).count() >= MOST_PER_OWNER:
        raise BadInput(f"you have reached the limit of {MOST_PER_OWNER} saved scenarios; delete one first")
    SavedScenario.objects.get_or_create(**identity, defaults={"query": query, "saved": time.time()})


def _updated_list(request: Request) -> HttpResponse:
    viewer = request.viewer
    return render(request, "whatif/saved_update.html", {"saved": visible(viewer, viewer.fleet())})
