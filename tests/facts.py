"""PoolFacts from manifests, through the same readers as a watch."""

from flowcontrol.diagnosis.assess import assess
from flowcontrol.prometheus.window import Window
from pools import kinds, store
from pools.assemble import Namespace
from pools.objects.config_map import read_config_map


def facts_of(manifests, *, absent=(), forbidden=(), supplied=None):
    held = store.Store((None,))
    for kind in kinds.ALL:
        held.set_access(
            kind, None, store.Access("absent" if kind in absent else "forbidden" if kind in forbidden else "ok")
        )
    for raw in manifests:
        raw = {**raw, "metadata": {"namespace": "default", "resourceVersion": "1", **raw["metadata"]}}
        key, group = (raw["metadata"]["namespace"], raw["metadata"]["name"]), raw["apiVersion"].rpartition("/")[0]
        for kind in kinds.ALL:
            if (kind.name, kind.group) == (raw["kind"], group) and kind not in (*absent, *forbidden):
                held.put(kind, key, store.trim(kind, raw))
        if raw["kind"] == "ConfigMap":
            held.put_config_map(key, read_config_map(raw))
    spaces = {namespace for kind in kinds.ALL for namespace in held.namespaces(kind)}
    return {key: facts for space in spaces for key, facts in Namespace(held, space, supplied or {}).pools().items()}


def facts_for(pool, *replacements, **access):
    return facts_of(pool.objects(*replacements), **access)[pool.key]


def without_metrics(facts):
    return assess(facts, Window(configured=False), 2e9)
