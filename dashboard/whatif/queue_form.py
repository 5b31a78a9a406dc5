"""The fields for the queues: `queue.SETTING` for the whole pool, and `queue.PRIORITY.SETTING` for one band."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from django import forms

from dashboard.forms import ParsedField, cleaned, quoted
from dashboard.whatif import links
from flowcontrol.epp.config import plugins, units
from flowcontrol.whatif import queues
from flowcontrol.whatif.queues import QueueEdit
from pools.errors import BadInput

DEFAULT = "default"
"""Takes a setting out of the config. An empty field keeps it."""


def _fairness(text: str) -> None:
    if text not in plugins.types_of("fairness policy"):
        raise ValueError(text)


@dataclass(frozen=True, slots=True)
class Setting:
    label: str
    check: Callable[[str], object]
    """Raises ValueError."""
    expected: str


SETTINGS = {
    "requests": Setting("request limit", units.quantity, "a number such as 500 or 1k"),
    "bytes": Setting("byte limit", units.quantity, "a size such as 500M or 1Gi"),
    "ttl": Setting("TTL", units.duration, "a time such as 30s"),
    "fairness": Setting("fairness policy", _fairness, "a known type"),
}
"""By their names in a QueueEdit."""


def field_name(priority: int | None, setting: str) -> str:
    """The name of a band's field for a setting, or with no priority the pool's."""
    return f"queue.{setting}" if priority is None else f"queue.{priority}.{setting}"


def owner(priority: int | None) -> str:
    return "the pool" if priority is None else f"band {priority}"


class QueuesForm(forms.Form):
    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self._places: dict[str, tuple[int | None, str]] = {}
        for name, text in given.items():
            match = links.QUEUE_FIELD.fullmatch(name)
            if match and text:
                place = int(match["priority"]) if match["priority"] else None, match["setting"]
                self._places[name] = place
                self.fields[name] = ParsedField(partial(_parse, *place))

    @property
    def typed_priorities(self) -> set[int]:
        return {priority for priority, _ in self._places.values() if priority is not None}

    def pool_edit(self) -> QueueEdit:
        return self._edit(None)

    def band_edits(self, priorities: Collection[int] | None) -> dict[int, QueueEdit]:
        """Each band's edit. One outside the scenario's `priorities` is left out, as it would bring its band back."""
        edited = self.typed_priorities if priorities is None else self.typed_priorities & {0, *priorities}
        return {priority: self._edit(priority) for priority in sorted(edited, reverse=True)}

    def _edit(self, priority: int | None) -> QueueEdit:
        values = cleaned(self)
        return QueueEdit(**{setting: values[name] for name, (of, setting) in self._places.items() if of == priority})


def _parse(priority: int | None, name: str, text: str) -> str:
    if text.lower() == DEFAULT:
        return queues.UNSET
    setting = SETTINGS[name]
    try:
        setting.check(text)
    except ValueError:
        raise BadInput(
            f"the {setting.label} of {owner(priority)} must be {setting.expected}, or “{DEFAULT}”, not {quoted(text)}"
        ) from None
    return text
