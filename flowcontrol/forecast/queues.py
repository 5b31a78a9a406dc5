"""The order in which a band releases its requests, which its fairness policy decides."""

import bisect
from collections import OrderedDict, deque

from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.trace import Request

ROUND_ROBIN = "round-robin-fairness-policy"


class FirstComeFirstServed:
    """The default: the oldest request goes first, whoever sent it."""

    def __init__(self) -> None:
        self._requests: deque[Request] = deque()

    def add(self, request: Request) -> None:
        self._requests.append(request)

    def oldest(self) -> Request:
        return self._requests[0]

    def take_oldest(self) -> Request:
        return self._requests.popleft()

    take_next = take_oldest


class RoundRobin:
    """Tenants that have a request waiting take turns, in the order of their names."""

    def __init__(self) -> None:
        self._requests: OrderedDict[int, Request] = OrderedDict()
        """By serial, oldest first."""
        self._serials: dict[str, deque[int]] = {}
        self._tenants: list[str] = []
        """Those that have a request waiting, sorted."""
        self._last_served: str | None = None
        self._added = 0

    def add(self, request: Request) -> None:
        self._added += 1
        self._requests[self._added] = request
        if request.tenant not in self._serials:
            self._serials[request.tenant] = deque()
            bisect.insort(self._tenants, request.tenant)
        self._serials[request.tenant].append(self._added)

    def oldest(self) -> Request:
        return next(iter(self._requests.values()))

    def take_oldest(self) -> Request:
        return self._take(self.oldest().tenant)

    def take_next(self) -> Request:
        turn = 0 if self._last_served is None else bisect.bisect_right(self._tenants, self._last_served)
        self._last_served = self._tenants[turn % len(self._tenants)]
        return self._take(self._last_served)

    def _take(self, tenant: str) -> Request:
        serials = self._serials[tenant]
        request = self._requests.pop(serials.popleft())
        if not serials:
            del self._serials[tenant]
            self._tenants.remove(tenant)
        return request


Queue = FirstComeFirstServed | RoundRobin


def for_band(config: Config, priority: int, build: Build) -> Queue:
    return RoundRobin() if fairness_type(config, priority, build) == ROUND_ROBIN else FirstComeFirstServed()


def fairness_type(config: Config, priority: int, build: Build) -> str:
    """A band refers to its policy by name, which need not be its type."""
    name = config.band_limits(priority, build).fairness
    return config.plugins[name].type if name in config.plugins else name
