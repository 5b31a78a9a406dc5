"""The rights that an open page rests on. static/rights.js collects them, and asks whether they still hold."""

from dataclasses import astuple
from urllib.parse import quote, unquote

from dashboard.access.rights import is_a_viewers_action
from dashboard.access.viewer import Viewer
from pools.errors import BadInput
from pools.reviews import Action


def comment(viewer: Viewer) -> str:
    """What ends a piece of HTML that was made for this viewer. A header would outgrow a proxy's buffer."""
    marks = [_mark(name, action) for name, reader in viewer.readers.items() for action in reader.rights_used()]
    return f"<!--rights {' '.join(sorted(marks))} -->" if marks else ""


def any_revoked(viewer: Viewer, marks: list[str]) -> bool:
    """A cluster that cannot be asked revokes nothing. Raises BadInput for a mark that no page was given."""
    used = [_parse(mark) for mark in marks]
    holds, _ = viewer.each(lambda reader: all(reader.may(action) for name, action in used if name == reader.cluster))
    return not all(holds.values())


def _mark(cluster: str, action: Action) -> str:
    return "/".join(quote(part, safe="") for part in (cluster, *astuple(action)))


def _parse(mark: str) -> tuple[str, Action]:
    match [unquote(part) for part in mark.split("/")]:
        case [cluster, verb, group, resource, namespace, name]:
            action = Action(verb, group, resource, namespace, name)
            if is_a_viewers_action(action):
                return cluster, action
    raise BadInput("that is no right that a page rests on")
