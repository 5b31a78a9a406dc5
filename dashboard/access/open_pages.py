"""What an open page rests on: the viewer that it was drawn for, and their rights. Either may have changed since."""

from dataclasses import astuple
from urllib.parse import quote, unquote

from dashboard.access import scopes
from dashboard.access.rights import is_a_viewers_action
from dashboard.access.scopes import Scope
from dashboard.access.viewer import Viewer
from pools.errors import BadInput
from pools.reviews import Action, User

# static/core/session.js and static/core/socket.js send these. A websocket cannot be given a header.
_HEADER = "poolwatch-viewer"
_PARAMETER = "viewer"


def viewer_mark(user: User) -> str:
    """The user's name, and any cluster that they signed in to, in a form that a header can carry."""
    name = quote(user.name, safe="")
    return f"{name}@{user.cluster}" if user.cluster else name


def viewer_named_by(scope: Scope) -> str:
    """The mark that a page sent with its request. A program sends none."""
    if scope["type"] == "websocket":
        return scopes.query(scope).get(_PARAMETER, "")
    return scopes.first_header(scope, _HEADER)


def is_another_viewer(scope: Scope, user: User) -> bool:
    """Whether the request comes from a page that has someone else's name on it."""
    return viewer_named_by(scope) not in ("", viewer_mark(user))


def rights_comment(viewer: Viewer) -> str:
    """What ends a piece of HTML that was made for this viewer. A header would outgrow a proxy's buffer."""
    marks = [_mark(name, action) for name, reader in viewer.readers.items() for action in reader.rights_used()]
    return f"<!--rights {' '.join(sorted(marks))} -->" if marks else ""


def any_right_revoked(viewer: Viewer, marks: list[str]) -> bool:
    """Whether the viewer has lost one of the marked rights. A cluster that cannot be asked revokes nothing.

    Raises BadInput for a mark that no page was given.
    """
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
