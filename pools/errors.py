"""The failures that a user is told about in so many words."""


class BadInput(ValueError):
    """The user can mend it: a 400, or exit status 2."""


class Unavailable(Exception):
    """A source cannot answer just now: a 503, or exit status 1."""


class TooMuch(Unavailable):
    """The source is up, but would not answer this. It may answer a smaller question."""


class Busy(Unavailable):
    """A limit on work at once is reached. The same request will succeed soon, so a page sends it again."""
