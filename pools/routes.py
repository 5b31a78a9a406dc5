"""Which routes lead to a pool, and through which Gateways."""

from collections import defaultdict
from dataclasses import replace

from pools import kinds
from pools.facts import Gateway, PoolFacts, PoolKey, Rival, Route
from pools.objects.route import Backend, HttpRoute
from pools.store import Store


class Routes:
    """The routes to one namespace's pools. A route itself may live in any namespace."""

    def __init__(self, store: Store, namespace: str) -> None:
        self._store = store
        self._by_pool: dict[PoolKey, list[HttpRoute]] = defaultdict(list)
        for home in store.namespaces(kinds.ROUTES):
            for route in store.records(kinds.ROUTES, home).values():
                for pool in route.pools:
                    if pool.namespace == namespace:
                        self._by_pool[pool].append(route)

    def add_to(self, facts: PoolFacts) -> PoolFacts:
        """The facts with their routes and Gateways filled in."""
        routes = []
        for route in sorted(self._by_pool[facts.key], key=lambda each: (each.namespace, each.name)):
            share = _share(route, facts)
            if share is not None:
                rivals = self._rivals(route, facts)
                routes.append(
                    Route(
                        route.namespace,
                        route.name,
                        share,
                        route.hostnames,
                        route.parents,
                        rivals,
                        _timeouts(route, facts),
                    )
                )
        return replace(facts, routes=tuple(routes), gateways=self._gateways(routes))

    def _rivals(self, route: HttpRoute, facts: PoolFacts) -> tuple[Rival, ...]:
        rivals = []
        for rule in route.rules:
            own_shares = [share for backend, share in rule.items() if _leads_to(backend, facts)]
            if not own_shares:
                continue
            for backend, share in rule.items():
                if backend.pool.namespace == facts.namespace and backend.pool != facts.key:
                    has_other_rules = self._has_rule_without(backend.pool, facts)
                    rivals.append(Rival(backend.pool.name, share, sum(own_shares), has_other_rules))
        return tuple(dict.fromkeys(rivals))

    def _has_rule_without(self, rival: PoolKey, facts: PoolFacts) -> bool:
        for route in self._by_pool[rival]:
            for rule in route.rules:
                weighted = [backend for backend, share in rule.items() if share]
                has_rival = any(backend.pool == rival for backend in weighted)
                if has_rival and not any(_leads_to(backend, facts) for backend in weighted):
                    return True
        return False

    def _gateways(self, routes: list[Route]) -> tuple[Gateway, ...]:
        keys = {(parent.namespace, parent.name) for route in routes for parent in route.parents}
        found = [self._store.record(kinds.GATEWAYS, key) for key in sorted(keys)]
        return tuple(gateway for gateway in found if gateway)


def _share(route: HttpRoute, facts: PoolFacts) -> float | None:
    """The pool's largest share in any rule. None if the route names it only in a group that it is not in."""
    shares = [share for rule in route.rules for backend, share in rule.items() if _leads_to(backend, facts)]
    return max(shares, default=None)


def _timeouts(route: HttpRoute, facts: PoolFacts) -> tuple[float, ...]:
    rules = zip(route.rules, route.timeouts, strict=True)
    return tuple(
        sorted({seconds for rule, seconds in rules if seconds and any(_leads_to(each, facts) for each in rule)})
    )


def _leads_to(backend: Backend, facts: PoolFacts) -> bool:
    return backend.pool == facts.key and backend.group in (facts.group, facts.twin_group)
