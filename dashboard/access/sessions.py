"""Sign-ins. The browser holds a random cookie, and the database the viewer's token, encrypted under that cookie."""

import base64
import secrets
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.db import Error as DatabaseError
from django.db import connection

from dashboard.access.cache import AccessCache
from dashboard.models import Session
from flowcontrol.clock import Clock

COOKIE = "poolwatch_session"
# A sign-out on another replica is noticed this soon.
_FRESH_SECONDS = 5
_SECRET_BYTES = 32


class SignIn(NamedTuple):
    token: str
    cluster: str


class Sessions:
    """Starts, finds and ends sign-ins. These methods may block."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._rows = AccessCache[Session | None]("the database", DatabaseError, _FRESH_SECONDS, clock)

    def start(self, sign_in: SignIn) -> str:
        """Stores the token, and returns the cookie that unlocks it."""
        cookie = secrets.token_urlsafe(_SECRET_BYTES)
        Session.objects.create(
            cookie_hash=_row_key(cookie),
            sealed_token=_cipher(cookie).encrypt(" ".join(sign_in).encode()),
            expires=self._clock.time() + Session.LIFETIME_SECONDS,
        )
        return cookie

    def find(self, cookie: str) -> SignIn | None:
        """What the cookie unlocks, or None if its session is unknown, over or unreadable."""
        key = _row_key(cookie)
        session = self._rows.get(key, lambda: _find(key))
        if session is None or session.expires < self._clock.time():
            return None
        try:
            token, _, cluster = _cipher(cookie).decrypt(bytes(session.sealed_token)).decode().partition(" ")
        except InvalidToken:
            return None
        return SignIn(token, cluster)

    def end(self, cookie: str) -> None:
        key = _row_key(cookie)
        Session.objects.filter(cookie_hash=key).delete()
        self._rows.forget(key)


def _derive(cookie: str, purpose: bytes) -> bytes:
    """A key for one purpose. It tells nothing of the cookie, nor of the key for another purpose."""
    return HKDF(SHA256(), _SECRET_BYTES, salt=None, info=purpose).derive(cookie.encode())


def _row_key(cookie: str) -> str:
    return _derive(cookie, b"poolwatch session row").hex()


def _cipher(cookie: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_derive(cookie, b"poolwatch session token")))


def _find(key: str) -> Session | None:
    try:
        return Session.objects.filter(cookie_hash=key).first()
    finally:
        # Sockets ask from pooled threads, where Django would leave the connection open for ever.
        connection.close()
