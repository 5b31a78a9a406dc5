"""Who a request comes from, in each --auth mode."""

import hashlib
import re
import secrets
import time

from django.db import Error as DatabaseError
from django.db import connection
from django.http import parse_cookie
from pydantic import TypeAdapter

from dashboard.access import guard
from dashboard.access.answers import Answers
from dashboard.models import Session
from dashboard.options import ServeOptions
from pools import reviews
from pools.client import Client, KubernetesError
from pools.reviews import User

COOKIE = "poolwatch_session"
SESSION_SECONDS = 8 * 3600

_USER = TypeAdapter(User)
_TOKEN = re.compile(r"[!-~]{1,16384}")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Identities:
    """These methods may block."""

    def __init__(self, options: ServeOptions, client: Client) -> None:
        self._options, self._client = options, client
        self._tokens = Answers(10, KubernetesError, "the API server")
        self._sessions = Answers(5, DatabaseError, "the database")

    def of(self, scope: guard.Scope) -> User | None:
        if self._options.auth == "proxy":
            return self._from_proxy(scope)
        for value in guard.header(scope, "authorization"):
            scheme, _, token = value.partition(" ")
            if scheme.lower() == "bearer":
                return self.of_token(token)
        cookie = parse_cookie("; ".join(guard.header(scope, "cookie"))).get(COOKIE)
        session = self._sessions.get(_digest(cookie), lambda: _find_session(cookie)) if cookie else None
        return _USER.validate_python(session.user) if session and session.expires > time.time() else None

    def of_token(self, token: str) -> User | None:
        token = token.strip()
        return (
            self._tokens.get(_digest(token), lambda: reviews.user_of(self._client, token))
            if _TOKEN.fullmatch(token)
            else None
        )

    def _from_proxy(self, scope: guard.Scope) -> User | None:
        names = guard.header(scope, self._options.user_header)
        if not guard.comes_from(scope, self._options.trusted_proxy) or len(names) != 1 or not names[0].strip():
            return None
        listed = ",".join(guard.header(scope, self._options.groups_header)).split(",")
        return User(names[0].strip(), (*sorted({group.strip() for group in listed} - {""}), "system:authenticated"))

    def sign_in(self, user: User) -> str:
        """Returns the cookie's value."""
        cookie = secrets.token_urlsafe(32)
        stored = _USER.dump_python(user, mode="json")
        Session.objects.create(cookie_hash=_digest(cookie), user=stored, expires=time.time() + SESSION_SECONDS)
        return cookie

    def sign_out(self, cookie: str) -> None:
        Session.objects.filter(cookie_hash=_digest(cookie)).delete()
        self._sessions.forget(_digest(cookie))


def _find_session(cookie: str) -> Session | None:
    try:
        return Session.objects.filter(cookie_hash=_digest(cookie)).first()
    finally:
        # Sockets ask from pooled threads, where Django would leave the connection open for ever.
        connection.close()
