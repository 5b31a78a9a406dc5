"""From a path inside a container to the ConfigMap key behind it."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pools import flags
from pools.fields import Raw


@dataclass(frozen=True, slots=True)
class Mounted:
    candidates: tuple[tuple[str, str], ...] = ()
    """ConfigMap and key. A projected volume can give several; the last that exists wins."""
    frozen_at_pod_start: bool = False
    """A subPath mount does not follow its ConfigMap."""
    problem: str = ""


def resolve(path: str, container: Raw, volumes: Sequence[Raw], env: Mapping[str, str]) -> Mounted:
    if flags.is_unresolved(path):
        return Mounted(problem=f"the config path {path} uses a variable whose value is not in the pod")
    file = _clean(posixpath.join(container.get("workingDir") or "/", path))
    mounts = [mount for mount in container.get("volumeMounts") or () if file.is_relative_to(_clean(mount["mountPath"]))]
    if not mounts:
        return Mounted(problem=f"no volume is mounted at {file}, so the file is part of the image")
    mount = max(mounts, key=lambda each: len(_clean(each["mountPath"]).parts))
    sub_path = mount.get("subPath") or flags.expand(mount.get("subPathExpr", ""), env)
    inside = str(PurePosixPath(sub_path, file.relative_to(_clean(mount["mountPath"]))))
    volume = next((each for each in volumes if each["name"] == mount["name"]), {})
    sources = (volume.get("projected") or {}).get("sources") or [volume]
    config_maps = [source["configMap"] for source in sources if source.get("configMap")]
    if not config_maps:
        kind = next((key for key in volume if key != "name"), "missing")
        return Mounted(problem=f"{file} is on the {kind} volume {mount['name']}, not in a ConfigMap")
    candidates = tuple((each["name"], key) for each in config_maps if (key := _key(each, inside)))
    if not candidates:
        return Mounted(problem=f"the items of volume {mount['name']} do not list the path {inside}")
    return Mounted(candidates, frozen_at_pod_start=bool(sub_path))


def _clean(path: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath("/" + path.lstrip("/")))


def _key(source: Raw, path: str) -> str | None:
    if not source.get("items"):
        return path
    return next((item["key"] for item in source["items"] if posixpath.normpath(item["path"]) == path), None)
