"""Diagnoses about pods that are Ready and do no work."""

from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures.witnesses import Port
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.server_expressions import STILL_SECONDS

_NO_WORK = (Effect.POD_DOES_NO_WORK, Effect.REQUESTS_FAIL, Effect.GATE_SHUT, Effect.CAPACITY_UNUSED)
_LEAST_ERRORS = 10
# The rates take in some of the time before the fault.
_FAILING_SHARE = 0.8
_WELL_SHARE = 0.1
# TensorRT-LLM counts tokens only when a request ends, so a few long answers look like no work.
_COUNTS_AT_THE_END = "trtllm-serve"


class _Dead(NamedTuple):
    port: Port
    symptom: str
    """It completes "Pod X ..."."""


@rule("worker-lost", Topic.WORK, past="A model server had lost one of its workers.", effects=_NO_WORK)
def worker_lost(pool: RuleContext) -> Diagnosis | None:
    leaders = [pod for pod in pool.facts.pods or () if pod.endpoints and pod.lost_workers]
    # Nothing dates a worker's loss, and a worker with no probe may be slow to turn Ready.
    working = {port.pod for port in pool.ports if port.served and port.stuck is None and not port.errors}
    dead = {each.port.pod for each in _dead(pool)}
    leaders = [pod for pod in leaders if pod.name in dead or not (pod.name in working or pool.status.standing_in)]
    if not leaders:
        return None
    first = leaders[0]
    workers = words.listing(first.lost_workers)
    more = f" The same goes for {words.listing(pod.name for pod in leaders[1:])}." if leaders[1:] else ""
    return Diagnosis(
        severity="warning",
        summary=f"Pod {first.name} is Ready and gets requests, but a worker of its group is not: {workers}. "
        f"An engine cannot step without all its workers.{more}",
        step=f"Read the last log of {workers}. Then delete {first.name}, which makes its whole group start again.",
        bands=pool.all_bands,
        command=pool.kubectl("describe", "pod", first.lost_workers[0]),
    )


@rule(
    "endpoint-failing",
    Topic.WORK,
    past="A model server hung or failed its requests.",
    effects=_NO_WORK,
    caused_by=[Effect.POD_DOES_NO_WORK],
)
def endpoint_failing(pool: RuleContext) -> Diagnosis | None:
    dead = _dead(pool)
    if not dead:
        return None
    first = dead[0].port
    pods = list(dict.fromkeys(each.port.pod for each in dead))
    peers = [port for port in pool.ports if port.role == first.role]
    gets = sum(each.port.gets for each in dead if each.port.role == first.role)
    share = gets / sum(port.gets for port in peers) if gets else 0
    summary = f"{_name(pool, first)} {dead[0].symptom}."
    if pods[1:]:
        summary += f" Nor does any work get done on {words.listing(pods[1:])}."
    if share:
        summary += f" {'They get' if pods[1:] else 'It gets'} {words.share(share)} of the requests."
    well = [port for port in peers if port.pod not in pods and port.failed <= _WELL_SHARE * port.gets]
    step, command = _how_to_replace(pool, pods, has_well_peers=bool(well))
    return Diagnosis(
        severity="critical" if gets else "warning",
        summary=summary,
        step=step,
        bands=pool.all_bands,
        evidence=(
            *(_figures(pool, each.port) for each in dead[:4]),
            "It is still Ready, and its gauges make it look lightly loaded.",
        ),
        signals=(Signal.SERVER_FINISHED, Signal.SERVER_STILL, Signal.SERVER_STATUSES, Signal.PICKS),
        command=command,
    )


def _dead(pool: RuleContext) -> list[_Dead]:
    """Those that get most requests first."""
    found = (_Dead(port, _symptom(pool, port)) for port in pool.ports if port.errors or port.stuck is not None)
    return sorted((each for each in found if each.symptom), key=lambda each: (-each.port.gets, each.port.pod))


def _symptom(pool: RuleContext, port: Port) -> str:
    has_many_errors = port.errors * RATE_SECONDS >= _LEAST_ERRORS
    if has_many_errors and (port.errors >= _FAILING_SHARE * port.answered or port.stuck == 0):
        return f"fails {words.share(port.errors / port.answered)} of what it gets"
    if port.is_mute:
        return "is sent requests, but makes no tokens and finishes none"
    if not port.stuck:
        return ""
    engine = next(each.type for each in pool.engines if each.pod.name == port.pod)
    if engine == _COUNTS_AT_THE_END and (port.served or not any(each.served for each in pool.ports)):
        return ""
    return f"hangs: it holds {words.count(port.stuck, 'request')} and has made no token for over {STILL_SECONDS} s"


def _name(pool: RuleContext, port: Port) -> str:
    has_others = any(each.pod == port.pod and each is not port for each in pool.ports)
    return f"Port {port.number} of pod {port.pod}" if has_others else f"Pod {port.pod}"


def _figures(pool: RuleContext, port: Port) -> str:
    gets, served = (RATE_SECONDS * rate for rate in (port.gets, port.served))
    return f"{_name(pool, port)} got {words.count(gets, 'request')} in two minutes, and served {served:,.0f}."


def _how_to_replace(pool: RuleContext, pods: list[str], *, has_well_peers: bool) -> tuple[str, str]:
    """The step, and its command."""
    if not has_well_peers and pods[1:]:
        return (
            f"Read the log of {pods[0]}. No pod of its kind is well, so look for what they share, such as a new "
            "image, before you restart them.",
            pool.kubectl("logs", pods[0], "--all-containers", "--tail=200"),
        )
    has_owner = all(pod.workload for pod in pool.facts.pods or () if pod.name in pods)
    replace = "delete it, so that it is replaced" if has_owner else "delete and recreate it: no workload owns it"
    each = f" Do the same for {words.listing(pods[1:])}." if pods[1:] else ""
    return (
        f"Save the log of {pods[0]}, then {replace}.{each} A probe that asks for one token would catch this.",
        pool.kubectl("logs", pods[0], "--all-containers", "--tail=200"),
    )
