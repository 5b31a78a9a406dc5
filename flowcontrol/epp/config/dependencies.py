"""The plugins that other plugins depend on: producers of their data, and the deciders of profile handlers."""

from collections.abc import Mapping

from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import detectors, plugins
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Report
from flowcontrol.epp.config.routing_parameters import PrefixAffinity
from flowcontrol.epp.config.routing_types import Role

_PREFIX = "prefixMatchInfoProducerName"
_LOAD = "inFlightLoadProducerName"
_LATENCY = "latencyPredictionInfoProducerName"
_EMBEDDINGS = "producerName"
_PRODUCERS: dict[str, tuple[Role, str]] = {
    _PREFIX: ("producer of prefix matches", "approx-prefix-cache-producer"),
    _LOAD: ("producer of in-flight load", plugins.LOAD_PRODUCER),
    _LATENCY: ("producer of latency predictions", "predicted-latency-producer"),
    _EMBEDDINGS: ("producer of embedding matches", "mm-embeddings-cache-producer"),
}
"""For each parameter, the role that it asks for and the producer that the EPP adds if it is missing."""

_TOKEN_LOAD = "token-load-scorer"
_PD_HANDLER = "pd-profile-handler"
_DEFAULT_DECIDER = "prefix-based-pd-decider"
_REQUIRED_PRODUCERS = {
    detectors.CONCURRENCY: (_LOAD,),
    "active-request-scorer": (_LOAD,),
    "latency-scorer": (_LATENCY, _PREFIX),
    "latency-slo-admitter": (_LATENCY,),
    "mm-embeddings-cache-scorer": (_EMBEDDINGS,),
    "multicluster-prefix-cache-scorer": (_PREFIX,),
    "no-hit-lru-scorer": (_PREFIX,),
    "p2p-source-producer": (_PREFIX,),
    _PD_HANDLER: (_PREFIX,),
    "predicted-latency-producer": (_LOAD, _PREFIX),
    "prefix-cache-affinity-filter": (_PREFIX,),
    "prefix-cache-scorer": (_PREFIX,),
    "slo-headroom-tier-filter": (_LATENCY,),
    _TOKEN_LOAD: (_LOAD,),
}
"""Other plugins have such parameters too, but can do without the data."""
_NEED_CLUSTER_METRICS = ("multicluster-kv-cache-utilization-scorer", "multicluster-queue-scorer")
_CLUSTER_EXTRACTOR = "multicluster-metrics-extractor"


def check(declared: Mapping[str, Plugin], report: Report) -> None:
    for plugin in declared.values():
        _check_producers(plugin, declared, report.where(lambda build: not build.drops_unknown_parameters))
        _check_producers_never_added(plugin, declared, report.where(_is_known_to_require_data))
        if plugin.type == _PD_HANDLER:
            _check_pd_handler(plugin, declared, report)
        elif plugin.type == "disagg-profile-handler":
            _check_disagg_handler(plugin, declared, report)
        elif isinstance(plugin.parsed, detectors.MaxOf):
            for name in plugin.parsed.detectors:
                plugins.resolve(declared, name, "saturation detector", report, (*plugin.path, "parameters"))


def _is_known_to_require_data(build: Build) -> bool:
    return build.is_fully_known and not build.drops_unknown_parameters


def _check_producers(plugin: Plugin, declared: Mapping[str, Plugin], report: Report) -> None:
    required = _REQUIRED_PRODUCERS.get(plugin.type, ())
    if isinstance(plugin.parsed, PrefixAffinity) and plugin.parsed.max_ttft_penalty_ms != 0:
        required += (_LATENCY if plugin.parsed.ttft_source == "latencyPredictor" else _LOAD,)
    for parameter in required:
        role, default = _PRODUCERS[parameter]
        name = plugin.text_at(parameter)
        if name not in ("", default):
            plugins.resolve(declared, name, role, report, (*plugin.path, "parameters", parameter))


def _check_producers_never_added(plugin: Plugin, declared: Mapping[str, Plugin], report: Report) -> None:
    if plugin.type == _TOKEN_LOAD and plugin.text_at(_LOAD) in ("", plugins.LOAD_PRODUCER):
        plugins.resolve(declared, plugins.LOAD_PRODUCER, "producer of in-flight load", report, plugin.path)
    if plugin.type not in _NEED_CLUSTER_METRICS:
        return
    if not any(each.type == _CLUSTER_EXTRACTOR or each.role is None for each in declared.values()):
        report.error(plugin.path, f"{plugin.type} needs a {_CLUSTER_EXTRACTOR} in plugins")


def _check_pd_handler(handler: Plugin, declared: Mapping[str, Plugin], report: Report) -> None:
    # The builds before this key's first release have no deciders, or another default.
    with_deciders = report.where(lambda build: terms.key("flowControl") in build.terms)
    _check_decider(handler, handler.text_at("deciderPluginName") or _DEFAULT_DECIDER, declared, with_deciders)
    if prefix := handler.text_at("prefixPluginName") or handler.text_at("prefixPluginType"):
        sorting = report.where(lambda build: build.sorts_plugins)
        plugins.find(declared, prefix, sorting, (*handler.path, "parameters"))


def _check_disagg_handler(handler: Plugin, declared: Mapping[str, Plugin], report: Report) -> None:
    flat_prefill = handler.text_at("prefillDeciderPluginName") or handler.text_at("deciderPluginName")
    prefill = handler.text_at("deciders", "prefill") or flat_prefill
    encode = handler.text_at("deciders", "encode") or handler.text_at("encodeDeciderPluginName")
    for name in filter(None, (prefill, encode)):
        _check_decider(handler, name, declared, report)


def _check_decider(handler: Plugin, name: str, declared: Mapping[str, Plugin], report: Report) -> None:
    path = (*handler.path, "parameters")
    decider = plugins.resolve(declared, name, "decider", report, path)
    if decider and decider.path > handler.path:
        in_order = report.where(lambda build: not build.sorts_plugins)
        in_order.error(path, f"this build creates plugins in order, so {name} must come before {handler.name}")
