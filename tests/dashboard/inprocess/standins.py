"""A clock, an API server and a Prometheus that live in memory."""

from types import SimpleNamespace

from flowcontrol.prometheus import fetch
from flowcontrol.prometheus.client import PrometheusError, QueryRefused
from flowcontrol.prometheus.promql import QueryBuilder
from pools import kinds, store
from pools.client import KubernetesError
from pools.cluster import Cluster
from pools.objects.config_map import read_config_map
from pools.server_clock import ServerClock

START = 2_000_000_000.0


class Clock:
    def __init__(self, start=START):
        self._start = start
        self.now = start

    def time(self):
        return self.now

    def monotonic(self):
        return self.now - self._start

    def advance(self, seconds):
        self.now += seconds


class ApiServer:
    """Takes the Kubernetes client's place, and answers reviews."""

    no_credentials = ""
    configuration = SimpleNamespace(host="stand-in")

    def __init__(self):
        self.server_clock = ServerClock()
        self.tokens = {}
        self.grants = set()
        self.is_down = False
        self.reviews = 0

    def grant(self, user, resource, namespace):
        self.grants.add((user, resource, namespace))

    def review(self, path, body):
        self.reviews += 1
        if self.is_down:
            raise KubernetesError("no answer", 503)
        spec = body["spec"]
        if "token" in spec:
            user = self.tokens.get(spec["token"])
            return {"status": {"authenticated": user is not None, "user": {"username": user}}}
        asked = spec["resourceAttributes"]
        subjects = (spec["user"], *spec["groups"])
        allowed = any((subject, asked["resource"], asked["namespace"]) in self.grants for subject in subjects)
        return {"status": {"allowed": allowed}}


class FedCluster(Cluster):
    """A real cluster and store, which a test feeds in place of the watches."""

    def __init__(self, api):
        super().__init__(api, [], {})

    def set_state(self, state, detail=""):
        for kind in kinds.ALL:
            self.store.set_access(kind, None, store.Access(state, detail))

    def apply(self, *manifests):
        for manifest in manifests:
            raw = {**manifest, "metadata": {"resourceVersion": "1", **manifest["metadata"]}}
            for kind in _kinds_of(raw):
                self.store.put(kind, _key(raw), store.trim(kind, raw))
            if raw["kind"] == "ConfigMap":
                self.store.put_config_map(_key(raw), read_config_map(raw))

    def delete(self, manifest):
        for kind in _kinds_of(manifest):
            self.store.put(kind, _key(manifest), None)


def _kinds_of(raw):
    group = raw["apiVersion"].rpartition("/")[0]
    return [kind for kind in kinds.ALL if (kind.name, kind.group) == (raw["kind"], group)]


def _key(raw):
    return raw["metadata"]["namespace"], raw["metadata"]["name"]


class PrometheusClient:
    """Holds saturation samples and nothing else, and notes each range that it is asked for."""

    def __init__(self, clock):
        self._clock = clock
        self._samples = {}
        self.is_down = False
        self.ranges_time_out = False
        self.refused_query = None
        self.ranges = []

    def scrape(self, pool, saturation):
        self._samples.setdefault(pool, []).append([self._clock.time(), str(saturation)])

    def instant(self, query, time=None):
        if self.is_down:
            raise PrometheusError("cannot connect")
        if not query.endswith("s]"):
            return []
        return [
            {
                "metric": {"namespace": pool.namespace, "pod": pool.epp_name, "inference_pool": pool.name},
                "values": values,
            }
            for pool, values in self._samples.items()
        ]

    def range(self, query, start, end, step):
        self.ranges.append((start, end))
        if self.is_down or self.ranges_time_out:
            raise PrometheusError("no answer in time")
        if query == self.refused_query:
            raise QueryRefused("too many samples")
        return []

    def take_warnings(self):
        return []


class Prometheus(fetch.Prometheus):
    def __init__(self, clock):
        super().__init__(PrometheusClient(clock), QueryBuilder())
        self.ahead_seconds = 0

    def measure_skew(self):
        self.skew = self.ahead_seconds
