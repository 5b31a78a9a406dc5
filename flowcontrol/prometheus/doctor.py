"""What `poolwatch doctor` checks in Prometheus: that it answers, and that its labels lead to the EPP pods."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from flowcontrol.prometheus import connection
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.options import PrometheusOptions
from flowcontrol.prometheus.poller import Poller
from pools.doctor import Check
from pools.facts import PoolFacts
from pools.health import Health
from pools.reviews import Action

_MOST_SUGGESTIONS = 4
"""Services to offer in one line of advice."""

WHEN_PARTIAL = "Check the load and the limits of Prometheus, and of any proxy in front of it."
"""The step when it answers, but slowly or not every query."""

LabelSets = Sequence[dict[str, str]]


def rights_needed(options: PrometheusOptions) -> list[Action]:
    """What Poolwatch must be allowed in Kubernetes to reach Prometheus."""
    service = options.service()
    if service is None:
        return []
    return [Action("get", "", "services/proxy", service.namespace, service.name)]


def not_given(likely_services: Sequence[tuple[str, str]]) -> Check:
    """The verdict when the options name no Prometheus. Each Service is a namespace and NAME:PORT."""
    flags = [f"--prometheus-service {namespace}/{name}" for namespace, name in likely_services[:_MOST_SUGGESTIONS]]
    flags.append("--prometheus-url URL")
    return Check("fail", "Prometheus", "none is set", f"Give {' or '.join(flags)}.")


def how_to_reach(address: str) -> str:
    """What to check when the Prometheus at a URL, or behind a Service, does not answer."""
    if "://" in address:
        return "Check that it is running, then the host, port and path prefix in --prometheus-url, and the credentials."
    return "Check that the Service has Ready pods, then its name and port in --prometheus-service."


def polled(prometheus: Prometheus) -> Health:
    """How Prometheus fares with the poller of `serve`, which asks more than a look at one moment does."""
    poller = Poller(prometheus, interval=1, deliver=lambda delivery: None, clock=time)
    poller.start_grid()
    poller.step_fast()
    poller.step_grid()
    return poller.health


def answers(health: Health, skew_seconds: int, options: PrometheusOptions) -> Check:
    """The verdict on a Prometheus that has been polled once."""
    if health.state != "ok":
        address = connection.address(options)
        mend = WHEN_PARTIAL if health.state == "partial" else how_to_reach(address)
        return Check("fail", "Prometheus", f"{address}: {health.detail}", mend)
    if skew_seconds:
        detail = f"answers the polls; its clock is {skew_seconds} s off, which Poolwatch corrects for"
        return Check("note", "Prometheus", detail)
    return Check("ok", "Prometheus", "answers the polls")


def labels(prometheus: Prometheus, pools: Collection[PoolFacts]) -> Iterator[Check]:
    """Whether the labels that Poolwatch was told of hold the namespaces and names of the EPP pods."""
    try:
        label_sets = prometheus.epp_labels()
    except PrometheusError as error:
        yield Check("fail", "Labels", str(error))
        return
    namespaces = {pool.namespace for pool in pools if pool.replicas}
    pods = {replica.name for pool in pools for replica in pool.replicas}
    if not pods:
        return
    builder = prometheus.builder
    if not label_sets:
        lead = "Check --prometheus-selector, and that" if builder.selector else "Check that"
        detail = "Prometheus has no current EPP series, so it is likely the wrong one"
        yield Check("fail", "Labels", detail, f"{lead} this is the Prometheus that scrapes the EPPs' port 9090.")
        return
    yield _label("namespace", builder.namespace_label, _holders(label_sets, namespaces))
    yield _label("pod", builder.pod_label, _holders(label_sets, pods))


def _label(what: str, label: str, holders: Counter[str]) -> Check:
    if label in holders:
        return Check("ok", "Labels", f"{label} holds the EPPs' {what}")
    if not holders:
        return Check("fail", "Labels", f"no label holds an EPP's {what}", f"Have the scrape add a {label} label.")
    best, _ = holders.most_common(1)[0]
    detail = f"the EPPs' {what} is in {best}, not in {label}"
    return Check("fail", "Labels", detail, f"Give --prometheus-{what}-label {best}.")


def _holders(label_sets: LabelSets, values: set[str]) -> Counter[str]:
    """The labels that hold one of the values, and in how many series each does."""
    holders: Counter[str] = Counter()
    for label_set in label_sets:
        for name, value in label_set.items():
            # The EPP sets inference_pool itself, and a pool may be named like its namespace.
            if value in values and name != "inference_pool":
                holders[name] += 1
    return holders
