"""Joins the reviews of several clusters into one."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self, TypeVar

from pools.errors import Unavailable


class Joinable(Protocol):
    @property
    def problems(self) -> Sequence[str]: ...

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self: ...


Report = TypeVar("Report", bound=Joinable)


def joined(reports: Mapping[str, Report], failures: Mapping[str, str]) -> Report:
    """Both come by cluster, which each problem then names. Raises Unavailable if there is no report."""
    pairs = [*failures.items(), *((name, problem) for name, each in reports.items() for problem in each.problems)]
    problems = [f"in {name}, {problem}" if name else problem for name, problem in pairs]
    if not reports:
        raise Unavailable("; ".join(problems))
    first, *others = reports.values()
    return first.joined_with(others, problems)
