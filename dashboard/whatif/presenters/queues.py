"""The fields for the queues' limits, TTLs and fairness. An empty one shows what is in force."""

from dataclasses import dataclass

from dashboard.whatif import queue_form
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from dashboard.whatif.queue_form import QueuesForm
from flowcontrol import words
from flowcontrol.epp.config.model import Config, QueueLimits
from flowcontrol.whatif import queues

_LIMITS = ("requests", "bytes", "ttl")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    label: str
    typed: str
    in_force: str
    is_offered: bool
    """The EPP's build takes the setting, or the link holds it and it may have to be cleared."""


@dataclass(frozen=True, slots=True)
class QueueRow:
    priority: int | None
    """None for the whole pool."""
    is_removed: bool
    limits: list[Field]
    fairness: Field
    fairness_types: list[str]


def context(panel: Panel) -> Context:
    bands = panel.latest_valid.priorities
    priorities = sorted({*bands, *QueuesForm(panel.given).typed_priorities}, reverse=True)
    rows = [_row(panel, priority) for priority in (None, *priorities)]
    return {
        "rows": rows,
        "is_edited": any(field.typed for row in rows for field in (*row.limits, row.fairness)),
        "has_fairness": any(row.fairness.is_offered for row in rows),
        "default": queue_form.DEFAULT,
    }


def _row(panel: Panel, priority: int | None) -> QueueRow:
    candidate = panel.latest_valid
    build = panel.baseline.build
    config = panel.unedited.base if candidate.config.errors else candidate.config
    limits = config.global_limits(build) if priority is None else config.band_limits(priority, build)
    in_force = _as_typed(limits, config)
    offered = queues.settable(build, per_band=priority is not None)
    # The pool's fairness stands for every band's.
    if "fairness" in queues.settable(build, per_band=True):
        offered.append("fairness")

    def field(setting: str) -> Field:
        name = queue_form.field_name(priority, setting)
        label = f"{queue_form.SETTINGS[setting].label} of {queue_form.owner(priority)}"
        typed = panel.given.get(name, "")
        return Field(name, label, typed, in_force[setting], is_offered=setting in offered or bool(typed))

    fairness = field("fairness")
    types = dict.fromkeys([*queues.fairness_types(build), queue_form.DEFAULT, fairness.typed])
    return QueueRow(
        priority=priority,
        is_removed=priority is not None and priority not in candidate.priorities,
        limits=[field(setting) for setting in _LIMITS],
        fairness=fairness,
        fairness_types=[name for name in types if name],
    )


def _as_typed(limits: QueueLimits, config: Config) -> dict[str, str]:
    """Spelled as the fields take them, since people copy a placeholder's form."""
    requests, size, ttl = limits.requests.value, limits.bytes.value, limits.ttl.value
    fairness = config.plugins.get(limits.fairness)
    return {
        "requests": f"{requests:.0f}" if requests else "none",
        "bytes": words.size(size).replace(" ", "").replace(",", "").removesuffix("B") if size else "none",
        "ttl": f"{ttl:g}s" if ttl else "none",
        "fairness": fairness.type if fairness else limits.fairness,
    }
