"""Asks the API server who a token belongs to, and what a user may do."""

from dataclasses import asdict, dataclass

from pools.client import Client


@dataclass(frozen=True, slots=True)
class User:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(frozen=True, slots=True)
class Action:
    verb: str
    group: str
    resource: str
    namespace: str = ""
    """Empty for the whole cluster."""
    name: str = ""


_AUTHORIZATION = "/apis/authorization.k8s.io/v1"


def user_of(client: Client, token: str) -> User | None:
    status = client.review("/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})["status"]
    if not status.get("authenticated"):
        return None
    user = status["user"]
    extra = tuple((key, tuple(values)) for key, values in sorted((user.get("extra") or {}).items()))
    return User(user["username"], tuple(user.get("groups") or ()), user.get("uid", ""), extra)


def is_allowed(client: Client, user: User | None, action: Action) -> bool:
    """With no user, whether Poolwatch itself may."""
    resource, _, subresource = action.resource.partition("/")
    spec: dict[str, object] = {
        "resourceAttributes": asdict(action) | {"resource": resource, "subresource": subresource}
    }
    if user:
        spec |= {"user": user.name, "groups": list(user.groups), "uid": user.uid, "extra": dict(user.extra)}
    path = f"{_AUTHORIZATION}/{'subjectaccessreviews' if user else 'selfsubjectaccessreviews'}"
    return bool(client.review(path, {"spec": spec})["status"].get("allowed"))
