"""Reads the file of --clusters into the options of each cluster."""

import difflib
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dashboard.options import ClusterOptions, SourceOptions
from flowcontrol import words
from flowcontrol.epp.config import documents
from flowcontrol.epp.config.documents import Document
from pools.errors import BadInput
from pools.options.base import BadOption, bad_options

MOST_CLUSTERS = 50
"""Each takes about twenty threads and connections."""

_OPTION_OF_KEY = {name: name for name in ClusterOptions.model_fields} | {
    "name": "cluster_name",
    "namespaces": "namespace",
    "prometheus_headers": "prometheus_header",
}
_LISTS = ("namespace", "pool_config", "prometheus_header")
_FILES = ("kubeconfig", "prometheus_token_file", "prometheus_ca", "prometheus_cert", "prometheus_key")
# An entry that names its own server takes over none of these, so that no credential goes to another one.
_OF_ONE_PROMETHEUS = (
    *("prometheus_url", "prometheus_service", "prometheus_token", "prometheus_token_file"),
    *("prometheus_username", "prometheus_password", "prometheus_ca", "prometheus_cert", "prometheus_key"),
    "prometheus_header",
)
_NEVER_TAKEN_OVER = ("cluster_name", "context", "kubectl_context")

Values = dict[str, Any]


def read(path: Path, defaults: SourceOptions) -> list[ClusterOptions]:
    """What an entry leaves out comes from the flags and variables. Raises BadOption, with the line."""
    try:
        document = documents.read_mapping(path, "a list of clusters")
    except BadInput as error:
        raise BadOption("clusters", f"--clusters: {error}") from None
    try:
        clusters = [_cluster(document, index, path.parent, defaults) for index in range(len(_entries(document)))]
        _check_apart(clusters)
    except BadInput as error:
        raise BadOption("clusters", f"--clusters: {path}: {error}") from None
    return _with_kubectl_contexts(clusters)


def _entries(document: Document) -> list[object]:
    entries = document.value.get("clusters")
    if "contexts" in document.value:
        raise BadInput("this is a kubeconfig; name it under the key kubeconfig of each entry")
    if not isinstance(entries, list) or not entries:
        raise BadInput("give the key clusters, with a list of entries that each have a name")
    if len(entries) > MOST_CLUSTERS:
        raise BadInput(f"it lists more than the limit of {MOST_CLUSTERS} clusters")
    for key in document.value:
        if key in _OPTION_OF_KEY:
            raise BadInput(f"line {document.line((key,))}: {key} belongs in an entry, or as a flag to serve them all")
    return entries


def _cluster(document: Document, index: int, folder: Path, defaults: SourceOptions) -> ClusterOptions:
    entry = document.value["clusters"][index]
    lines = {"": document.line(("clusters", index))}
    if not isinstance(entry, dict):
        raise BadInput(f"line {lines['']}: an entry is a mapping, such as {{name: prod, context: prod}}")
    given: Values = {}
    for key, value in entry.items():
        line = document.line(("clusters", index, key))
        option = _option(str(key), line)
        if option in lines:
            raise BadInput(f"line {line}: {key} is already given on line {lines[option]}")
        lines[option] = line
        if value is not None:
            given[option] = _value(option, value, folder, f"line {line}: {key}")
    if not given.get("cluster_name"):
        raise BadInput(f"line {lines['']}: this entry has no name")
    try:
        return _checked(_taken_over(defaults, given) | given)
    except BadOption as error:
        message = str(error).replace("--cluster-name", "name")
        raise BadInput(f"line {lines.get(error.option, lines[''])}: {message}") from None


def _option(key: str, line: int | None) -> str:
    spelt = key.removeprefix("--").replace("-", "_")
    if spelt in _OPTION_OF_KEY:
        return _OPTION_OF_KEY[spelt]
    near = difflib.get_close_matches(spelt.lower(), _OPTION_OF_KEY, n=1)
    raise BadInput(f"line {line}: {key[:80]!r} is not a key of a cluster" + (f"; write {near[0]}" if near else ""))


