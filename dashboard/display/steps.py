"""A finding's advice for a page, with the links that try it in the what-if panel."""

from typing import NamedTuple

from django import template
from django.urls import reverse

from dashboard.display.addresses import with_query
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Action, Finding, Trial
from flowcontrol.epp.config import detectors

register = template.Library()


class Step(NamedTuple):
    heading: str
    action: Action
    trial_url: str

    @property
    def manifest_lines(self) -> int:
        return self.action.command.count("\n")


@register.simple_tag
def steps_of(pool: Assessment, finding: Finding) -> list[Step]:
    return [
        Step(heading, action, _trial_url(pool, action.trial) if action.trial else "")
        for heading, action in actions.of(pool, finding)
    ]


def _trial_url(pool: Assessment, trial: Trial) -> str:
    """The names are those of a shared link, which never change."""
    fields = {
        "enable": "on" if trial.enable else "",
        f"queue.{trial.band}.requests": str(trial.max_requests or ""),
        f"queue.{trial.band}.fairness": trial.fairness,
    }
    if trial.max_concurrency:
        fields["detector"] = detectors.CONCURRENCY
        fields[f"{detectors.CONCURRENCY}.maxConcurrency"] = str(trial.max_concurrency)
    return with_query(reverse("what-if"), pool=str(pool.facts.key), **fields)
