"""InferencePools, in the spellings of v1 and v1alpha2, and InferencePoolImports."""

from dataclasses import dataclass

from pools import fields, selectors
from pools.facts import Condition, Manager, Parent, PickerRef, PoolFacts, PoolImport
from pools.fields import Raw
from pools.objects.manager import read_manager
from pools.selectors import Selector

DEFAULT_PICKER_PORT = 9002
_EXPORT_ANNOTATION = "inference.networking.x-k8s.io/export"


@dataclass(frozen=True, slots=True)
class Pool:
    facts: PoolFacts
    """Only what the object itself says."""
    manager: Manager | None


def read_pool(raw: Raw) -> Pool:
    meta = raw["metadata"]
    spec = raw["spec"]
    facts = PoolFacts(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta.get("uid", ""),
        group=fields.api_group(raw),
        created=fields.seconds(meta.get("creationTimestamp")),
        selector=_selector(spec),
        target_ports=_target_ports(spec),
        app_protocol=spec.get("appProtocol"),
        picker=_picker(spec),
        parents=_parents(raw.get("status") or {}, meta["namespace"]),
        asks_for_export=fields.section(meta, "annotations").get(_EXPORT_ANNOTATION) == "ClusterSet",
        labels=meta.get("labels") or {},
    )
    return Pool(facts, read_manager(meta))


def _selector(spec: Raw) -> Selector:
    """The pool's selector. v1 nests the labels under matchLabels; v1alpha2 lists them directly."""
    selector = spec.get("selector") or {}
    nested = selector.get("matchLabels")
    return selectors.from_labels(nested if isinstance(nested, dict) else selector)


def _target_ports(spec: Raw) -> tuple[int, ...]:
    if "targetPortNumber" in spec:
        return (fields.integer(spec["targetPortNumber"], "spec.targetPortNumber"),)
    ports = spec.get("targetPorts")
    if not isinstance(ports, list):
        raise ValueError(f"spec.targetPorts must be a list of ports, not {ports!r}")
    return tuple(fields.integer(port["number"], "spec.targetPorts[].number") for port in ports)


def _picker(spec: Raw) -> PickerRef | None:
    reference = spec.get("endpointPickerRef") or spec.get("extensionRef")
    if not reference:
        return None
    kind = reference.get("kind") or "Service"
    return PickerRef(
        service=str(reference["name"]),
        port=_picker_port(reference, kind),
        failure_mode=reference.get("failureMode") or "FailClose",
        kind=kind,
    )


def _picker_port(reference: Raw, kind: str) -> int | None:
    older_spelling = reference.get("portNumber", reference.get("targetPortNumber"))
    port = fields.section(reference, "port").get("number", older_spelling)
    if port is not None:
        return fields.integer(port, "the picker's port")
    return DEFAULT_PICKER_PORT if kind == "Service" else None


def _parents(status: Raw, namespace: str) -> tuple[Parent, ...]:
    parents = []
    for entry in status.get("parents") or status.get("parent") or ():
        parent = fields.parent(entry.get("parentRef") or {}, namespace, entry.get("conditions"))
        # v1alpha2 defaults a placeholder parent of kind Status into pools that no controller has seen.
        if parent.kind != "Status":
            parents.append(parent)
    return tuple(parents)


def read_pool_import(raw: Raw) -> PoolImport:
    exporters: set[str] = set()
    conditions: list[Condition] = []
    for controller in fields.section(raw, "status").get("controllers") or ():
        exporters.update(str(cluster["name"]) for cluster in controller.get("exportingClusters") or ())
        for reporter in (controller, *(controller.get("parents") or ())):
            conditions += fields.conditions(reporter.get("conditions"))
    metadata = raw["metadata"]
    return PoolImport(metadata["namespace"], metadata["name"], tuple(sorted(exporters)), tuple(conditions))