def _value(option: str, value: object, folder: Path, where: str) -> object:
    """A file is looked for beside the list."""
    if option == "prometheus_timeout":
        return value
    items: list[Any] = value if option in _LISTS and isinstance(value, list) else [value]
    if not all(isinstance(item, str) and "\0" not in item for item in items):
        raise BadInput(f"{where}: this is not read as text; put it in quotes")
    if option == "pool_config":
        pairs = (item.partition("=") for item in items)
        return [f"{pool}={_beside(folder, file)}" if file else pool for pool, _, file in pairs]
    return _beside(folder, items[0]) if option in _FILES else value


def _beside(folder: Path, file: str) -> str:
    return str(Path.home() / file.removeprefix("~/") if file.startswith("~/") else folder / file)


def _taken_over(defaults: SourceOptions, given: Mapping[str, object]) -> Values:
    """Every option gets a value here, so that none is read from its variable again."""
    left_out: tuple[str, ...] = _NEVER_TAKEN_OVER
    if "prometheus_url" in given or "prometheus_service" in given:
        left_out += _OF_ONE_PROMETHEUS
    fields = ClusterOptions.model_fields
    return {name: field.default if name in left_out else getattr(defaults, name) for name, field in fields.items()}


def _checked(values: Values) -> ClusterOptions:
    try:
        options = ClusterOptions(**values)
    except ValidationError as failure:
        raise bad_options(failure)[0] from None
    options.watched_namespaces()
    options.pool_config_files()
    options.builder()
    options.url()
    options.service()
    options.headers()
    options.require_files()
    return options


def _check_apart(clusters: Sequence[ClusterOptions]) -> None:
    names = [each.cluster_name.lower() for each in clusters]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"two clusters are named {twice[0]}")
    unplaced = [each for each in clusters if not each.kubeconfig and not each.context]
    for each in unplaced:
        if alike := [other.cluster_name for other in unplaced if other is not each and _overlap(each, other)]:
            both = words.listing([each.cluster_name, *alike])
            raise BadInput(f"{both} would be one and the same cluster; give each its kubeconfig or its context")


def _overlap(one: ClusterOptions, other: ClusterOptions) -> bool:
    return not one.namespace or not other.namespace or bool(set(one.namespace) & set(other.namespace))


def _with_kubectl_contexts(clusters: Sequence[ClusterOptions]) -> list[ClusterOptions]:
    """A context that kubectl lacks only fails, whereas none, or one that every file has, may hit the wrong cluster."""
    is_one_file = len({each.kubeconfig for each in clusters}) == 1
    contexts = [each.kubectl_context or (is_one_file and each.context) or each.cluster_name for each in clusters]
    pairs = zip(clusters, contexts, strict=True)
    return [each.model_copy(update={"kubectl_context": context}) for each, context in pairs]


def sharing_series_with(cluster: ClusterOptions, clusters: Sequence[ClusterOptions]) -> tuple[str, ...]:
    """The others that would be given the very same series, so that pools of one name could be mixed up."""

    def asked(each: ClusterOptions) -> object:
        credentials = each.prometheus_username, each.prometheus_token, each.prometheus_token_file, each.prometheus_cert
        return each.url(), each.headers(), each.builder(), credentials

    others = (each for each in clusters if each is not cluster and each.prometheus_url and _overlap(cluster, each))
    return tuple(each.cluster_name for each in others if asked(each) == asked(cluster))


def listed_twice(clusters: Sequence[ClusterOptions]) -> list[tuple[str, str]]:
    """The names of each pair that has one kubeconfig and one context, and so the same pools."""
    return [
        (one.cluster_name, other.cluster_name)
        for one, other in combinations(clusters, 2)
        if (one.kubeconfig, one.context) == (other.kubeconfig, other.context) and _overlap(one, other)
    ]
