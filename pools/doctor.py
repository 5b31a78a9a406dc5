"""What `poolwatch doctor` checks in Kubernetes: that it answers, has the CRDs, and grants the rights."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pools import kinds, reviews
from pools.client import Client, KubernetesError, NoCredentials, PluginFailed
from pools.facts import PoolKey
from pools.reviews import Action
from pools.store import Store

_LOST_WITHOUT = (
    (kinds.WORKLOADS, "whether Argo CD, Flux or Helm manages a workload is only presumed"),
    (kinds.AUTOSCALERS, "advice to scale may overlook an autoscaler"),
    ((kinds.POOL_IMPORTS,), "imported pools are not shown"),
)


@dataclass(frozen=True, slots=True)
class Check:
    """The verdict on one link between the kubeconfig and a pool's series."""

    result: Literal["ok", "note", "fail"]
    link: str
    detail: str
    mend: str = ""


def api_server(client: Client) -> Check:
    """Checks that the API server answers. Raises KubernetesError if not; `failure` words that."""
    version = client.get("/version").get("gitVersion")
    return Check("ok", "Kubernetes", f"{client.configuration.host} answers, {version}")


def failure(error: KubernetesError) -> Check:
    if isinstance(error, NoCredentials):
        return Check("fail", "kubeconfig", str(error), "Give --kubeconfig FILE, and --context if it holds several.")
    if isinstance(error, PluginFailed):
        return Check("fail", "kubeconfig", str(error), "kubectl version runs the same plugin, and should work.")
    mend = "Renew the credentials." if error.status == 401 else "Check the server's address, and any VPN or proxy."
    return Check("fail", "Kubernetes", str(error), f"{mend} kubectl version should work with the same kubeconfig.")


def crds(store: Store, pool_count: int) -> Iterator[Check]:
    """Which CRDs are installed, going by a store that has been read."""
    absent = store.kinds_that_are("absent")
    readable = store.kinds_that_are("ok")
    if kinds.POOLS in absent and kinds.OLD_POOLS in absent:
        mend = "Install the Gateway API Inference Extension's CRDs, or choose another --context."
        yield Check("fail", "CRDs", "InferencePool is not installed", mend)
    elif kinds.POOLS in readable or kinds.OLD_POOLS in readable:
        found = "1 pool" if pool_count == 1 else f"{pool_count:,} pools"
        yield Check("ok" if pool_count else "note", "CRDs", f"InferencePool is installed; {found} found")
    if kinds.OBJECTIVES in absent and kinds.OLD_OBJECTIVES in absent:
        yield Check("note", "CRDs", "InferenceObjective is not installed, so every request has priority 0")
    if kinds.ROUTES in absent:
        yield Check("note", "CRDs", "HTTPRoute is not installed, so routes are not checked")


def namespaces(asked_for: Collection[str], pools: Collection[PoolKey]) -> Iterator[Check]:
    empty = set(asked_for) - {key.namespace for key in pools}
    for namespace in sorted(empty):
        yield Check("fail", "Namespaces", f"no pool was found in {namespace}", "Check the spelling in --namespace.")


def rights(client: Client, store: Store, also_needed: Sequence[Action]) -> Iterator[Check]:
    """Asks the API server for each right that the watches need, and for the others that are given."""
    needed = [*_needed_to_watch(store), *also_needed]
    denied_verbs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for action in needed:
        if not reviews.is_allowed(client, None, action):
            resource = f"{action.resource}.{action.group}" if action.group else action.resource
            denied_verbs[resource, action.namespace].append(action.verb)
    for (resource, namespace), verbs in denied_verbs.items():
        yield _denied(resource, namespace, verbs)
    if not denied_verbs:
        yield Check("ok", "Rights", f"all {len(needed)} that Poolwatch needs are granted")
    yield from _optional_kinds(store)


def _optional_kinds(store: Store) -> Iterator[Check]:
    unread = store.kinds_that_are("forbidden", "failing")
    for group, loss in _LOST_WITHOUT:
        if resources := ", ".join(str(kind) for kind in group if kind in unread):
            mend = "This is optional. To have it, let Poolwatch list and watch them, as the chart does."
            yield Check("note", "Rights", f"cannot read {resources}, so {loss}", mend)


def _needed_to_watch(store: Store) -> Iterator[Action]:
    for (kind, scope), access in store.access.items():
        if access.state == "absent" or kind in kinds.OPTIONAL:
            continue
        if access.state == "forbidden" and kind in kinds.LEGACY:
            continue
        verbs = ("list", "watch", "get") if kind is kinds.CONFIG_MAPS else ("list", "watch")
        for verb in verbs:
            yield Action(verb, kind.group, kind.plural, scope or "")


def _denied(resource: str, namespace: str, verbs: list[str]) -> Check:
    *first_verbs, last_verb = verbs
    in_words = f"{', '.join(first_verbs)} and {last_verb}" if first_verbs else last_verb
    where = f"in {namespace}" if namespace else "across the cluster"
    create = f"-n {namespace} create role" if namespace else "create clusterrole"
    role = "poolwatch-" + resource.partition(".")[0].replace("/", "-")
    mend = f"Have this role bound: kubectl {create} {role} --verb={','.join(verbs)} --resource={resource}"
    # Only reviews are created, and they belong to no namespace.
    if not namespace and verbs != ["create"]:
        mend += "\nOr give --namespace for each one that you may read."
    return Check("fail", "Rights", f"may not {in_words} {resource} {where}", mend)
