"""ConfigMaps: the version of every one, and the content of those that an EPP mounts."""

import base64
from dataclasses import dataclass

from pools import fields
from pools.facts import Manager
from pools.fields import Raw
from pools.objects.manager import read_manager


@dataclass(frozen=True, slots=True)
class ConfigMap:
    version: str
    texts: dict[str, str]
    changed: dict[str, float | None]
    """For each key, the latest time at which it may have been written."""
    manager: Manager | None


def read_version(raw: Raw) -> str:
    return str(raw["metadata"]["resourceVersion"])


def read_config_map(raw: Raw) -> ConfigMap:
    meta = raw["metadata"]
    binary = raw.get("binaryData") or {}
    texts = {key: base64.b64decode(value).decode(errors="replace") for key, value in binary.items()}
    texts |= raw.get("data") or {}
    return ConfigMap(
        version=meta.get("resourceVersion", ""),
        texts=texts,
        changed={key: _last_written(meta, key) for key in texts},
        manager=read_manager(meta),
    )


def _last_written(meta: Raw, key: str) -> float | None:
    """When a key may last have been written. Kubernetes dates each field manager's last write, not each key's."""
    times = [entry["time"] for entry in meta.get("managedFields") or () if entry.get("time") and _manages(entry, key)]
    return fields.seconds(max(times, default=meta.get("creationTimestamp")))


def _manages(entry: Raw, key: str) -> bool:
    managed = entry.get("fieldsV1") or {}
    return any(f"f:{key}" in managed.get(part, {}) for part in ("f:data", "f:binaryData"))
