"""The EPP configs that a user supplies with --pool-config."""

from collections.abc import Mapping
from pathlib import Path

from flowcontrol.epp.config import documents, wrappers
from pools.facts import PoolKey
from pools.options.base import BadOption


def read(files: Mapping[PoolKey, str]) -> dict[PoolKey, str]:
    """Each pool's config text, taken out of any ConfigMap or chart values around it."""
    texts = {}
    for key, path in files.items():
        try:
            texts[key] = wrappers.select(documents.read_file(Path(path))).text
        except (OSError, ValueError) as error:
            raise BadOption("pool_config", f"--pool-config: {path}: {error}") from error
    return texts
