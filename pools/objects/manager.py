"""What manages an object, going by the marks that Argo CD, Flux, Helm and controllers leave in its metadata."""

import re
from dataclasses import dataclass

from pools import fields
from pools.facts import Manager
from pools.fields import Raw

_INSTANCE = "app.kubernetes.io/instance"
_ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
_ARGO_WRITERS = ("argocd-controller", "argocd-application-controller")
_FLUX_KUSTOMIZE = "kustomize.toolkit.fluxcd.io"
_FLUX_HELM = "helm.toolkit.fluxcd.io"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
"""An annotation may hold any text, and what is read from it goes into commands."""


def read_manager(meta: Raw) -> Manager | None:
    """An object's manager. A controller is first, as it may copy marks. Helm is last, as the others may run it."""
    if controller := _controller(meta):
        return controller
    tracked = fields.section(meta, "annotations").get(_ARGO_TRACKING)
    # Argo CD disregards an ID that was copied from another object.
    is_copied = tracked is not None and not tracked.endswith(f"/{meta['name']}")
    return (None if is_copied else _argo(meta)) or _flux(meta) or _helm(meta)


def read_inherited_manager(meta: Raw) -> Manager | None:
    """The manager of a pod, whose marks are those of its workload's template."""
    return _argo(meta) or _flux(meta) or _helm(meta)


def controlling_owner(meta: Raw) -> Raw:
    """The entry of ownerReferences that controls the object. Empty if there is none."""
    return next((owner for owner in meta.get("ownerReferences") or () if owner.get("controller")), {})


def _controller(meta: Raw) -> Manager | None:
    owner = controlling_owner(meta)
    if not owner:
        return None
    kind = f"{owner['kind']}.{fields.api_group(owner)}".removesuffix(".")
    return Manager("controller", _name(owner["name"]), _name(meta.get("namespace")), kind=_name(kind))


def _argo(meta: Raw) -> Manager | None:
    labels = fields.section(meta, "labels")
    application = fields.section(meta, "annotations").get(_ARGO_TRACKING, "").partition(":")[0]
    application = application or labels.get("argocd.argoproj.io/instance", "")
    # Before 3.0 it tracked by a label that charts set too, so only its own writes prove anything.
    if not application and any(entry.get("manager") in _ARGO_WRITERS for entry in meta.get("managedFields") or ()):
        application = labels.get(_INSTANCE, "")
    if not application:
        return None
    # An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
    namespace, _, name = application.rpartition("_")
    return Manager("argocd", _name(name), _name(namespace))


def _flux(meta: Raw) -> Manager | None:
    labels = fields.section(meta, "labels")
    if name := labels.get(f"{_FLUX_HELM}/name"):
        return Manager("flux-helmrelease", _name(name), _name(labels.get(f"{_FLUX_HELM}/namespace")))
    name = labels.get(f"{_FLUX_KUSTOMIZE}/name")
    if not name or _is_left_alone_by_flux(meta):
        return None
    return Manager("flux-kustomization", _name(name), _name(labels.get(f"{_FLUX_KUSTOMIZE}/namespace")))


def _is_left_alone_by_flux(meta: Raw) -> bool:
    marks = {**fields.section(meta, "labels"), **fields.section(meta, "annotations")}
    is_disabled = marks.get(f"{_FLUX_KUSTOMIZE}/reconcile", "").lower() == "disabled"
    return is_disabled or marks.get(f"{_FLUX_KUSTOMIZE}/ssa", "").lower() in ("ignore", "ifnotpresent")


def _helm(meta: Raw) -> Manager | None:
    annotations = fields.section(meta, "annotations")
    if release := annotations.get("meta.helm.sh/release-name"):
        namespace = annotations.get("meta.helm.sh/release-namespace") or meta.get("namespace")
        return Manager("helm", _name(release), _name(namespace))
    labels = fields.section(meta, "labels")
    if labels.get("app.kubernetes.io/managed-by") == "Helm" or "helm.sh/chart" in labels:
        return Manager("chart", _name(labels.get(_INSTANCE)))
    return None


def _name(text: str | None) -> str:
    return text if text and _NAME.fullmatch(text) else ""


@dataclass(frozen=True, slots=True)
class Workload:
    manager: Manager | None


def read_workload(raw: Raw) -> Workload:
    return Workload(read_manager(raw["metadata"]))
