"""What a command tells its user about the sources behind the figures."""

from collections.abc import Sequence

from dashboard.options import ClusterOptions
from dashboard.snapshot import Fleet, Snapshot, Sources
from dashboard.sources.connect import Opened
from flowcontrol import words

_MOST_SUGGESTIONS = 3
"""Services to offer in one line of advice."""


def about(cluster: str, text: str) -> str:
    return f"{cluster}: {text}" if cluster else text


def why_unreadable(sources: Sources, cluster: str) -> str:
    """Why a command has no pools of a cluster to work with. Empty if it can go on."""
    if sources.kubernetes.state in ("down", "unconfigured"):
        advice = "" if cluster else " Give --kubeconfig, or try --demo."
        return about(cluster, f"Kubernetes cannot be read: {sources.kubernetes.detail}.{advice}")
    if sources.pool_api == "forbidden":
        advice = "If they cover only some namespaces, give --namespace."
        return about(cluster, f"These credentials may not list InferencePools. {advice}")
    return ""


def failures(fleet: Fleet) -> list[str]:
    """The reason for each cluster that gave no pools."""
    return [why for name, snapshot in fleet.clusters.items() if (why := why_unreadable(snapshot.sources, name))]


def caveats(fleet: Fleet, clusters: Sequence[Opened]) -> list[str]:
    """What to bear in mind about the clusters that could be read."""
    found = []
    if left_out := fleet.snapshots[0].sources.left_out:
        found.append(f"This capture lacks {', '.join(left_out)}, which could not be read when it was taken.")
    for source, options in clusters:
        snapshot = fleet.clusters[source.name]
        if not why_unreadable(snapshot.sources, source.name):
            found += [about(source.name, caveat) for caveat in _caveats(snapshot, options)]
    return found


def _caveats(snapshot: Snapshot, options: ClusterOptions) -> list[str]:
    """What is missing from the figures, and which options matched nothing."""
    sources = snapshot.sources
    found = []
    for name, health in (("Kubernetes", sources.kubernetes), ("Prometheus", sources.prometheus)):
        if health.state in ("partial", "down") or health.step:
            where = f" at {health.address}" if health.address else ""
            found.append(f"{name}{where}: {health.detail}. {health.step}".rstrip())
    found += _unmatched_options(snapshot, options)
    if others := words.listing(sources.shares_series_with):
        found.append(f"Its series cannot be told from those of {others}. Give each a prometheus_selector of its own.")
    if sources.pool_api == "absent":
        found.append("The InferencePool CRD is not installed in this cluster.")
    if sources.prometheus.state == "unconfigured":
        likely = sources.suggestions[:_MOST_SUGGESTIONS]
        flags = [f"--prometheus-service {namespace}/{name}" for namespace, name in likely]
        flags.append("--prometheus-url")
        found.append(f"There is no Prometheus, so saturation is unknown. Give {' or '.join(flags)}.")
    return found


def _unmatched_options(snapshot: Snapshot, options: ClusterOptions) -> list[str]:
    found = []
    empty_namespaces = set(options.namespace) - {key.namespace for key in snapshot.pools}
    if empty_namespaces:
        found.append(f"There is no pool in namespace {words.listing(sorted(empty_namespaces))}.")
    configured = {entry.partition("=")[0] for entry in options.pool_config}
    unknown_pools = configured - {f"{key.namespace}/{key.name}" for key in snapshot.pools}
    if unknown_pools:
        found.append(f"--pool-config names {words.listing(sorted(unknown_pools))}, which is no pool.")
    return found
