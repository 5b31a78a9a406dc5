"""A finished tuning: the set-up, its curve, and all that it takes to apply it."""

from dataclasses import asdict

from dashboard.whatif import links, parameters, queue_form
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context, exports, plots
from flowcontrol.diagnosis import kubectl
from flowcontrol.whatif.scenario import Scenario
from flowcontrol.whatif.tune.advice import Advice
from flowcontrol.whatif.tune.objectives import Target
from flowcontrol.whatif.tune.search import Tuning

_TONES = {"meets": "ok", "cannot tell": "warning", "misses": "critical"}
_MILLISECONDS = 1000


def context(tuning: Tuning, panel: Panel, *, is_real: bool) -> Context:
    advice = Advice(tuning, panel.baseline, Target.of_pool(panel.pool) if panel.pool else Target())
    tone = _TONES[advice.verdict]
    if tone == "ok" and (advice.shortfalls or not advice.advised.is_measured):
        tone = "warning"
    command = "kubectl apply -f objectives.yaml"
    return {
        "advice": advice,
        "tone": tone if is_real or tone != "ok" else "",
        "url": _url(tuning.scenario, panel),
        "charts": _charts(tuning),
        "points": [(point, ", ".join(advice.marks(point))) for point in tuning.curve],
        **exports.of_comparison(advice.comparison, panel),
        "prefix": "tuned",
        "needs": advice.needs,
        "command": kubectl.in_cluster_of(panel.pool.facts, command) if panel.pool else command,
        "caveats": tuning.outcomes[0].forecast.caveats,
    }


def _charts(tuning: Tuning) -> dict[str, object]:
    curve = tuning.curve
    series = {
        "Requests served a second": [point.throughput for point in curve],
        "First token after dispatch, ms": [point.ttft_mean * _MILLISECONDS for point in curve],
        "Inter-token latency, ms": [(point.itl_mean or 0) * _MILLISECONDS for point in curve],
    }
    limits = [point.limit for point in curve]
    return {
        title: plots.against_limit(limits, values, tuning.limit_today, tuning.setup.limit)
        for title, values in series.items()
        if any(values)
    }


def _url(scenario: Scenario, panel: Panel) -> str:
    """Opens the panel with the set-up as the candidate."""
    fields = panel.given | {"enable": "" if panel.unedited.base.gate else "on"}
    for role, choice in (("policy", scenario.policy), ("detector", scenario.detector)):
        if choice:
            fields = {name: text for name, text in fields.items() if not name.startswith(f"{choice.type}.")}
            fields |= parameters.fields_for(role, choice, panel.unedited.base)
    if scenario.priorities is not None:
        fields["priorities"] = ", ".join(map(str, scenario.priorities))
    for priority, edit in ((None, scenario.queue), *scenario.band_queues.items()):
        fields |= {queue_form.field_name(priority, setting): text for setting, text in asdict(edit).items() if text}
    return links.url(fields)
