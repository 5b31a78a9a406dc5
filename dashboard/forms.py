"""The forms and fields that pages share. Errors name the field and repeat what was typed, as they show away from it."""

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from django import forms

from dashboard import times
from flowcontrol.epp.config import documents, loader
from flowcontrol.spans import Span
from pools.errors import BadInput

_LONGEST_QUOTE = 40
_USUAL_RANGE_SECONDS = 900


def cleaned(form: forms.BaseForm) -> dict[str, Any]:
    """The form's values. Raises BadInput with its first error."""
    if form.is_valid():
        return form.cleaned_data
    first_field_errors = next(iter(form.errors.values()))
    raise BadInput(str(first_field_errors[0]))


def quoted(typed: str) -> str:
    return repr(typed[:_LONGEST_QUOTE])


class NumberField(forms.Field):
    """An optional number from `low` to `high`."""

    def __init__(self, label: str, low: float, high: float) -> None:
        super().__init__(label=label, required=False)
        self.low = low
        self.high = high

    def to_python(self, value: str | None) -> float | None:
        if not value:
            return None
        try:
            number = float(value)
        except ValueError:
            number = math.nan  # It lies in no range.
        if not self.low <= number <= self.high:
            raise forms.ValidationError(
                f"{self.label} must be a number from {self.low:,} to {self.high:,}, not {quoted(value)}"
            )
        return number


class WholeNumberField(NumberField):
    """Unlike Django's IntegerField it reads `1e2`, which a browser's number input may send."""

    def to_python(self, value: str | None) -> int | None:
        number = super().to_python(value)
        if number is None:
            return None
        if not number.is_integer():
            raise forms.ValidationError(f"{self.label} must be a whole number, not {number:g}")
        return int(number)


class ParsedField(forms.Field):
    """Text for a function that raises BadInput. A field that was not sent is None; an empty one is parsed too."""

    def __init__(self, parse: Callable[[str], object]) -> None:
        super().__init__(required=False)
        self.parse = parse

    def to_python(self, value: object) -> object:
        if value is None:
            return None
        try:
            return self.parse(str(value))
        except BadInput as error:
            raise forms.ValidationError(str(error)) from None


class TimeField(ParsedField):
    """A moment, in RFC 3339 or Unix seconds. An empty one is None."""

    def __init__(self) -> None:
        super().__init__(lambda text: times.parse_time(text) if text else None)


class MomentForm(forms.Form):
    at = TimeField()


class RangeForm(forms.Form):
    """A range that ends at `to`, `at` or now, and starts at `from` or else lasts for `range`."""

    at = TimeField()
    to = TimeField()

    def __init__(self, query: Mapping[str, Any]) -> None:
        super().__init__(query)
        if query.get("from"):
            self.fields["from"] = TimeField()
        else:
            self.fields["range"] = ParsedField(lambda text: times.parse_span(text) if text else None)

    @property
    def end(self) -> float | None:
        """None if the range ends now."""
        given: dict[str, float | None] = cleaned(self)
        return given["to"] or given["at"]

    def span(self, now: float, earliest: float = 0) -> Span:
        """One that is given by its length starts no sooner than `earliest`, so that a recording fills its charts."""
        given = cleaned(self)
        end = self.end or times.shared_now(now)
        if "from" in given:
            return times.checked_range(given["from"], end)
        whole = times.checked_range(end - (_USUAL_RANGE_SECONDS if given["range"] is None else given["range"]), end)
        if earliest >= end:
            return whole
        return Span(max(whole.start, min(earliest, end - times.SHORTEST_REVIEW_SECONDS)), end)


def asked_moment(query: Mapping[str, Any]) -> float | None:
    """The moment that a query asks for, or None for the present."""
    at: float | None = cleaned(MomentForm(query))["at"]
    return at


class YamlField(forms.Field):
    """A value written as in a config, except that a mapping needs no braces: `100: 1, 0: 0.6`."""

    def to_python(self, value: str | None) -> Any:
        if not value:
            return None
        text = value
        if ":" in text and not text.startswith(("{", "[", '"', "'")):
            # YAML reads `100:1` as one word.
            spaced = re.sub(r":(?=[-.0-9])", ": ", text)
            text = "{" + spaced + "}"
        try:
            return loader.first_document(f"- {text}").value[0]
        except documents.UnreadableText:
            raise forms.ValidationError(f"{self.label}: {quoted(value)} cannot be read as a value") from None


def as_text(value: object) -> str:
    """What someone would type into a YamlField to get this value."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return ", ".join(f"{key}: {as_text(item)}" for key, item in value.items())
    return json.dumps(value, default=str)
