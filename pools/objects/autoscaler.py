"""HorizontalPodAutoscalers and KEDA's ScaledObjects. Queries and addresses are looked at, and not kept."""

import math
import re
from dataclasses import dataclass, replace

from kubernetes.utils import parse_quantity

from pools import fields, flags
from pools.facts import Autoscaler, Manager, SaturationTarget
from pools.fields import Raw
from pools.objects.manager import controlling_owner, read_manager

_POOL_LABEL = "inference_pool"
_KEDA_DEFAULT_MAX_REPLICAS = 100
_KEDA_PAUSES = ("autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-scale-out")
_KEDA_PAUSED_REPLICAS = "autoscaling.keda.sh/paused-replicas"

_SATURATION = re.compile(r"[\w:-]*pool[_-]saturation")
"""The EPP's gauge under any of its prefixes, or as a metrics adapter renames it."""
_QUEUE = re.compile(r"(flow_control|epp|igw)_queue_(size|depth|bytes)")
_OLD_NAME = re.compile(r"(?<![\w:])inference_(?:extension|pool|objective)_\w++(?!\s*[=!:])")
"""Neither a label nor a part of a recording rule's name."""
_NEW_PREFIX = "llm_d_epp_"
_NAMED_POOL = re.compile(rf"""\b{_POOL_LABEL}\s*=\s*["']([^"']*)["']""")
_KEEPS_THE_UNIT = re.compile(
    r"""
    \{[^}]*\} | \[[^\]]*\]                  # labels and ranges
    | \b(by|without)\s*\([^)]*\)
    | \bor\s+(on\s*\(\s*\)\s*)?vector\(0\)  # a default
    | \b(max|min|avg|sum) \b | \b(max|min|avg|last)_over_time\b
    | [()\s]
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Metric:
    """One thing that an autoscaler follows."""

    saturation: SaturationTarget | None = None
    is_queue: bool = False
    pool: str = ""
    """The pool that it names, if any."""
    old_names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Scaler:
    facts: Autoscaler
    """Only what does not depend on the pool."""
    metrics: tuple[Metric, ...]
    manager: Manager | None


def read_hpa(raw: Raw) -> Scaler:
    """An HPA's record. One that KEDA made is read as its ScaledObject, since KEDA would undo a change to the HPA."""
    meta = raw["metadata"]
    spec = raw["spec"]
    facts = Autoscaler(
        kind="HorizontalPodAutoscaler",
        name=meta["name"],
        workload=_workload(spec),
        min_replicas=fields.integer(spec.get("minReplicas", 1), "spec.minReplicas"),
        max_replicas=fields.integer(spec["maxReplicas"], "spec.maxReplicas"),
        created=fields.seconds(meta.get("creationTimestamp")),
    )
    facts = _with_behavior(facts, spec)
    metrics = tuple(_hpa_metric(entry) for entry in spec.get("metrics") or ())
    owner = controlling_owner(meta)
    if owner.get("kind") != "ScaledObject":
        return Scaler(facts, metrics, read_manager(meta))
    # KEDA copies the ScaledObject's labels and annotations to its HPA.
    manager = read_manager({**meta, "name": owner["name"], "ownerReferences": None})
    return Scaler(replace(facts, kind="ScaledObject", name=owner["name"], paused=_is_paused(meta)), metrics, manager)


def read_scaled_object(raw: Raw) -> Scaler:
    meta = raw["metadata"]
    spec = raw["spec"]
    facts = Autoscaler(
        kind="ScaledObject",
        name=meta["name"],
        workload=_workload(spec),
        min_replicas=fields.integer(spec.get("minReplicaCount", 0), "spec.minReplicaCount"),
        max_replicas=fields.integer(spec.get("maxReplicaCount", _KEDA_DEFAULT_MAX_REPLICAS), "spec.maxReplicaCount"),
        paused=_is_paused(meta),
        created=fields.seconds(meta.get("creationTimestamp")),
    )
    facts = _with_behavior(facts, fields.section(spec, "advanced", "horizontalPodAutoscalerConfig"))
    metrics = tuple(_trigger(entry) for entry in spec.get("triggers") or ())
    if fields.section(spec, "advanced", "scalingModifiers").get("formula"):
        # A formula's own target replaces those of the triggers.
        metrics = tuple(replace(metric, saturation=None) for metric in metrics)
    return Scaler(facts, metrics, read_manager(meta))


def _is_paused(meta: Raw) -> bool:
    """Whether KEDA's annotations pause it. KEDA takes a value that is no boolean for true."""
    annotations = fields.section(meta, "annotations")
    is_switched_on = any(not flags.is_false(annotations[key]) for key in _KEDA_PAUSES if key in annotations)
    return is_switched_on or _KEDA_PAUSED_REPLICAS in annotations


def _with_behavior(facts: Autoscaler, spec: Raw) -> Autoscaler:
    rules = fields.section(spec, "behavior", "scaleUp")
    return replace(
        facts, scale_up_disabled=rules.get("selectPolicy") == "Disabled", tolerance=_amount(rules.get("tolerance"))
    )


def _workload(spec: Raw) -> str:
    target = spec["scaleTargetRef"]
    return f"{(target.get('kind') or 'Deployment').lower()}/{target['name']}"


def _hpa_metric(entry: Raw) -> Metric:
    source = fields.section(entry, "external") or fields.section(entry, "object")
    name = fields.section(source, "metric").get("name", "")
    target = fields.section(source, "target")
    per_replica = target.get("type") == "AverageValue"
    value = target.get("averageValue" if per_replica else "value")
    return Metric(
        saturation=_target(value, per_replica) if _SATURATION.fullmatch(name) else None,
        is_queue=bool(_QUEUE.search(name)),
        pool=fields.section(source, "metric", "selector", "matchLabels").get(_POOL_LABEL, ""),
        old_names=_old_names(name),
    )


def _trigger(entry: Raw) -> Metric:
    settings = fields.section(entry, "metadata")
    query = str(settings.get("query", ""))
    # After any arithmetic, the threshold would be in other units than the ceilings.
    is_saturation = _SATURATION.fullmatch(_KEEPS_THE_UNIT.sub("", query))
    per_replica = (entry.get("metricType") or "AverageValue") == "AverageValue"
    named = _NAMED_POOL.search(query)
    return Metric(
        saturation=_target(settings.get("threshold"), per_replica) if is_saturation else None,
        is_queue=bool(_QUEUE.search(query)),
        pool=named[1] if named else "",
        old_names=_old_names(query),
    )


def _old_names(query: str) -> tuple[str, ...]:
    """The old metric names in a query. One that has a new name too is taken to be written for both."""
    return () if _NEW_PREFIX in query else tuple(_OLD_NAME.findall(query))


def _target(quantity: object, per_replica: bool) -> SaturationTarget | None:
    """A saturation target. None for a threshold that is no number. The autoscaler still owns the replicas."""
    value = _amount(quantity)
    return SaturationTarget(value, per_replica) if value else None


def _amount(quantity: object) -> float | None:
    """A quantity's value. None unless it is a finite number of 0 or more."""
    try:
        value = float(parse_quantity(str(quantity)))
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None
