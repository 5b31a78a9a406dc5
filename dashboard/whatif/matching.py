"""Finds the saved scenario that a change of config carried out."""

import contextlib
from dataclasses import dataclass

from django.http import QueryDict

from dashboard import times
from dashboard.access.viewer import Viewer
from dashboard.forms import cleaned
from dashboard.models import SavedScenario
from dashboard.whatif import links, saved
from dashboard.whatif.forms import CandidateForm, SubjectForm
from flowcontrol.whatif.effect import ConfigChange
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from pools.errors import BadInput
from pools.facts import PoolKey


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    fields: dict[str, str]
    """The scenario's, with the pool taken as it was when the scenario was saved."""

    @property
    def url(self) -> str:
        return links.url(self.fields)


def scenario_for(viewer: Viewer, key: PoolKey, change: ConfigChange) -> Match | None:
    """The newest one that the viewer may see. Only one about a time before the change forecast anything."""
    for listed in saved.visible(viewer, viewer.fleet()):
        if listed.pool != key:
            continue
        # Its policy may no longer be registered.
        with contextlib.suppress(BadInput):
            if match := _match(listed.scenario, key, change):
                return match
    return None


def _match(stored: SavedScenario, key: PoolKey, change: ConfigChange) -> Match | None:
    fields = links.read(QueryDict(stored.query))
    subject = cleaned(SubjectForm(fields))
    moment = subject["at"] or stored.saved
    if moment >= change.time:
        return None
    baseline = Baseline(change.old_text, is_pool=True)
    origin = subject["origin"] if subject["config"] else None
    base = Comparison(baseline, Scenario(subject["config"], origin=origin)).base
    scenario = CandidateForm(fields, base).scenario(subject["config"], origin)
    if not change.is_made_by(scenario, baseline):
        return None
    return Match(stored.name, fields | {"pool": str(key), "at": times.iso(moment)})
