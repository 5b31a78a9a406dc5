"""From options to sources: one for each cluster."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from django.conf import settings

from dashboard.options import ClusterOptions, SourceOptions
from dashboard.record import pieces
from dashboard.sources import cluster_list
from dashboard.sources.cluster import ClusterSource, Neighbours
from dashboard.sources.recording import Recording
from flowcontrol import words
from flowcontrol.captures import capture
from flowcontrol.captures.capture import Capture
from flowcontrol.epp.config import supplied
from flowcontrol.prometheus import client as prometheus_client
from flowcontrol.prometheus import connection as prometheus_connection
from flowcontrol.prometheus.budget import Budget
from flowcontrol.prometheus.fetch import Prometheus
from pools.client import Client
from pools.cluster import Cluster
from pools.errors import BadInput

logger = logging.getLogger(__name__)

_Budgets = Mapping[tuple[str, str], Budget]


class Opened(NamedTuple):
    """One cluster, live or recorded, and the options that led to it."""

    source: ClusterSource | Recording
    options: ClusterOptions

    @property
    def prometheus_address(self) -> str:
        return "" if isinstance(self.source, Recording) else prometheus_connection.address(self.options)

    @property
    def prometheus_identity(self) -> tuple[str, str]:
        return _prometheus_identity(self.options)


def _prometheus_identity(options: ClusterOptions) -> tuple[str, str]:
    """Equal for clusters that ask the same server. A Service's name means another one in each cluster."""
    return prometheus_connection.address(options), "" if options.prometheus_url else options.cluster_name


def open_sources(options: SourceOptions) -> list[Opened]:
    """The clusters that the options name, in their order. No server is asked anything yet."""
    if options.demo or options.capture:
        return [Opened(Recording(each, looping=options.demo), options) for each in _captures(options)]
    budgets: _Budgets = defaultdict(Budget)
    if options.clusters is None:
        return [Opened(_open_cluster(options, [options], budgets), options)]
    listed = cluster_list.read(options.clusters, options)
    _check_chosen(options.cluster_name, [each.cluster_name for each in listed])
    for one, other in cluster_list.listed_twice(listed):
        logger.warning("%s and %s have the same kubeconfig and context, so they show the same pools", one, other)
    opened = []
    for each in listed:
        if options.cluster_name in ("", each.cluster_name):
            try:
                opened.append(Opened(_open_cluster(each, listed, budgets), each))
            except BadInput as error:
                raise BadInput(f"cluster {each.cluster_name}: {error}") from error
    return opened


def _check_chosen(name: str, names: Sequence[str]) -> None:
    if name and name not in names:
        raise BadInput(f"--cluster-name: there is no cluster {name}, only {words.listing(names, most=len(names))}")


def _captures(options: SourceOptions) -> list[Capture]:
    try:
        captures = capture.read_all(options.capture or settings.DEMO_CAPTURE)
    except capture.CaptureError as error:
        raise BadInput(str(error)) from error
    if options.cluster_name and not captures[0].cluster:
        captures = [captures[0].named(options.cluster_name)]
    _check_chosen(options.cluster_name, [each.cluster for each in captures])
    return [_within(each, options.namespace) for each in captures if options.cluster_name in ("", each.cluster)]


def _within(whole: Capture, namespaces: Sequence[str]) -> Capture:
    if not namespaces:
        return whole
    return replace(whole, timelines=tuple(each for each in whole.timelines if each.latest.namespace in namespaces))


def _open_cluster(options: ClusterOptions, listed: Sequence[ClusterOptions], budgets: _Budgets) -> ClusterSource:
    namespaces = options.watched_namespaces()
    builder = options.builder()
    kubernetes = Client(options.kubeconfig, options.context)
    prometheus = None
    if connection := prometheus_connection.from_options(options, kubernetes):
        client = prometheus_client.Client(connection, budgets[_prometheus_identity(options)])
        prometheus = Prometheus(client, builder.within(namespaces))
    configs = supplied.read(options.pool_config_files())
    cluster = Cluster(kubernetes, namespaces, configs, options.cluster_name, options.kubectl_context)
    others = tuple(each.cluster_name for each in listed if each is not options)
    neighbours = Neighbours(others, cluster_list.sharing_series_with(options, listed))
    source = ClusterSource(cluster, prometheus, builder, neighbours)
    if connection:
        series = builder.namespace_label, builder.pod_label, builder.selector
        origin = pieces.digest(
            prometheus_connection.address(options), *series, connection.parameters, _tenancy(connection)
        )
        source.pieces = pieces.Pieces(lambda: source.identity, origin)
    return source


def _tenancy(connection: prometheus_client.Connection) -> list[str]:
    """Mimir and Thanos answer for whichever tenant a header names."""
    return [value for name, value in connection.headers.items() if name.lower() in ("x-scope-orgid", "thanos-tenant")]
