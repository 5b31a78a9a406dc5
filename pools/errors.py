"""The failures that a user is told about in so many words."""

from collections.abc import Mapping
from typing import Any

_OLD_CA = (
    "its certificate has no Authority Key Identifier, as those of older EKS and GKE clusters do not, and Python 3.13 "
    "and later refuse that; run Poolwatch on Python 3.12, as its image does, or rotate the cluster's CA"
)


class BadInput(ValueError):
    """The user can mend it: a 400, or exit status 2."""


class Unavailable(Exception):
    """A source cannot answer just now: a 503, or exit status 1."""


class TooMuch(Unavailable):
    """The source is up, but would not answer this. It may answer a smaller question."""


class Busy(Unavailable):
    """A limit on work at once is reached. The same request will succeed soon, so a page sends it again."""


class Cancelled(Exception):
    """Whoever asked for this has left."""


def known_tls_cause(error: Exception) -> str:
    """The cause of a TLS failure, in words. Empty if there is nothing to add to the error."""
    return _OLD_CA if "Missing Authority Key Identifier" in str(error) else ""


def validation_message(error: Mapping[str, Any]) -> str:
    """The message of one of pydantic's errors, without the words that it puts before a validator's own."""
    return str(error["msg"]).removeprefix("Value error, ")
