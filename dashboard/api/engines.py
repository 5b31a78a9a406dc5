"""The JSON of what a pool's model servers say of themselves. It is read on demand, as the Endpoints tab is."""

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history.latency import figures, tables
from flowcontrol.history.latency.figures import EngineTimes
from flowcontrol.history.latency.series import Series

Json = dict[str, object]


def document(pool: Assessment, series: Series, at: float) -> Json:
    instant = series.at_moment(at)
    roles = [
        {"role": role, "pods": load.pods, "running": load.running, "waiting": load.waiting, "kv_cache": load.kv_cache}
        | _figures(load.times)
        for role, load in figures.of_roles(instant).items()
    ]
    pods = tables.pods(instant, pool.facts.pods or (), pool.token_seconds)
    return {
        "at": at,
        "problems": [words.sentence(failure) for failure in series.failures],
        "pool": _figures(figures.of_pool(instant)) | {"split_share": figures.split_share(instant)},
        "roles": roles,
        "pods": [{"name": pod.name, "role": pod.role or None} | _figures(pod.times) for pod in pods],
    }


def _figures(times: EngineTimes) -> Json:
    return {
        "queue_mean_seconds": times.queue,
        "prefill_mean_seconds": times.prefill,
        "ttft_mean_seconds": times.first_token.mean,
        "itl_mean_seconds": times.token_gap.mean,
        "prompt_tokens_per_second": times.prompt_tokens,
        "output_tokens_per_second": times.output_tokens,
        "preemptions_per_second": times.preemptions,
        "prefix_cache_hit_share": times.cache_hit_share,
        "kv_transfer_mean_seconds": times.transfer,
        "failed_kv_transfers_per_second": times.failed_transfers,
    }
