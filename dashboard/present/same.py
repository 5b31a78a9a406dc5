"""Comparing snapshots and assessments by value would cost more than rendering them."""


class Same:
    """Equal only to a wrapper of the very same object."""

    def __init__(self, held: object) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)
