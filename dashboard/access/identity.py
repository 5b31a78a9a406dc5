"""Who a request comes from, with --auth token or --auth proxy."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Mapping
from dataclasses import replace

from django.conf import settings
from django.http import parse_cookie

from dashboard.access import scopes
from dashboard.access.cache import AccessCache
from dashboard.access.scopes import Scope
from dashboard.access.sessions import COOKIE, Sessions
from dashboard.options import ServeOptions
from flowcontrol.clock import Clock
from pools import reviews
from pools.client import Client, KubernetesError
from pools.errors import BadInput
from pools.reviews import User

# A token that is revoked stops working this soon.
_FRESH_SECONDS = 10
# Printable ASCII of a sane length. Anything else is not worth a TokenReview.
_TOKEN = re.compile(r"[!-~]{1,16384}")
# Kubernetes keeps these names for itself, and some, such as system:masters, have every right.
_RESERVED_PREFIX = "system:"


class Identities:
    """Finds the Kubernetes user behind a token, a session or a proxy's headers. These methods may block."""

    def __init__(self, options: ServeOptions, clients: Mapping[str, Client], clock: Clock) -> None:
        self.sessions = Sessions(clock)
        self.clusters = list(clients)
        self._options = options
        self._clients = clients
        self._users = {
            name: AccessCache[User | None]("the API server", KubernetesError, _FRESH_SECONDS, clock) for name in clients
        }

    def user_of(self, scope: Scope) -> User | None:
        """The user of a connection, or None if it proves nobody. Raises BadInput if a token's cluster is not named."""
        if self._options.auth == "proxy":
            return self._of_proxy(scope) or self._of_scraper(scope)
        return self._of_bearer(scope) if _bearer_token(scope) else self._of_session(scope)

    def of_token(self, token: str, cluster: str) -> User | None:
        """The token's owner, or None if the cluster does not accept it. No other cluster gets to see it."""
        if not cluster and len(self.clusters) > 1:
            raise BadInput(f"say which cluster the token is for, with ?cluster= and one of {', '.join(self.clusters)}")
        name = cluster if cluster and "" not in self._clients else self.clusters[0]
        if name not in self._clients:
            raise BadInput(f"there is no such cluster; give ?cluster= one of {', '.join(self.clusters)}")
        token = token.strip()
        if not _TOKEN.fullmatch(token):
            return None
        # The cache outlives the request, so it holds no token.
        digest = hashlib.sha256(token.encode()).digest()
        user = self._users[name].get(digest, lambda: reviews.user_of(self._clients[name], token))
        return replace(user, cluster=name) if user else None

    def _of_bearer(self, scope: Scope) -> User | None:
        return self.of_token(_bearer_token(scope), scopes.query(scope).get("cluster", ""))

    def _of_session(self, scope: Scope) -> User | None:
        cookie = parse_cookie("; ".join(scopes.headers(scope, "cookie"))).get(COOKIE)
        sign_in = self.sessions.find(cookie) if cookie else None
        # A replica with other clusters, or an earlier start, may have made it.
        if sign_in is None or sign_in.cluster not in self._clients:
            return None
        # Its token is reviewed like any other, so the session ends when its token does.
        return self.of_token(sign_in.token, sign_in.cluster)

    def _of_proxy(self, scope: Scope) -> User | None:
        if not self._is_from_proxy(scope):
            return None
        names = [name.strip() for name in scopes.headers(scope, self._options.user_header)]
        # Of two names, one is the client's own, and nothing says which.
        if len(names) != 1 or not _may_be_forwarded(names[0], self._options.user_prefix):
            return None
        listed = ",".join(scopes.headers(scope, self._options.groups_header))
        groups = {group.strip() for group in listed.split(",")}
        prefix = self._options.groups_prefix
        prefixed = (prefix + group for group in sorted(groups) if _may_be_forwarded(group, prefix))
        return User(self._options.user_prefix + names[0], (*prefixed, "system:authenticated"))

    def _is_from_proxy(self, scope: Scope) -> bool:
        """Whether it fits the proxy's addresses and its secret, each as far as the options hold it."""
        addresses, secret = self._options.trusted_proxy, self._options.proxy_secret
        if addresses and not scopes.comes_from(scope, addresses):
            return False
        return not secret or _has_password(scope, secret.get_secret_value())

    def _of_scraper(self, scope: Scope) -> User | None:
        """The user of a token sent to /metrics. Prometheus scrapes pods directly, and not through the proxy."""
        if scope["path"] != f"{settings.PATH_PREFIX}/metrics" or not _bearer_token(scope):
            return None
        return self._of_bearer(scope)


def _may_be_forwarded(name: str, prefix: str) -> bool:
    return bool(name) and not any(each.startswith(_RESERVED_PREFIX) for each in (name, prefix + name))


def _has_password(scope: Scope, password: str) -> bool:
    try:
        sent = base64.b64decode(_credentials(scope, "basic"))
    except ValueError:
        return False
    # Before the password stands the provider's ID of the user, which may hold colons itself.
    ending = b":" + os.fsencode(password)
    return hmac.compare_digest(sent[-len(ending) :], ending)


def _bearer_token(scope: Scope) -> str:
    return _credentials(scope, "bearer")


def _credentials(scope: Scope, scheme: str) -> str:
    given, _, credentials = scopes.first_header(scope, "authorization").partition(" ")
    return credentials if given.lower() == scheme else ""
