"""Asks the API server who a token belongs to, and what a user may do."""

from dataclasses import asdict, dataclass

from pools.client import Client


@dataclass(frozen=True, slots=True)
class User:
    """Someone as the API server knows them. It is hashable, so that answers can be cached."""

    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()
    cluster: str = ""
    """The one cluster in which this is who they are. Empty for all."""


@dataclass(frozen=True, slots=True)
class Action:
    """Something that RBAC may allow. The resource may name a subresource, as in services/proxy."""

    verb: str
    group: str
    resource: str
    namespace: str = ""
    """Empty for the whole cluster."""
    name: str = ""


_AUTHORIZATION = "/apis/authorization.k8s.io/v1"


def user_of(client: Client, token: str) -> User | None:
    """The user that a token belongs to. None if the cluster does not accept the token."""
    review = client.review("/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
    if not review["status"].get("authenticated"):
        return None
    user = review["status"]["user"]
    extra = user.get("extra") or {}
    return User(
        name=user["username"],
        groups=tuple(user.get("groups") or ()),
        uid=user.get("uid", ""),
        extra=tuple((key, tuple(extra[key])) for key in sorted(extra)),
    )


def is_allowed(client: Client, user: User | None, action: Action) -> bool:
    """Whether the user may take the action. With no user, whether Poolwatch itself may."""
    resource, _, subresource = action.resource.partition("/")
    attributes = asdict(action) | {"resource": resource, "subresource": subresource}
    spec: dict[str, object] = {"resourceAttributes": attributes}
    path = f"{_AUTHORIZATION}/selfsubjectaccessreviews"
    if user:
        spec |= {"user": user.name, "groups": list(user.groups), "uid": user.uid, "extra": dict(user.extra)}
        path = f"{_AUTHORIZATION}/subjectaccessreviews"
    review = client.review(path, {"spec": spec})
    return bool(review["status"].get("allowed"))
