"""Diagnoses about the model servers as endpoints."""

from collections import Counter

from flowcontrol import words
from flowcontrol.findings import timing
from flowcontrol.findings.case import Case
from flowcontrol.findings.model import Finding, Since


def no_endpoints(case: Case) -> Finding | None:
    pods, selector = case.facts.pods, case.facts.selector
    if case.status.endpoints != 0 or pods is None:
        return None
    evidence = [
        f"{words.count(m.pods, 'pod')} with {m.found} would match but for {m.wanted}." for m in case.facts.near_misses
    ]
    troubles = Counter(pod.trouble for pod in pods if pod.trouble)
    evidence += [f"{words.count(number, 'pod')}: {trouble}" for trouble, number in troubles.most_common(3)]
    command = case.list_pods
    if not pods:
        summary = f"No pod matches the selector {selector}, so the pool cannot serve."
        step = "Scale the model servers up from zero, or correct the pool's selector."
        if case.facts.near_misses:
            miss = case.facts.near_misses[0]
            summary += f" Nearest: {words.count(miss.pods, 'pod')} with {miss.found}."
            step = f"Make the pods' labels ({miss.found}) and the selector ({miss.wanted}) agree."
        command = case.kubectl("get", "pods", "--show-labels")
    elif any(pod.ready and not pod.terminating for pod in pods):
        summary = "The Ready pods' active-ports annotations name none of the pool's target ports, so it cannot serve."
        step = f"List {words.listing(case.facts.target_ports)} in the annotation, or remove it."
    else:
        reason = f" ({troubles.most_common(1)[0][0]})" if troubles else ""
        summary = f"No pod is Ready{reason}, of {len(pods)} selected, so the pool cannot serve."
        step = f"Find why the pods of {case.workload() or selector} are not Ready, starting with their events."
        command = case.kubectl("describe", "pod", pods[0].name)
    return Finding(
        "no-endpoints",
        "critical",
        summary,
        step,
        Since(max((pod.ready_changed for pod in pods if pod.ready_changed), default=None)),
        bands=tuple(case.setup.priorities),
        evidence=(*evidence, "An empty pool reports saturation 1, whatever the load."),
        signals=("ready",),
        command=command,
    )


def stale_endpoints(case: Case) -> Finding | None:
    if not case.status.endpoints:
        return None
    rows, detector = case.unreachable, case.utilization
    marks = [(time, stale > 0) for time, stale, _ in rows]
    since = timing.held(marks, case.at) or (timing.begun(marks, case.at, 2) if case.top_band_suffers else None)
    if case.slow_refresh and detector:
        refresh, threshold = words.duration(case.slow_refresh), words.duration(detector.metrics_staleness_threshold)
        return Finding(
            "stale-endpoints",
            "warning",
            f"The EPP's metrics refresh every {refresh} but go stale after {threshold}, "
            "so pods score as full between polls.",
            f"Set --refresh-metrics-interval below {threshold} (the default is 50 ms), "
            f"or raise metricsStalenessThreshold above {refresh}.",
            Since(case.setup.replica.started if case.setup.replica else None),
            bands=tuple(case.setup.priorities),
            evidence=("Requests leave in a burst after each poll, and saturation says little about load.",),
            signals=("stale", "saturation"),
            command=case.kubectl("edit", owner)
            if (owner := case.setup.replica and case.setup.replica.workload)
            else "",
            caution=case.restart_caution,
        )
    if since is None:
        return None
    _, stale, total = next(row for row in reversed(rows) if row[1])
    as_full = detector.staleness_policy == "saturated" if detector else case.setup.detector is None
    effect = "so they score as full whatever their load" if as_full else "so their load is not seen"
    which = "any" if stale >= total else f"{stale:.0f}"
    serving, lead = case.readings.serving, case.readings.lead
    who = f"EPP {lead.name}, one of {len(serving)} active replicas," if lead and len(serving) > 1 else "The EPP"
    shuts = as_full and stale >= total and case.setup.flow_control == "on" and len(serving) == 1
    ports, replica = words.listing(case.facts.target_ports), case.setup.replica
    return Finding(
        "stale-endpoints",
        "critical" if shuts else "warning" if detector or as_full else "info",
        f"{who} cannot scrape {which} of its {words.count(total, 'endpoint')}, {effect}.",
        f"Check that the EPP can reach /metrics on port {ports} of the pods: network policy, scheme and path flags. "
        "Its log names the pods.",
        since,
        bands=tuple(case.setup.priorities),
        evidence=(f"{stale:.0f} of {total:.0f} Ready endpoints have no fresh metrics. No series names them.",),
        signals=("stale", "ready", "known"),
        command=case.kubectl("logs", replica.name, "-c", replica.container, "--tail=100") if replica else "",
        explains_harm=as_full,
    )
