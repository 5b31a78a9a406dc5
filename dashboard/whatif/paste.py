"""The form that takes a pasted or uploaded config."""

from collections.abc import Mapping
from typing import Any

from django import forms

from dashboard.forms import ParsedField
from dashboard.whatif import links
from flowcontrol.epp.config import documents, loader, wrappers
from flowcontrol.epp.config.documents import LimitExceeded, UnreadableText
from flowcontrol.epp.config.origin import Origin
from flowcontrol.epp.config.redaction import flow_control_only
from flowcontrol.whatif import check, fragments
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario

_TOO_LONG = "This config is too long to travel in a link. Its flow-control settings are below; load those instead"
_EMPTY = "There is nothing to load: this is empty, or holds only comments. Paste a config or choose a file"


class PasteForm(forms.Form):
    """Turns a config into a link's fields, which it leaves in `cleaned_data`. A file wins over the text."""

    text = forms.Field(required=False)
    file = forms.FileField(required=False, allow_empty_file=True)
    select = forms.Field(required=False)
    origin = ParsedField(links.unpack_origin)

    shown_text = ""
    """What the text area holds when the page comes back."""
    choices: tuple[wrappers.Found, ...] = ()
    """The configs in the text, if it has several and none is selected."""

    def __init__(self, data: Mapping[str, Any], files: Any = None, baseline: Baseline | None = None) -> None:
        super().__init__(data, files)
        self._baseline = baseline or Baseline()

    def clean(self) -> dict[str, Any]:
        selected = self.cleaned_data["select"] or None
        try:
            self._read_text()
            found = wrappers.select(self.shown_text, selected)
        except wrappers.ChoiceNeeded as error:
            self.choices = tuple(error.choices)
            raise forms.ValidationError(str(error)) from None
        except LimitExceeded as error:
            raise forms.ValidationError(str(check.CannotJudge(error))) from None
        except UnreadableText as error:
            raise forms.ValidationError(str(error)) from None

        if errors := self._errors_in(found, selected):
            raise forms.ValidationError(list(errors))
        if not loader.first_document(found.text).value:
            raise forms.ValidationError(_EMPTY)

        packed = links.pack(found.text)
        if len(packed) > links.LONGEST_PACKED_CONFIG:
            self.shown_text = flow_control_only(found.text)
            raise forms.ValidationError(_TOO_LONG)
        origin = found.origin or self._earlier_origin(found.text)
        return {"config": packed, "origin": links.pack_origin(origin) if origin else ""}

    def _errors_in(self, found: wrappers.Found, selected: str | None) -> list[str]:
        """A fragment is judged inside the pool's config, whose plugins it may refer to."""
        if past_limit := loader.load(found.text).past_limit:
            return [str(check.CannotJudge(past_limit))]
        comparison = Comparison(self._baseline, Scenario(found.text, origin=found.origin))
        if comparison.merged:
            return [f"merged into the pool's config: {error.message}" for error in comparison.base.errors]
        _, problems = check.read_config(self.shown_text, selected, None)
        return [str(problem) for problem in problems if problem.severity == "error"]

    def _earlier_origin(self, text: str) -> Origin | None:
        """The text area shows a config without the file around it. Edited there, it still belongs in that file."""
        if self.cleaned_data.get("file") or fragments.is_fragment(text):
            return None
        return self.cleaned_data.get("origin")

    @property
    def problems(self) -> list[str]:
        """Every error's message, whichever field it belongs to."""
        return [str(message) for messages in self.errors.values() for message in messages]

    def _read_text(self) -> None:
        """The typed text is kept first, so that it survives a file that cannot be decoded."""
        # A browser sends a text area's line ends as CRLF, whatever was pasted.
        self.shown_text = (self.cleaned_data["text"] or "").replace("\r\n", "\n")
        upload = self.cleaned_data.get("file")
        if upload:
            # One byte more than the limit is enough to tell that the file is over it.
            self.shown_text = documents.decode_keeping_mark(upload.read(documents.MAX_BYTES + 1))
