"""How a scenario travels in a URL. People keep these links, so names may be added but never changed."""

import base64
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from pydantic import TypeAdapter, ValidationError

from flowcontrol.epp.config import documents
from flowcontrol.epp.config.origin import Origin
from pools.errors import BadInput

VERSION = "1"
LONGEST_PACKED_CONFIG = 6000
"""Proxies commonly refuse a request line over 8 kB."""

ROLES = ("policy", "detector")
"""Each names a plugin type. The type's parameters follow as `TYPE.PARAMETER`."""
BAND_FIELD = re.compile(r"(?P<figure>rate|service)\.(?P<priority>-?\d{1,10})")
QUEUE_FIELD = re.compile(r"queue\.((?P<priority>-?\d{1,10})\.)?(?P<setting>requests|bytes|ttl|fairness)")
GOAL_FIELD = re.compile(r"goal\.(?P<priority>-?\d{1,10})\.(?P<measure>\w{1,30})")

_SUBJECT_FIELDS = ("pool", "at", "config", "origin")
_CANDIDATE_FIELDS = (*ROLES, "enable", "priorities")
_CONDITION_FIELDS = ("range", "from", "to", "saturation", "endpoints")
_WORKLOAD_FIELDS = ("slots", "prefill_endpoints", "timeout", "retries", "engine")
_AIM_FIELDS = ("scale", "goal_favour")
_DAMAGED = "the config in this link is cut short or damaged; copy the whole link again"
_ORIGIN = TypeAdapter(Origin)


def pack(text: str) -> str:
    """A config's text, compressed and safe in a URL."""
    compressed = zlib.compress(text.encode(), level=9)
    return base64.urlsafe_b64encode(compressed).decode().rstrip("=")


def unpack(packed: str) -> str:
    """Undoes `pack`. It inflates no more than a config may hold."""
    inflater = zlib.decompressobj()
    try:
        compressed = base64.urlsafe_b64decode(packed + "==")
        text = inflater.decompress(compressed, documents.MAX_BYTES).decode()
    except (ValueError, zlib.error):
        raise BadInput(_DAMAGED) from None
    if not inflater.eof:
        raise BadInput(_DAMAGED)
    return text


def pack_origin(origin: Origin) -> str:
    return pack(_ORIGIN.dump_json(origin, exclude_defaults=True).decode())


def unpack_origin(packed: str) -> Origin | None:
    if not packed:
        return None
    try:
        return _ORIGIN.validate_json(unpack(packed))
    except ValidationError:
        raise BadInput(_DAMAGED) from None


def read(query: Mapping[str, Any]) -> dict[str, str]:
    """The fields of a link or of a submitted form, as text."""
    if query.get("v", VERSION) != VERSION:
        raise BadInput("this link was made by a newer Poolwatch; upgrade to open it")
    fields = {name: str(query[name]).strip() for name in query}
    if fields.get("follow"):
        # The saturation field only mirrors the pool's value, which the scenario must not pin.
        fields.pop("saturation", None)
    return fields


def upgraded(given: Mapping[str, str], top_priority: Callable[[], int]) -> dict[str, str]:
    """A stored link's fields in today's names. It may hold one band's wait_p99 as `goal_priority` and `goal_ms`."""
    fields = dict(given)
    priority = fields.pop("goal_priority", "")
    wait = fields.pop("goal_ms", "")
    if not priority and not wait:
        return fields
    name = f"goal.{priority or top_priority()}.wait_p99"
    if not GOAL_FIELD.fullmatch(name):
        raise BadInput("the goal's priority in this link must be a whole number")
    wait = wait or "500"
    fields.setdefault(name, f"{wait}ms" if re.fullmatch(r"[0-9.]+", wait) else wait)
    return fields


def query(fields: Mapping[str, str]) -> str:
    """The query string of these fields, less those that mean nothing. static/pages/whatif-link.js does the same."""
    parameter_prefixes = tuple(f"{fields[role]}." for role in ROLES if fields.get(role))
    kept = {"v": VERSION}
    for name, value in fields.items():
        # Emptying one of these clears what the config says, whereas leaving it out keeps that.
        counts_when_empty = name == "priorities" or name.startswith(parameter_prefixes)
        if counts_when_empty or (value and _is_scenario_field(name)):
            kept[name] = value
    return urlencode(kept, safe="/:,")


def url(fields: Mapping[str, str]) -> str:
    """The path and query that open the panel with these fields."""
    return f"{reverse('what-if')}?{query(fields)}"


def is_workload_field(name: str) -> bool:
    return name in _WORKLOAD_FIELDS or BAND_FIELD.fullmatch(name) is not None


def apart_from_the_config(fields: Mapping[str, str]) -> dict[str, str]:
    """The fields that say what a config is held against, and so still count when another is loaded."""
    return {
        name: value
        for name, value in fields.items()
        if name in (*_CONDITION_FIELDS, *_AIM_FIELDS) or is_workload_field(name) or GOAL_FIELD.fullmatch(name)
    }


def typed_priorities(fields: Mapping[str, str]) -> set[int]:
    """The priorities for which traffic or a goal is typed."""
    matches = (BAND_FIELD.fullmatch(name) or GOAL_FIELD.fullmatch(name) for name, value in fields.items() if value)
    return {int(match["priority"]) for match in matches if match}


def _is_scenario_field(name: str) -> bool:
    if name in (*_SUBJECT_FIELDS, *_CANDIDATE_FIELDS, *_CONDITION_FIELDS, *_AIM_FIELDS) or is_workload_field(name):
        return True
    return bool(QUEUE_FIELD.fullmatch(name) or GOAL_FIELD.fullmatch(name))
