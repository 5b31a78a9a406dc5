"""Two clusters in one process, east and west, each with the same pool."""

from dashboard.options import ServeOptions
from dashboard.runtime import Runtime
from dashboard.sources import connect
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.connect import Opened
from flowcontrol.prometheus.promql import QueryBuilder
from tests.dashboard.inprocess import standins
from tests.dashboard.inprocess.conftest import Site

PROXY = {"auth": "proxy", "trusted_proxy": ["127.0.0.1/32"]}


class Twins(Site):
    """Ann has a token in both clusters, and no rights yet."""

    def __init__(self, monkeypatch, clock, pool, prometheus=None, **options):
        self.east, self.west = (standins.FedCluster(standins.ApiServer()) for _ in range(2))
        for name, cluster in (("east", self.east), ("west", self.west)):
            cluster.name = name
            cluster.set_state("ok")
            cluster.apply(*pool.objects())
            cluster.client.tokens["anns-token"] = "ann"
        sources = [ClusterSource(self.east, None, QueryBuilder()), ClusterSource(self.west, prometheus, QueryBuilder())]
        monkeypatch.setattr(connect, "open_sources", lambda options: [Opened(each, options) for each in sources])
        super().__init__(Runtime(ServeOptions(**options), clock))
        self.collect()

    def get(self, path, token=None, **headers):
        return super().get(path, token, **{"X-Forwarded-User": "ann"} | headers)

    def grant_everywhere(self):
        for cluster in (self.east, self.west):
            cluster.client.grant("ann", "inferencepools", "")

    def cut_off_west(self, error="no route"):
        self.west.set_state("failing", error)
        self.collect()
