"""One request's scenario: the submitted fields, joined with the pool that the viewer may see."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.conf import settings

from dashboard import times
from dashboard.access.reader import Reader, pool_of
from dashboard.access.viewer import Viewer
from dashboard.forms import RangeForm, cleaned
from dashboard.snapshot import Sources
from dashboard.whatif import links, traffic
from dashboard.whatif.forms import (
    CandidateForm,
    GoalsForm,
    SaturationForm,
    ScaleForm,
    SearchForm,
    SubjectForm,
    WorkloadForm,
)
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.goals import Annotated
from flowcontrol.history.pool import PoolHistory
from flowcontrol.spans import Span
from flowcontrol.whatif import estimate
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.scenario import Baseline, Comparison, PoolSpec, Scenario
from flowcontrol.whatif.worker import ForecastRequest, Task
from pools.errors import BadInput, Unavailable


class Panel:
    """A checked link and its pool. A mistyped edit raises BadInput only when an answer needs it."""

    def __init__(self, viewer: Viewer, query: Mapping[str, Any]) -> None:
        self._viewer = viewer
        self.given = links.read(query)
        subject = cleaned(SubjectForm(self.given))
        self.at: float | None = subject["at"]

        self.pool: Assessment | None = None
        self.sources = Sources()
        """How well the pool could be read."""
        self.baseline = Baseline()
        if subject["pool"]:
            asked = replace(subject["pool"], cluster=subject["pool"].cluster or self.given.get("cluster", ""))
            reader = viewer.reader_of(asked, Span.instant(self.at) if self.at else None)
            key = reader.key(asked.namespace, asked.name)
            # The page's later requests then stay with this pool if a twin appears.
            self.given["pool"] = str(key)
            snapshot = reader.snapshot(self.at, key)
            self.sources = snapshot.sources
            self.pool = pool_of(snapshot, key)
            self.baseline = Baseline.from_pool(self.pool, reader.config_text(self.pool))

        origin = subject["origin"] if subject["config"] else None
        self.unedited = Comparison(self.baseline, Scenario(config_text=subject["config"], origin=origin))
        """The comparison before the form's edits, which may be wrong."""
        self.given = links.upgraded(self.given, top_priority=lambda: self.latest_valid.priorities[0])

    @cached_property
    def candidate_form(self) -> CandidateForm:
        return CandidateForm(self.given, self.unedited.base)

    @cached_property
    def comparison(self) -> Comparison:
        loaded = self.unedited.scenario
        return Comparison(self.baseline, self.candidate_form.scenario(loaded.config_text, loaded.origin))

    @cached_property
    def latest_valid(self) -> PoolSpec:
        """The candidate, or the unedited one while an edit is mistyped. The fields to correct it must stay."""
        try:
            return self.comparison.candidate
        except BadInput:
            return self.unedited.candidate

    def check_fields(self) -> None:
        """Raises BadInput if a field beside the candidate's is mistyped."""
        for form in (SaturationForm, WorkloadForm, ScaleForm, GoalsForm, SearchForm):
            cleaned(form(self.given))

    @cached_property
    def _range(self) -> Span:
        """The page sends the time at which it was opened, so that all its answers rest on the same traffic."""
        opened = self.given.get("opened")
        now = times.parse_time(opened) if opened else self._viewer.now()
        return RangeForm(self.given).span(now)

    def now(self) -> float:
        return self._viewer.now()

    def past(self, pool: Assessment) -> PoolHistory:
        """The pool's history over the chosen range."""
        return self._reader_of(pool).history(pool.facts.key, self._range)

    def estimate(self) -> Estimate:
        """The workload for a forecast: from the pool's history if there is one, or else an example."""
        current = self.unedited.current
        if self.pool is None:
            # The example must not follow the candidate's size or detector, or no edit could catch up with it.
            with_bands = replace(current, objectives=tuple(self.latest_valid.priorities))
            return estimate.example(with_bands, "No pool is chosen.")
        try:
            return traffic.busiest_traffic(self._reader_of(self.pool), self.pool, self._range, current)
        except Unavailable as error:
            return estimate.example(current, f"The pool's history cannot be read: {error}.")

    def _reader_of(self, pool: Assessment) -> Reader:
        return self._viewer.readers[pool.facts.cluster]

    @cached_property
    def annotated(self) -> Annotated:
        """The goals on the pool's objectives."""
        return self.pool.goals if self.pool else goals.of_objectives(())

    def band_names(self) -> dict[int, str]:
        """The objectives of each band that has any."""
        bands = self.pool.status.setup.bands if self.pool else ()
        return {band.priority: ", ".join(band.objectives) for band in bands}

    def request(self, task: Task) -> ForecastRequest:
        """What a worker needs for a task. Raises BadInput if a field for it is mistyped, and may block on history."""
        favoured = cleaned(SearchForm(self.given))["goal_favour"] if task == "recommend" else None
        return ForecastRequest(
            task=task,
            baseline=self.baseline,
            scenario=self.comparison.scenario,
            changes=WorkloadForm(self.given).changes(),
            scale=ScaleForm(self.given).factor(),
            goals=GoalsForm(self.given).goals(self.annotated.goals),
            favoured=favoured,
            estimate=self.estimate(),
            policy_references=tuple(settings.POLICIES),
        )
